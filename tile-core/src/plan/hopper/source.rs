//! Writes what is generated for the Hopper main loop: its `Config`, and the wgmma of the tile's width.

use super::deal::{Deal, Variant};
use super::operands::Operands;
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::Coverage;
use crate::schedule::Consumers;
use crate::schedule::hopper::{BARRIER_BYTES, Schedule};

/// Defines `Config` for `device/mainloop/wgmma.cuh`.
pub fn define_config(variant: &Variant, deal: &Deal, builder: &mut KernelBuilder) {
    let (Variant { search, candidate, .. }, schedule, mut code) = (variant, variant.schedule(), Code::default());
    let (operands, [down, across], walks) = (search.operands, schedule.cluster, search.coverage() == Coverage::Walk);
    let boxes = [0, 1].map(|side| operands.sides[side].box_extent(candidate.extents[side], schedule.cluster[1 - side]));

    emit!(code, "struct Config {{\nusing Accumulator = {};", operands.sum);
    for (position, (name, side)) in ["Left", "Right"].into_iter().zip(&operands.sides).enumerate() {
        let (parts, extent, side_box) = (operands.parts()[position], candidate.extents[position], boxes[position]);
        emit!(code, "using {name} = OperandTile<{parts}, {extent}, {side_box}, {}, {}>;", side.k_major, side.sparse);
    }
    let numbers = [
        ("DEPTH", operands.stage_depth()),
        ("STAGES", schedule.stages),
        ("CLUSTER_ROWS", down),
        ("CLUSTER_COLUMNS", across),
        ("INSTRUCTION_WIDTH", schedule.instruction_width()),
        ("BATCH_RANK", search.program.domain.batch.len() as u32 + u32::from(search.splits)),
        ("BARRIER_BYTES", BARRIER_BYTES),
        ("STAGING_BYTES", candidate.staging.bytes()),
        ("EXCHANGE_BYTES", candidate.exchange_bytes),
    ];
    numbers.iter().for_each(|(name, number)| emit!(code, "static constexpr int {name} = {number};"));
    let flags = [
        ("PING_PONG", schedule.consumers == Consumers::PingPong),
        ("SWAPPED", schedule.swapped),
        ("PROMOTES", schedule.promotes),
        ("SPLITS", search.splits),
        ("WALKS", walks),
        ("SHARES_ROWS", candidate.layout.columns.blocks() > 1),
    ];
    flags.iter().for_each(|(name, flag)| emit!(code, "static constexpr bool {name} = {flag};"));

    let all_stages = builder.pass_words("depth_tiles", "u32", &[deal.stages_per_tile as u32]);
    let run = if walks { builder.pass_words("run", "u32", &[deal.run as u32]) } else { "1".into() };
    emit!(code, "\nTILE_DEVICE static u32 run([[maybe_unused]] const Arguments& args) {{ return {run}; }}\n");

    emit!(
        code,
        "template <class Visit>\nTILE_DEVICE static void for_each_product(const Arguments& args, Visit visit) {{"
    );
    for (segment, &stages) in operands.depth_tiles.iter().enumerate() {
        let stages = match operands.depth_tiles.len() {
            1 => all_stages.clone(),
            _ => builder.pass_words(&format!("product{segment}_depth_tiles"), "u32", &[stages as u32]),
        };
        let [left, right] = [0, 1].map(|position| {
            let side = &operands.sides[position];
            let tensors = side.tensors[segment]
                .iter()
                .map(|tensor| side.pass(tensor, operands.stage_depth(), boxes[position], builder));
            let calls: Vec<_> = tensors.enumerate().map(|(part, tensor)| format!("part({part}, {tensor});")).collect();
            format!("[&](auto part) {{ {} }}", calls.join(" "))
        });
        emit!(code, "visit({stages},\n{left},\n{right});");
    }
    code.close(1);

    define_instruction(false, operands, &schedule, &mut code);
    define_instruction(true, operands, &schedule, &mut code);
    emit!(code, "}};\n");
    builder.definitions.append(&code);
}

/// The shape and types of a schedule's wgmma.
pub fn instruction(operands: &Operands, schedule: &Schedule) -> String {
    let depth = operands.stage_depth() / if schedule.sparse { 2 } else { 4 };
    let [a, b] = schedule.oriented(operands.sides.each_ref().map(|side| side.type_name));
    let sum = if operands.sum.is_float() { "f32" } else { "s32" };
    format!("m64n{}k{depth}.{sum}.{a}.{b}", schedule.instruction_width())
}

/// Defines a function that issues one wgmma. The one that starts a sum only writes its registers, which tells the
/// compiler that they are free until then.
fn define_instruction(accumulates: bool, operands: &Operands, schedule: &Schedule, code: &mut Code) {
    let (registers, instruction) = (schedule.instruction_width() / 2, instruction(operands, schedule));
    let [transposed_a, transposed_b] =
        schedule.oriented(operands.sides.each_ref().map(|side| u32::from(!side.k_major)));
    let (name, selector) = if accumulates { ("accumulate", "SELECTOR") } else { ("start", "0") };
    code.line(if accumulates { "\ntemplate <int SELECTOR>" } else { "" });
    emit!(
        code,
        "TILE_DEVICE static void {name}(Accumulator (&d)[{registers}], u64 a, u64 b, [[maybe_unused]] u32 positions) {{"
    );

    let (emulated, sparsity) =
        if schedule.sparse { ("sparse_wgmma", format!("positions, {selector}, ")) } else { ("wgmma", String::new()) };
    emit!(code, "#ifdef TILE_EMULATED");
    emit!(
        code,
        "emulator::{emulated}(\"{instruction}\", d, a, b, {sparsity}{accumulates}, {transposed_a}, {transposed_b});\n#else"
    );

    let list =
        |range: std::ops::Range<u32>, item: &dyn Fn(u32) -> String| range.map(item).collect::<Vec<_>>().join(", ");
    let (modifier, inputs) = if schedule.sparse { (".sp", 4) } else { ("", 2) };
    let [sums, inputs] = [0..registers, registers..registers + inputs].map(|range| list(range, &|n| format!("%{n}")));
    let options = match operands.element_bytes {
        _ if !operands.sum.is_float() => String::new(),
        2 => format!(", 1, 1, {transposed_a}, {transposed_b}"),
        _ => ", 1, 1".into(),
    };
    let constraint =
        String::from_iter([if accumulates { '+' } else { '=' }, if operands.sum.is_float() { 'f' } else { 'r' }]);
    let keeps = u32::from(accumulates);
    emit!(
        code,
        "asm volatile(\"wgmma.mma_async{modifier}.sync.aligned.{instruction} {{{sums}}}, {inputs}, {keeps}{options};\""
    );
    emit!(code, ": {}", list(0..registers, &|n| format!("\"{constraint}\"(d[{n}])")));
    emit!(code, ": \"l\"(a), \"l\"(b), \"r\"(positions), \"n\"({selector}));\n#endif\n}}");
}
