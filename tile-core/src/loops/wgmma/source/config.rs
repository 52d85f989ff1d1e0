//! Writes what is generated for the Hopper main loop: its `Config`.

use super::instruction::Instruction;
use super::{caching, computed, indirect, maps};
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::Coverage;
use crate::loops::formula::{self, Window};
use crate::loops::segments::Segments;
use crate::loops::wgmma::candidate::Wgmma;
use crate::loops::wgmma::skew;
use crate::loops::wgmma::windows::copy_rounds;
use crate::schedule::Consumers;
use crate::schedule::hopper::BARRIER_BYTES;

/// A consumer that needs no more than this leaves the producer's registers alone. The block then takes few enough that
/// the next launch can start beside it.
const FEW_REGISTERS: u32 = 104;

/// Defines `Config` for `device/mainloop/wgmma.cuh`.
pub fn define(variant: &Wgmma, builder: &mut KernelBuilder) {
    let (Wgmma { search, candidate, .. }, schedule, mut code) = (variant, variant.schedule(), Code::default());
    let (operands, [down, across]) = (search.operands, schedule.cluster);
    let (walks, splits) = (search.reductions.coverage() == Coverage::Walk, search.splits.is_some());
    let boxes = [0, 1].map(|side| operands.sides[side].box_extent(candidate.extents[side], schedule.cluster[1 - side]));

    Instruction::of(&operands, &schedule).define("Product", &mut code);
    let computed = operands.computed.zip(candidate.computed.as_ref());
    if let Some((side, tile)) = computed {
        if let Some(entries) = tile.table {
            computed::define_table(
                entries,
                schedule.shared_bytes(candidate.fixed_bytes() - tile.table_bytes()),
                builder,
                &mut code,
            );
        }
        builder.include("mainloop/wgmma_computed.cuh");
        formula::source::define(tile, side, operands.parts()[side], builder, &mut code);
        builder.pass_count("whole_depth_tiles", move |call| operands.stages(call.program().accumulators[0].depth()));
    }
    emit!(code, "struct Config {{\nusing Instruction = Product;\nusing Accumulator = {};", operands.sum);
    computed.and_then(|(_, tile)| tile.table).inspect(|_| emit!(code, "using Table = tile::Table;"));
    for (position, (name, side)) in ["Left", "Right"].into_iter().zip(&operands.sides).enumerate() {
        let (parts, extent, side_box) = (operands.parts()[position], candidate.extents[position], boxes[position]);
        if let Some((_, tile)) = computed.filter(|&(side, _)| side == position) {
            let arriving: u32 = tile.windows.iter().filter(|window| window.has_boxes).map(Window::bytes).sum();
            let (chunk, is_ragged) = (schedule.chunk(), search.bounds.depth_unit < operands.stage_depth() as usize);
            let bytes = format!("{} / {1}, {arriving} / {1}", tile.bytes, operands.panels);
            emit!(code, "using {name} = ComputedTile<Formulas, {parts}, {extent}, {chunk}, {is_ragged}, {bytes}>;");
            continue;
        }
        emit!(
            code,
            "using {name} = OperandTile<{parts}, {extent}, {side_box}, {}, {}, {}>;",
            side.k_major,
            side.sparse,
            side.trimmed
        );
    }
    let prefetches = caching::pass_prefetch(variant, builder);
    operands.skew.inspect(|_| _ = builder.pass_count("skew_step", |call| skew::step(call.program())));
    let numbers = [
        ("DEPTH", operands.stage_depth()),
        ("PANELS", operands.panels),
        ("ROW_SUMS", search.program.row_sums() as u32),
        ("STAGES", schedule.stages),
        ("CLUSTER_ROWS", down),
        ("CLUSTER_COLUMNS", across),
        ("BATCH_RANK", search.program.domain.batch.len() as u32 + u32::from(splits)),
        ("CLASSES", operands.classes() as u32),
        ("SKEW_PERIOD", operands.skew.map_or(1, |skew| skew.period as u32)),
        ("PRODUCER_REGISTERS", search.registers(&schedule)[0]),
        ("CONSUMER_REGISTERS", search.registers(&schedule)[1]),
        ("BARRIER_BYTES", BARRIER_BYTES),
        ("STAGING_BYTES", candidate.staging.bytes()),
        ("EXCHANGE_BYTES", candidate.exchange_bytes),
    ];
    numbers.iter().for_each(|(name, number)| emit!(code, "static constexpr int {name} = {number};"));
    let flags = [
        ("PING_PONG", schedule.consumers == Consumers::PingPong),
        ("STAGGERS", schedule.staggers()),
        ("SWAPPED", schedule.swapped),
        ("PROMOTES", schedule.promotes),
        ("SHIFTS_REGISTERS", candidate.registers > FEW_REGISTERS || computed.is_some()),
        ("HAS_HELPERS", schedule.has_helpers()),
        ("SHORT_OF_REGISTERS", candidate.clears),
        ("GROUPED", search.program.groups.is_some()),
        ("HAS_RANGES", search.program.has_depth_ranges()),
        ("GATHERS", operands.gathers),
        ("COPIES", computed.is_some_and(|(_, tile)| copy_rounds(tile) > 0)),
        ("PREFETCHES", prefetches),
        ("SPLITS", splits),
        ("WALKS", walks),
        ("SHARES_ROWS", candidate.layout.columns.blocks() > 1),
    ];
    flags.iter().for_each(|(name, flag)| emit!(code, "static constexpr bool {name} = {flag};"));

    let all_stages = builder.pass_count("depth_tiles", |call| call.work.stages);
    let run = if walks { builder.pass_count("run", |call| call.work.walk) } else { "1".into() };
    emit!(code, "\nTILE_DEVICE static u32 run([[maybe_unused]] const Arguments& args) {{ return {run}; }}\n");

    emit!(
        code,
        "template <class Visit>\nTILE_DEVICE static void for_each_product(const Arguments& args, Visit visit) {{"
    );
    let segments = Segments::shared(builder.class());
    for (position, segment) in segments.iter().enumerate() {
        let stages = match segments.len() {
            1 => all_stages.clone(),
            _ => builder.pass_count(&format!("product{position}_depth_tiles"), move |call| {
                operands.stages(call.program().accumulators[0].products[position].depth)
            }),
        };
        let [left, right] = [0, 1].map(|axis| {
            let by_tma = if axis == 0 && operands.gathers { &[] } else { &segment.operands[axis][..] };
            let pass = |access: &&_| {
                maps::pass_operand(access, operands, operands.sides[axis], position, boxes[axis], builder)
            };
            let tensors = match computed.filter(|&(side, _)| side == axis) {
                Some((_, tile)) => computed::pass_windows(tile, axis, builder),
                None => by_tma.iter().map(pass).collect(),
            };
            let calls: Vec<_> =
                tensors.iter().enumerate().map(|(part, tensor)| format!("part({part}, {tensor});")).collect();
            format!("[&]([[maybe_unused]] auto part) {{ {} }}", calls.join(" "))
        });
        emit!(code, "visit({stages},\n{left},\n{right});");
    }
    code.close(1);

    if let Some((side, tile)) = computed.filter(|(_, tile)| copy_rounds(tile) > 0) {
        computed::define_copies(tile, side, builder, &mut code);
    }
    indirect::define(variant, builder, &mut code);
    emit!(code, "}};\n");
    builder.definitions.append(&code);
}
