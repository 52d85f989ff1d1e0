//! Writes what is generated for `device/mainloop/chained.cuh` alone.

use super::config::{self, getter};
use crate::element::ElementType;
use crate::emit::{Code, Geometry, KernelBuilder, emit};
use crate::loops::chained::hopper::{PANEL_DEPTH, Rings};
use crate::loops::chained::operands::{Operand, SLAB_ROWS};
use crate::loops::chained::schedule::Schedule;
use crate::loops::wgmma::operands::Side;
use crate::loops::wgmma::source::instruction::{Instruction, SourceOfA};
use crate::loops::wgmma::source::maps;
use crate::loops::wgmma::staging::mapped;
use crate::program::{Access, Chain, Program};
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
    instruction(keys, sides[1], SourceOfA::Shared).define("ScoreProduct", &mut builder.definitions);
    instruction(value, sides[2], SourceOfA::Registers).define("SumProduct", &mut builder.definitions);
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
    emit!(code, "static constexpr bool HAS_COUNTER = {};", counter.is_some());
    define_boxes(rings, builder, code);

    if let Some(counter) = counter {
        builder.pass_count("takes_tickets", move |call| skipping.takes_tickets(call.work).into());
        getter("u32* counter", &builder.pass_address(&counter.stores[0].access), code);
    }
    getter("auto queries", &pass_map(chain, Operand::Queries, sides[0], SLAB_ROWS, builder), code);
    for (operand, extent, length) in [(Operand::Keys, keys, key), (Operand::Values, value, value)] {
        let (side, lines) = (sides[operand as usize], operand.lines(chain));
        let (box_extent, has_map) = (side.box_extent(extent, 1), lines.is_none_or(|lines| !lines.is_gathered));
        config::open_operand(operand, chain, code);
        emit!(code, "using Tile = OperandTile<1, {extent}, {box_extent}, {}, false, false>;", side.k_major);
        emit!(code, "static constexpr bool HAS_MAP = {has_map};\nstatic constexpr u32 LINE_BYTES = {};", 2 * length);
        if has_map {
            getter("auto tensor", &pass_map(chain, operand, side, box_extent, builder), code);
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

fn instruction(width: u32, b: Side, a: SourceOfA) -> Instruction {
    let name = format!("m64n{width}k{STEP_DEPTH}.f32.{0}.{0}", b.type_name);
    // The sums are rescaled, and so must be variables.
    let (has_variables, transposes) = (a == SourceOfA::Registers, Some([false, !b.k_major]));
    Instruction { name, sum: ElementType::F32, bands: 1, registers: width / 2, has_variables, transposes, a }
}

fn pass_map(chain: &Chain, operand: Operand, side: Side, lines: u32, builder: &mut KernelBuilder) -> String {
    let name = ["query_map", "key_map", "value_map"][operand as usize];
    let describe =
        move |program: &Program, access: &Access| side.values(program, access, operand.dimensions(program)[1].1);
    let shape = move |_: &Program| if side.k_major { [PANEL_DEPTH, lines] } else { [lines, PANEL_DEPTH] };
    maps::pass_from(operand.program(), operand.access(chain), name, describe, shape, builder).expression
}
