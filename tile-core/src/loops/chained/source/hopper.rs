//! Writes what is generated for `device/mainloop/chained.cuh` alone.

use super::config::{self, getter};
use crate::element::ElementType;
use crate::emit::{Code, Geometry, KernelBuilder, emit};
use crate::epilogue::address;
use crate::loops::chained::hopper::{PANEL_DEPTH, Rings};
use crate::loops::chained::operands::{Operand, SLAB_ROWS};
use crate::loops::chained::schedule::Schedule;
use crate::loops::wgmma::operands::Side;
use crate::loops::wgmma::source::instruction::{Instruction, SourceOfA};
use crate::loops::wgmma::source::maps;
use crate::loops::wgmma::staging::mapped;
use crate::program::{Access, Chain, Program, Source};
use crate::schedule::hopper::{BARRIER_BYTES, WGMMA_ROWS};

/// The K of one instruction.
const STEP_DEPTH: u32 = 16;
const WARPGROUP: u32 = 128;

/// Adds to the members of `Config`, and returns the launch's shape with the loop's name.
pub fn define(
    schedule: &Schedule,
    rings: &Rings,
    chain: &Chain,
    counter: Option<&Program>,
    builder: &mut KernelBuilder,
    code: &mut Code,
) -> (Geometry, String) {
    let (&Schedule { head_sizes: [key, value], rows, keys, skipping, .. }, sides) = (schedule, rings.sides);
    builder.include("mainloop/chained.cuh");
    let [scores, sums] = chain.parts();
    instruction(scores, keys, sides[1], SourceOfA::Shared).define("ScoreProduct", &mut builder.definitions);
    instruction(sums, value, sides[2], SourceOfA::Registers).define("SumProduct", &mut builder.definitions);
    emit!(code, "using ScoreInstruction = ScoreProduct;\nusing SumInstruction = SumProduct;");
    let numbers = [
        ("SCORE_STEPS", key / STEP_DEPTH),
        ("QUERY_STAGES", rings.query_stages),
        ("STAGES", rings.stages),
        ("PRODUCER_REGISTERS", rings.registers[0]),
        ("CONSUMER_REGISTERS", rings.registers[1]),
        ("MATRIX_BYTES", rings.matrices.bytes(keys)),
        ("BARRIER_BYTES", BARRIER_BYTES),
    ];
    numbers.iter().for_each(|(name, number)| emit!(code, "static constexpr int {name} = {number};"));
    emit!(code, "static constexpr bool HAS_COUNTER = {}, OVERLAPS = {};", counter.is_some(), rings.overlaps);
    emit!(code, "static constexpr bool VALUES_ARE_KEYS = {};", rings.among_keys.is_some());
    define_vectors(schedule, chain, builder, code);
    define_boxes(rings, builder, code);

    if let Some(counter) = counter {
        builder.pass_count("takes_tickets", move |call| skipping.takes_tickets(call.work).into());
        getter("u32* counter", &builder.pass_address(&counter.stores[0].access), code);
    }
    define_maps("for_each_queries", chain, Operand::Queries, sides[0], SLAB_ROWS, builder, code);
    for (operand, extent, length) in [(Operand::Keys, keys, key), (Operand::Values, value, value)] {
        let (side, lines) = (sides[operand as usize], operand.lines(chain));
        let (box_extent, has_map) = (side.box_extent(extent, 1), lines.is_none_or(|lines| !lines.is_gathered));
        config::open_operand(operand, chain, code);
        if let Some(parts) = rings.among_keys.as_ref().filter(|_| operand == Operand::Values) {
            let [first, last] = [parts[0], parts[parts.len() - 1]];
            emit!(code, "using Tile = TurnedTile<Keys::Tile, {extent}>;");
            emit!(
                code,
                "TILE_DEVICE static constexpr int key_part(int part) {{ return part == 0 ? {first} : {last}; }}\n}};"
            );
            continue;
        }
        emit!(code, "using Tile = OperandTile<1, {extent}, {box_extent}, {}, false, false>;", side.k_major);
        emit!(code, "static constexpr bool HAS_MAP = {has_map};\nstatic constexpr u32 LINE_BYTES = {};", 2 * length);
        if has_map {
            define_maps("for_each_part", chain, operand, side, box_extent, builder, code);
        }
        lines.inspect(|_| config::define_lines(operand, side.k_major, chain, builder, code));
        emit!(code, "}};");
    }
    (
        Geometry { shared_bytes: rings.shared_bytes, ..Geometry::of(WARPGROUP * (1 + rows / WGMMA_ROWS)) },
        format!("TMA and wgmma, {} stages", rings.stages),
    )
}

