//! Writes the kernel around `device/mainloop/cutoff.h`.

use super::{Schedule, operands};
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::address;
use crate::program::{Access, Source, VECTOR_BYTES};

/// `CUTOFF_RUN` of the header.
const RUN: usize = 4;

pub fn write(schedule: &Schedule, mut builder: KernelBuilder) -> Template {
    let (&Schedule { threads, lanes, digit_bits, shared_bytes }, class) = (schedule, builder.class());
    let [keys, weights, target] = operands(class).expect("the schedule is for a cutoff");
    builder.include("mainloop/cutoff.h");
    builder.include("ptx/launch.cuh");
    let rank = builder.pass_tiling(false);
    emit!(builder.definitions, "struct Shape {{\nstatic constexpr int LANES = {lanes}, RANK = {rank};");
    emit!(builder.definitions, "static constexpr int ROWS = 1, COLUMNS = 1, BLOCKS = 1;\n}};");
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
    emit!(body, "const GridBlock<Shape> block(args.tiling, 1, 1);\nallow_next_launch();\nwait_for_earlier_launches();");
    for (name, access) in [("keys", keys), ("weights", weights)] {
        let (element, width) = (access.element, access.vector_width(Source::Column).unwrap_or(1) as usize);
        let is_aligned = width >= RUN.min(VECTOR_BYTES / element.bytes());
        let (first, stride) =
            (start(access, &mut builder), address::stride_along(access, Source::Column, &mut builder));
        emit!(body, "const CutoffRow<{element}, {}, {is_aligned}> {name}{{{first}, {stride}}};", element.compute());
    }
    let [wanted, result] = [target, &class.stores[0].access].map(|access| start(access, &mut builder));
    let types = format!("{}, {}", keys.element.compute(), target.element);
    emit!(body, "Cutoff<{types}, {threads}, {lanes}, {digit_bits}> cutoff{{{columns}, {{int({bits})}}}};");
    emit!(body, "cutoff.find(keys, weights, *({wanted}), {result});");
    let details = vec![("pipeline", format!("a cutoff, {digit_bits} bits in each pass over a row"))];
    builder.finish(&body, Geometry { shared_bytes, ..Geometry::of(threads) }, details)
}
