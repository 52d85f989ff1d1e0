//! Writes the block and the `Product` of `device/mainloop/simt.h`.

use super::schedule::Simt;
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{self, Phases, address};
use crate::loops::grid::source::GridBlock;
use crate::loops::segments::{Segment, Segments};
use crate::program::{Program, Source};
use crate::scalar::{Precision, ScalarOp};
use crate::schedule::simt::{Schedule, THREADS};
use crate::transfer::direct::Direct;

pub fn write(simt: &Simt, phases: &Phases, mut builder: KernelBuilder) -> Template {
    let (schedule, program, layout, exchange_bytes) =
        (&simt.schedule, phases.program, &phases.layout, phases.exchange_bytes());
    builder.include("mainloop/simt.h");
    epilogue::emit(phases, &mut Direct { phases, step: [schedule.width(); 2] }, &mut builder);
    let grid = GridBlock::define(phases, &simt.card, simt.splits.is_some(), 0, &mut builder);
    define_product(program, simt, &mut builder);

    let mut block = Code::default();
    emit!(block, "struct SimtBlock : {} {{\nconst Arguments& args;\n", grid.type_name);
    emit!(block, "TILE_DEVICE auto multiply() const {{\nconst auto& block = *this;");
    emit!(block, "auto* const stages = reinterpret_cast<Product::Sum*>(shared_memory() + {exchange_bytes});");
    let (row, column) = (layout.rows.thread_position(), layout.columns.thread_position());
    emit!(block, "SimtSums<Product, epilogue::Rows, epilogue::Columns> sums{{stages, int({row}), int({column})}};");
    if program.groups.is_some() {
        emit!(block, "if (group() < 0) return sums;");
    }
    for (position, segment) in Segments::shared(program).iter().enumerate() {
        let range = grid.depth_range(position, schedule.depth, &mut builder);
        emit_segment(program, segment, range, schedule, &mut builder, &mut block);
    }
    emit!(block, "return sums;\n}}\n}};");
    builder.definitions.append(&block);

    let (shared_bytes, resident_blocks) = (exchange_bytes + schedule.shared_bytes(), simt.resident_blocks);
    let details = vec![("pipeline", format!("product without tensor cores, {} of K at a time", schedule.depth))];
    grid.finish(
        phases,
        Some("SimtBlock"),
        Geometry { shared_bytes, resident_blocks, ..Geometry::of(THREADS) },
        details,
        builder,
    )
}

fn define_product(program: &Program, simt: &Simt, builder: &mut KernelBuilder) {
    let (sum, schedule) = (program.accumulators[0].element, &simt.schedule);
    let mut apply = |op, operands: &[&str]| {
        let operands: Vec<_> = operands.iter().map(|&operand| (sum, operand)).collect();
        epilogue::apply(op, sum, &operands, Precision::Exact, builder)
    };
    let multiply_add = if sum.is_float() {
        apply(ScalarOp::MulAdd, &["a", "b", "c"])
    } else {
        let product = apply(ScalarOp::Mul, &["a", "b"]);
        apply(ScalarOp::Add, &[&product, "c"])
    };
    let (&Schedule { depth, parts: [left, right], .. }, [rows, columns]) = (schedule, schedule.thread_tile());
    let code = &mut builder.definitions;
    emit!(code, "\nstruct Product : Shape {{\nusing Sum = {sum};");
    emit!(code, "static constexpr int THREADS = {THREADS}, THREAD_ROWS = {rows}, THREAD_COLUMNS = {columns};");
    emit!(code, "static constexpr int DEPTH = {depth}, PITCH = {}, WIDTH = {};", schedule.pitch(), schedule.width());
    emit!(code, "static constexpr int LEFT_PARTS = {left}, RIGHT_PARTS = {right};");
    emit!(code, "static constexpr bool SUMS_IN_BLOCKS = {};", simt.sums_in_blocks);
    emit!(code, "TILE_DEVICE static Sum multiply_add(Sum a, Sum b, Sum c) {{ return {multiply_add}; }}\n}};\n");
}

/// The statement that adds one segment of K to `sums`.
fn emit_segment(
    program: &Program,
    segment: &Segment,
    [skipped, depth]: [String; 2],
    schedule: &Schedule,
    builder: &mut KernelBuilder,
    code: &mut Code,
) {
    let sides = [(Source::Row, "row", program.domain.rows), (Source::Column, "column", program.domain.columns)];
    let (mut arguments, mut place) = (vec![depth], 0);
    for (((source, name, extent), lines), parts) in sides.into_iter().zip(schedule.tile).zip(&segment.operands) {
        for access in parts {
            let along_depth =
                access.stride(source) == 0 || (1..access.stride(source)).contains(&access.stride(Source::Depth));
            let (along, length) = if along_depth { (Source::Depth, segment.depth) } else { (source, extent) };
            // The tiles of a group start at any row, and a range at any K.
            let is_aligned = match along {
                Source::Row => program.groups.is_none(),
                _ => !along_depth || !program.has_depth_ranges(),
            };
            let width = access.vector_width(along).filter(|_| is_aligned).unwrap_or(1).min(16 / schedule.sum_bytes);
            let (element, ragged) = (access.element, !length.is_multiple_of(width as usize));
            let [line_stride, depth_stride] =
                [source, Source::Depth].map(|source| address::stride_along(access, source, builder));
            let data = address::batch_pointer(access, builder);
            arguments.push(format!(
                "SimtOperand<Product, {element}, {lines}, {place}, {along_depth}, {width}, {ragged}>\
                 ({data} + {skipped} * {depth_stride}, {line_stride}, {depth_stride}, {name}(), args.{name}s)"
            ));
            place += lines;
        }
    }
    emit!(code, "sums.add({});", arguments.join(",\n"));
}
