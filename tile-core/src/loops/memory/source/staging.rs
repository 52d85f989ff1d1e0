//! Writes the code that passes a tensor through shared memory; see `device/staging/lines.h`.

use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::{Coverage, Phases, Request, Transfer, address};
use crate::loops::memory::shape::Shape;
use crate::loops::memory::staging::Staging;
use crate::loops::memory::traffic::{COLUMNS, SOURCES, spanned_elements};

/// One tensor's staging, in its place.
pub struct Staged {
    pub staging: Staging,
    pub shape: Shape,
    /// Where it starts in shared memory.
    pub offset: u32,
    /// The columns that neighbouring tiles share.
    pub overlap: u32,
    /// Whether the card has `cp.async`.
    pub copies_asynchronously: bool,
}

impl Staged {
    pub fn transfer(&self, phases: &Phases, request: &Request, builder: &mut KernelBuilder) -> Transfer {
        let Self { staging, shape, .. } = self;
        let (fragment, along, width) = (request.fragment, staging.stream.axis, staging.width);
        let (mut transfer, lines) = (Transfer::default(), format!("{fragment}_lines"));
        self.declare(request, builder, &mut transfer.before_product);
        let mut starts = ["thread_row".to_string(), format!("thread_column % {}", shape.axes[COLUMNS].block_extent())];
        let mut offsets = ["Rows::offset(i)", "Columns::offset(j)"];
        if !staging.has_lines {
            (starts[1 - along], offsets[1 - along]) = ("0".into(), "0");
        }
        emit!(
            transfer.before_product,
            "const int {fragment}_first = {lines}.index({}, {});",
            starts[1 - along],
            starts[along]
        );
        if phases.coverage != Coverage::Tile {
            emit!(transfer.before_product, "block.sync();");
        }

        let (step, code) = (shape.step(), &mut transfer.step);
        let piece = format!("Fragment<{}, {width}, 1, {width}, {}>", request.access.element, along != COLUMNS);
        let offset = format!("{}, {}", offsets[1 - along], offsets[along]);
        code.unrolled("di", if request.per_row { step[0] } else { 1 }, if along == COLUMNS { 1 } else { width });
        code.unrolled("dj", step[1], if along == COLUMNS { width } else { 1 });
        emit!(code, "[[maybe_unused]] const int i = {}di, j = j0 + dj;", if request.per_row { "i0 + " } else { "" });
        if staging.stream.stored {
            // Where lines follow each other, padding would land on the next. Only a thread's last repeats can be padding.
            let (sure, start, offset_along) = (staging.unpadded, &starts[along], offsets[along]);
            let inside = if !staging.has_lines {
                // The one row is all that is not padding.
                "thread_row + Rows::offset(i) == 0".into()
            } else if staging.flat {
                format!("{offset_along} < {sure} || {start} + {offset_along} < {lines}.pitch")
            } else {
                "1".into()
            };
            emit!(
                code,
                "{piece}::pack({fragment}, di, dj).vectors[0][0].store<false>({lines}.place({fragment}_first) + {lines}.index({offset}), {inside});"
            );
            code.close(2);
            let last = [phases.layout.rows.registers() - step[0], phases.layout.columns.registers() - step[1]];
            let ends = match self.overlap {
                0 => "true, true".into(),
                _ => format!("block.column() == 0, block.column() + {} >= args.columns", staging.tile[1]),
            };
            emit!(code, "if (i0 == {} && j0 == {}) {{\nblock.sync();\n{lines}.store({ends});\n}}", last[0], last[1]);
        } else {
            let shifted = staging.stream.width < width;
            emit!(
                code,
                "{piece}{{{lines}.read<{width}, {shifted}>({fragment}_first, {offset})}}.unpack({fragment}, di, dj);"
            );
            code.close(2);
            let begin = builder.pass_address(request.access);
            let elements = builder.pass_about(request.access, "elements", "i64", |call, access| {
                spanned_elements(access, call.domain()) as i64
            });
            emit!(transfer.before_product, "{lines}.fetch({begin}, {begin} + {elements});");
            emit!(transfer.after_product, "{lines}.share();\nblock.sync();");
        }
        transfer
    }

    /// Declares `<fragment>_lines` for the block's tile.
    fn declare(&self, request: &Request, builder: &mut KernelBuilder, code: &mut Code) {
        let &Self { staging, shape, offset, .. } = self;
        let (access, along, [lines, length]) = (request.access, staging.stream.axis, staging.tile);
        let (header, kind) = match (staging.stream.stored, self.copies_asynchronously) {
            (true, _) => ("staging/lines.h", "StagedOutput"),
            (false, true) => ("staging/lines_async.cuh", "AsyncStagedInput"),
            (false, false) => ("staging/lines.h", "StagedInput"),
        };
        builder.include(header);
        let across = SOURCES[1 - along];
        let stride = builder.pass_about(access, "line_stride", "i64", move |_, access| access.stride(across) as i64);
        let pitch = if staging.flat || staging.is_padded() {
            // A tensor that is updated in place is staged twice.
            let name = if staging.stream.stored { "store_pitch" } else { "pitch" };
            builder.pass_about(access, name, "int", move |_, access| staging.pitch(access.stride(across)) as i32)
        } else {
            staging.pitch(0).to_string()
        };

        // A cluster's blocks each stage their own columns.
        let columns = shape.axes[COLUMNS];
        let skipped =
            if columns.blocks > 1 { format!(" + block.rank * {}", columns.block_extent()) } else { String::new() };
        let origins = ["block.row()".to_string(), format!("(block.column(){skipped})")];
        let left = [format!("distance({}, args.rows)", origins[0]), format!("distance({}, args.columns)", origins[1])];
        let first = format!(
            "{} + {} * {stride} + {}",
            address::batch_pointer(access, builder),
            origins[1 - along],
            origins[along]
        );
        let (sizes, extents) = if staging.flat {
            (format!("1, {}", lines * length), format!("1, smaller({}, {lines}) * {pitch}", left[1 - along]))
        } else {
            (format!("{lines}, {length}"), format!("{}, {}", left[1 - along], left[along]))
        };
        let tile = format!(
            "LineTile{{{sizes}, {}, {}, {}, {}}}",
            shape.threads(),
            staging.skew,
            staging.aligned,
            staging.phase
        );
        let more =
            if staging.stream.stored { format!(", {}, {}", staging.realigned, self.overlap) } else { String::new() };
        emit!(code, "{kind}<{}, {tile}{more}> {}_lines(", access.element, request.fragment);
        emit!(code, "{first}, {stride}, {extents}, shared_memory() + {offset}, {pitch});");
    }
}
