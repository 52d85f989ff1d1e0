//! Writes what is generated for the Hopper main loop: its `Config`, and the wgmma of the tile's width.

use super::candidate::Candidate;
use super::operands::Operands;
use crate::element::ElementType;
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::Coverage;
use crate::program::Program;
use crate::schedule::Consumers;
use crate::schedule::hopper::BARRIER_BYTES;

/// Defines `Config` for `device/mainloop/wgmma.cuh`. Each block walks `run` tiles of an item.
pub fn define_config(
    program: &Program,
    operands: &Operands,
    candidate: &Candidate,
    run: usize,
    builder: &mut KernelBuilder,
) {
    let (schedule, mut code) = (&candidate.schedule, Code::default());
    let ([down, across], walks) = (schedule.cluster, candidate.coverage == Coverage::Walk);
    let boxes = [0, 1].map(|side| operands.sides[side].box_extent(candidate.extents[side], schedule.cluster[1 - side]));
    let accumulator = program.accumulators[0].element;

    emit!(code, "struct Config {{\nusing Accumulator = {accumulator};");
    for (side, name) in ["Left", "Right"].into_iter().enumerate() {
        let (parts, extent, k_major) = (operands.parts()[side], candidate.extents[side], operands.sides[side].k_major);
        emit!(code, "using {name} = OperandTile<{parts}, {extent}, {}, {k_major}>;", boxes[side]);
    }
    emit!(code, "static constexpr int DEPTH = {}, STAGES = {};", operands.stage_depth(), schedule.stages);
    emit!(code, "static constexpr int CLUSTER_ROWS = {down}, CLUSTER_COLUMNS = {across};");
    emit!(code, "static constexpr int BATCH_RANK = {};", program.domain.batch.len());
    emit!(code, "static constexpr bool PING_PONG = {};", schedule.consumers == Consumers::PingPong);
    emit!(code, "static constexpr bool WALKS = {walks}, SHARES_ROWS = {};", candidate.layout.columns.blocks() > 1);
    emit!(code, "static constexpr u32 BARRIER_BYTES = {BARRIER_BYTES}, STAGING_BYTES = {};", candidate.staging.bytes());
    emit!(code, "static constexpr u32 EXCHANGE_BYTES = {};\n", candidate.exchange_bytes);

    builder.pass_words("depth_tiles", "u32", &[operands.stages_per_tile() as u32]);
    let run = if walks { builder.pass_words("run", "u32", &[run as u32]) } else { "1".into() };
    emit!(code, "TILE_DEVICE static u32 run([[maybe_unused]] const Arguments& args) {{ return {run}; }}\n");

    emit!(
        code,
        "template <class Visit>\nTILE_DEVICE static void for_each_product(const Arguments& args, Visit visit) {{"
    );
    for (segment, &depth_tiles) in operands.depth_tiles.iter().enumerate() {
        let depth_tiles = builder.pass_words(&format!("product{segment}_depth_tiles"), "u32", &[depth_tiles as u32]);
        let [left, right] = [0, 1].map(|side| {
            let (depth, side_box, side) = (operands.stage_depth(), boxes[side], &operands.sides[side]);
            let shape = if side.k_major { [depth, side_box] } else { [side_box, depth] };
            let parts = side.tensors[segment].iter().enumerate();
            let calls: Vec<_> =
                parts.map(|(part, tensor)| format!("part({part}, {});", tensor.pass(shape, builder))).collect();
            format!("[&](auto part) {{ {} }}", calls.join(" "))
        });
        emit!(code, "visit({depth_tiles},\n{left},\n{right});");
    }
    code.close(1);

    for (name, accumulates) in [("start", false), ("accumulate", true)] {
        define_instruction(name, accumulates, operands, schedule.tile[1], accumulator, &mut code);
    }
    emit!(code, "}};\n");
    builder.definitions.append(&code);
}

/// The name of the wgmma for a tile of `columns`.
pub fn instruction(operands: &Operands, columns: u32) -> String {
    format!("m64n{columns}k{}.{}", operands.stage_depth() / 4, operands.instruction_types)
}

/// Defines a function that issues one wgmma. The one that starts a sum only writes its registers, which tells the
/// compiler that they are free until then.
fn define_instruction(
    name: &str,
    accumulates: bool,
    operands: &Operands,
    columns: u32,
    accumulator: ElementType,
    code: &mut Code,
) {
    let (registers, instruction) = (columns / 2, instruction(operands, columns));
    let [left, right] = operands.sides.each_ref().map(|side| u32::from(!side.k_major));
    let options = match operands.element.bytes() {
        _ if !operands.element.is_float() => String::new(),
        2 => format!(", 1, 1, {left}, {right}"),
        _ => ", 1, 1".into(),
    };
    let constraint = [if accumulates { '+' } else { '=' }, if accumulator.is_float() { 'f' } else { 'r' }];
    let list = |item: &dyn Fn(u32) -> String| (0..registers).map(item).collect::<Vec<_>>().join(", ");
    let (numbers, outputs) =
        (list(&|n| format!("%{n}")), list(&|n| format!("\"{}\"(d[{n}])", String::from_iter(constraint))));
    let (a, b, keeps) = (registers, registers + 1, u32::from(accumulates));

    emit!(
        code,
        "\nTILE_DEVICE static void {name}(Accumulator (&d)[{registers}], u64 a, u64 b) {{\n#ifdef TILE_EMULATED"
    );
    emit!(code, "emulator::wgmma(\"{instruction}\", d, a, b, {accumulates}, {left}, {right});\n#else");
    emit!(
        code,
        "asm volatile(\"wgmma.mma_async.sync.aligned.{instruction} {{{numbers}}}, %{a}, %{b}, {keeps}{options};\""
    );
    emit!(code, ": {outputs}\n: \"l\"(a), \"l\"(b));\n#endif\n}}");
}
