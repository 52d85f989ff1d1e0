//! Writes the kernel around `device/mainloop/cutoff.h`.

use super::schedule::{Schedule, operands};
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::address;
use crate::program::{Access, Source, VECTOR_BYTES};

/// `CUTOFF_RUN` of the header.
const RUN: usize = 4;

pub fn write(schedule: &Schedule, mut builder: KernelBuilder) -> Template {
    let (&Schedule { threads, lanes, blocks, digit_bits, .. }, class) = (schedule, builder.class());
    let [keys, weights, target] = operands(class).expect("the schedule is for a cutoff");
    builder.include("mainloop/cutoff.h");
    builder.include("ptx/launch.cuh");
    let rank = builder.pass_tiling(false);
    emit!(builder.definitions, "struct Shape {{\nstatic constexpr int LANES = {lanes}, RANK = {rank};");
    emit!(builder.definitions, "static constexpr int ROWS = 1, COLUMNS = 1, BLOCKS = {blocks};\n}};");
    let columns = builder.pass_count("columns", |call| call.domain().columns);
    let bits = builder.pass_count("position_bits", |call| call.domain().columns.next_power_of_two().ilog2() as usize);

    let start = |access: &Access, builder: &mut KernelBuilder| {
        address::pointer(access, builder, |at| match at.source {
            Source::Column => None,
            Source::Row => Some(address::stepped("block.row()".into(), &at.steps)),
            source => Some(address::stepped(address::block_position(source)?, &at.steps)),
        })
    };
    let mut body = Code::default();
    let bytes = schedule.exchange_bytes();
    if blocks > 1 {
        builder.include("mainloop/grid_cluster.cuh");
        builder.include("cluster_exchange.cuh");
        emit!(body, "ClusterBlock<Shape> block(args.tiling, 1, 1);\nblock.join();");
        emit!(body, "using Exchange = ClusterExchange<decltype(block), {bytes}, {blocks}>;");
    } else {
        emit!(
            body,
            "GridBlock<Shape> block(args.tiling, 1, 1);\nusing Exchange = BlockExchange<decltype(block), {bytes}>;"
        );
    }
    emit!(body, "allow_next_launch();\nwait_for_earlier_launches();");
    for (name, access) in [("keys", keys), ("weights", weights)] {
        let (element, width) = (access.element, access.vector_width(Source::Column).unwrap_or(1) as usize);
        let is_aligned = width >= RUN.min(VECTOR_BYTES / element.bytes());
        let (first, stride) =
            (start(access, &mut builder), address::stride_along(access, Source::Column, &mut builder));
        emit!(body, "const CutoffRow<{element}, {}, {is_aligned}> {name}{{{first}, {stride}}};", element.compute());
    }
    let [wanted, result] = [target, &class.stores[0].access].map(|access| start(access, &mut builder));
    let types = format!("{}, {}", keys.element.compute(), target.element);
    let sizes = format!("{threads}, {lanes}, {blocks}, {digit_bits}, {}", schedule.bins_offset());
    let arguments = format!("{{block, block.exchange_area()}}, {columns}, {{int({bits})}}");
    emit!(body, "Cutoff<{types}, Exchange, {sizes}> cutoff{{{arguments}}};");
    emit!(body, "cutoff.find(keys, weights, *({wanted}), {result});");
    let details = vec![("pipeline", format!("a cutoff, {digit_bits} bits in each pass over a row"))];
    let geometry = Geometry {
        shared_bytes: schedule.shared_bytes(),
        cluster: blocks,
        resident_blocks: if blocks > 1 { 2 } else { 1 },
        ..Geometry::of(threads)
    };
    builder.finish(&body, geometry, details)
}
