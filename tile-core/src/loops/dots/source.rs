//! Writes the `Config` of `device/mainloop/dots.h`.

use super::schedule::{Dots, Schedule};
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{self, Phases, address};
use crate::loops::grid::source::GridBlock;
use crate::program::Source;
use crate::transfer::direct::Direct;

pub fn write(dots: &Dots, phases: &Phases, mut builder: KernelBuilder) -> Template {
    let schedule @ Schedule { threads, sums: [rows, columns], .. } = dots.schedule;
    builder.include("mainloop/dots.h");
    epilogue::emit(phases, &mut Direct { phases, step: [1, 1] }, &mut builder);
    let grid = GridBlock::define(phases, &dots.card, dots.splits.is_some(), 0, &mut builder);
    define_config(&schedule, &grid, &mut builder);

    let (shared_bytes, resident_blocks) = (4 * rows * columns * threads, schedule.resident_blocks());
    let details = vec![("main loop", format!("dot products, each divided among {} threads", schedule.shares()))];
    grid.finish(
        phases,
        Some("Dots<Config>"),
        Geometry { shared_bytes, resident_blocks, ..Geometry::of(threads) },
        details,
        builder,
    )
}

fn define_config(schedule: &Schedule, grid: &GridBlock, builder: &mut KernelBuilder) {
    const PARAMETERS: &str = "const Arguments& args, [[maybe_unused]] const GridBlock<Config>& block";
    let (product, mut code) = (&builder.class().accumulators[0].products[0], Code::default());
    let (&Schedule { threads, lanes: [down, across], .. }, at_once) = (schedule, schedule.at_once());
    emit!(code, "struct Config : Shape {{\nusing Arguments = tile::Arguments;");
    emit!(code, "static constexpr int THREADS = {threads}, DOWN = {down}, ACROSS = {across}, AT_ONCE = {at_once};");
    let [skipped, depth] = grid.depth_range(0, schedule.shares(), builder);
    emit!(
        code,
        "\nTILE_DEVICE static DepthRange depth_range({PARAMETERS}) {{\nreturn {{i64({skipped}), i64({depth})}};\n}}"
    );
    let sides = [("left", &product.left, Source::Row, "rows"), ("right", &product.right, Source::Column, "columns")];
    for (axis, (name, access, lines, extent)) in sides.into_iter().enumerate() {
        let [line_stride, depth_stride] =
            [lines, Source::Depth].map(|source| address::stride_along(access, source, builder));
        let (element, data) = (access.element, address::batch_pointer(access, builder));
        emit!(code, "\nTILE_DEVICE static auto {name}({PARAMETERS}, i64 first) {{");
        emit!(
            code,
            "return DotLines<{element}, {}, {}>({data}, {line_stride}, {depth_stride}, first, args.{extent});\n}}",
            schedule.sums[axis],
            schedule.lanes[axis]
        );
    }
    emit!(code, "}};\n");
    builder.definitions.append(&code);
}