/// Lists the boxes of the feeder's matrices, each with its first key and its place among a warp's.
fn define_boxes(rings: &Rings, builder: &mut KernelBuilder, code: &mut Code) {
    let (width, describe) =
        (rings.matrices.width, |program: &Program, load: &Access| mapped(load, &program.domain, None, 1));
    emit!(
        code,
        "TILE_DEVICE static void for_each_box([[maybe_unused]] const Arguments& args, [[maybe_unused]] auto visit) {{"
    );
    for load in &rings.matrices.loads {
        let tensor =
            maps::pass_from(Chain::FEEDER, load, "map", describe, move |_| [width, SLAB_ROWS], builder).expression;
        for key in (0..rings.keys).step_by(width as usize) {
            let offset = rings.matrices.offset(load, rings.keys) + key * SLAB_ROWS * load.element.bytes() as u32;
            emit!(code, "visit({tensor}, {key}, {offset});");
        }
    }
    code.close(1);
}

fn instruction(bands: u32, width: u32, b: Side, a: SourceOfA) -> Instruction {
    let name = format!("m64n{width}k{STEP_DEPTH}.f32.{0}.{0}", b.type_name);
    // The sums are rescaled, and so must be variables.
    let (has_variables, transposes) = (a == SourceOfA::Registers, Some([false, !b.k_major]));
    Instruction { name, sum: ElementType::F32, bands, registers: width / 2, has_variables, transposes, a }
}

/// Defines a function that calls `visit(part, tensor)` for each part of an operand, whose boxes have so many `lines`.
fn define_maps(
    function: &str,
    chain: &Chain,
    operand: Operand,
    side: Side,
    lines: u32,
    builder: &mut KernelBuilder,
    code: &mut Code,
) {
    emit!(code, "TILE_DEVICE static void {function}(const Arguments& args, auto visit) {{");
    for (part, access) in operand.accesses(chain).enumerate() {
        let name = ["query_map", "key_map", "value_map"][operand as usize];
        let describe = move |program: &Program, access: &Access| {
            side.values(program, access, operand.dimensions(program, part)[1].1)
        };
        let shape = move |_: &Program| if side.k_major { [PANEL_DEPTH, lines] } else { [lines, PANEL_DEPTH] };
        emit!(
            code,
            "visit({part}, {});",
            maps::pass_from(operand.program(), access, name, describe, shape, builder).expression
        );
    }
    code.close(1);
}

/// Lists where the vectors start that the quick feeder reads along the keys.
fn define_vectors(schedule: &Schedule, chain: &Chain, builder: &mut KernelBuilder, code: &mut Code) {
    let unused = "[[maybe_unused]]";
    emit!(
        code,
        "TILE_DEVICE static void for_each_vector({unused} const Arguments& args, {unused} const auto& block, {unused} auto visit) {{"
    );
    for load in chain.quick(&schedule.masks).loads() {
        if load.link().is_none()
            && load.is_strided()
            && load.stride(Source::Column) == 1
            && !load.depends_on(Source::Row)
        {
            emit!(code, "visit({});", address::batch_pointer(load, builder));
        }
    }
    code.close(1);
}
