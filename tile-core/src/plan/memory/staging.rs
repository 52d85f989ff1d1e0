//! Passes a tensor through shared memory, where the threads could not reach it in whole, aligned lines.

use super::shape::Shape;
use super::traffic::{COLUMNS, LINE_BYTES, SOURCES, Stream, VECTOR_BYTES};
use crate::emit::{Code, KernelBuilder, emit};
use crate::epilogue::{Coverage, Direction, Phases, Request, Transfer, address};
use crate::program::{Access, Domain, Source};
use crate::target::Target;

/// The place of one tensor's tile in shared memory; see `device/staging/lines.h`.
#[derive(Debug)]
pub(super) struct Staging {
    stream: Stream,
    /// The lines of the block's tile, and their length.
    tile: [u32; 2],
    /// The elements from one line to the next.
    pitch: usize,
    /// The tile's lines follow each other in the tensor, and move as one.
    flat: bool,
    /// Every line that is moved starts at a whole vector.
    aligned: bool,
    /// The lines after which the tile skips a vector, or 0.
    skew: u32,
    /// The neighbouring elements that a thread reads or writes at once.
    width: u32,
    pub bytes: u32,
}

impl Staging {
    /// The staging for a request, if it needs one and can have one.
    pub fn new(phases: &Phases, shape: &Shape, request: &Request) -> Option<Self> {
        let (access, domain) = (request.access, &phases.program.domain);
        let stream = Stream::of(access, request.direction == Direction::Store);
        let (along, across) = (shape.axes[stream.axis], shape.axes[1 - stream.axis]);
        let extent = [domain.rows, domain.columns][stream.axis];
        let is_crossed = stream.axis != shape.major && along.vector * along.lanes * stream.element_bytes < LINE_BYTES;
        let is_wanted = is_crossed || stream.is_misaligned() && stream.width < along.vector;
        if !is_wanted || !stream.in_lines || !request.per_row && domain.rows > 1 {
            return None;
        }

        let (tile, stride) = ([across.block_extent(), along.block_extent()], access.stride(SOURCES[1 - stream.axis]));
        let (length, widest) = (tile[1].next_multiple_of(stream.widest()) as usize, stream.widest() as usize);
        let flat = stride == extent && extent <= tile[1] as usize && !extent.is_multiple_of(widest);
        let aligned = if flat {
            is_flat_aligned(access, tile[0] as usize * stride)
        } else {
            stream.width == stream.widest() && length == tile[1] as usize
        };
        let is_padded = !flat && !aligned && !stream.stored;
        let pitch = if flat { stride } else { length + if is_padded { widest + stride % widest } else { 0 } };
        // Lanes that lie across the lines start this many bytes apart, and an odd number of vectors is ideal.
        let lane_bytes = across.vector * pitch as u32 * stream.element_bytes;
        let skews = !flat && stream.axis != shape.major && lane_bytes.is_multiple_of(2 * VECTOR_BYTES);
        let skew = if skews { across.vector } else { 0 };
        let written = if stream.stored { pitch as u32 } else { 0 };
        let width = 1 << (along.vector | stream.widest() | written).trailing_zeros();

        // The size leaves the stride out of the source. Its spare vectors are for a shifted start and a shifted read.
        let spare = if is_padded { 2 * tile[0] } else { 0 } + tile[0].checked_div(skew).unwrap_or(0) + 2;
        let bytes = (tile[0] * if flat { tile[1] } else { length as u32 } * stream.element_bytes)
            .next_multiple_of(VECTOR_BYTES)
            + spare * VECTOR_BYTES;
        Some(Self { stream, tile, pitch, flat, aligned, skew, width, bytes })
    }

    /// The code that moves the tensor through the shared memory at `offset`.
    pub fn transfer(
        &self,
        phases: &Phases,
        shape: &Shape,
        request: &Request,
        target: Target,
        offset: u32,
        builder: &mut KernelBuilder,
    ) -> Transfer {
        let (fragment, along, width) = (request.fragment, self.stream.axis, self.width);
        let (mut transfer, lines) = (Transfer::default(), format!("{fragment}_lines"));
        self.declare(shape, request, target, offset, builder, &mut transfer.before_product);
        let starts = ["thread_row".to_string(), format!("thread_column % {}", shape.axes[COLUMNS].block_extent())];
        let offsets = ["Rows::offset(i)", "Columns::offset(j)"];
        emit!(
            transfer.before_product,
            "const int {fragment}_first = {lines}.index({}, {});",
            starts[1 - along],
            starts[along]
        );
        if phases.coverage == Coverage::Walk {
            emit!(transfer.before_product, "block.sync();");
        }

        let (step, code) = (shape.step(), &mut transfer.step);
        let piece = format!("Fragment<{}, {width}, 1, {width}, {}>", request.access.element, along != COLUMNS);
        let offset = format!("{lines}.index({}, {})", offsets[1 - along], offsets[along]);
        code.unrolled("di", if request.per_row { step[0] } else { 1 }, if along == COLUMNS { 1 } else { width });
        code.unrolled("dj", step[1], if along == COLUMNS { width } else { 1 });
        emit!(code, "const int i = {}di, j = j0 + dj;", if request.per_row { "i0 + " } else { "" });
        if self.stream.stored {
            // Where lines follow each other, padding would land on the next. Only a thread's last repeats can be padding.
            let (spread, pitch) = (shape.axes[along], self.pitch as u32);
            let (sure, start, offset_along) =
                (pitch - pitch % (spread.vector * spread.threads()), &starts[along], offsets[along]);
            let inside = if self.flat {
                format!("{offset_along} < {sure} || {start} + {offset_along} < {lines}.pitch")
            } else {
                "1".into()
            };
            emit!(
                code,
                "{piece}::pack({fragment}, di, dj).vectors[0][0].store<false>({lines}.shared + {fragment}_first + {offset}, {inside});"
            );
            code.close(2);
            let last = [phases.layout.rows.registers() - step[0], phases.layout.columns.registers() - step[1]];
            emit!(code, "if (i0 == {} && j0 == {}) {{\nblock.sync();\n{lines}.store();\n}}", last[0], last[1]);
        } else {
            let shifted = self.stream.width < width;
            emit!(
                code,
                "{piece}{{{lines}.read<{width}, {shifted}>({fragment}_first, {offset})}}.unpack({fragment}, di, dj);"
            );
            code.close(2);
            let (access, domain) = (request.access, &phases.program.domain);
            let name = format!("{}_elements", builder.buffer_name(access.buffer));
            let (begin, elements) = (builder.pass_address(access), builder.pass_size(&name, elements(access, domain)));
            emit!(transfer.before_product, "{lines}.fetch({begin}, {begin} + {elements});");
            emit!(transfer.after_product, "{lines}.share({begin}, {begin} + {elements});\nblock.sync();");
        }
        transfer
    }

    /// Declares `<fragment>_lines` for the block's tile.
    fn declare(
        &self,
        shape: &Shape,
        request: &Request,
        target: Target,
        offset: u32,
        builder: &mut KernelBuilder,
        code: &mut Code,
    ) {
        let (access, along, [lines, length]) = (request.access, self.stream.axis, self.tile);
        let (header, kind) = match target {
            _ if self.stream.stored => ("staging/lines.h", "StagedOutput"),
            Target::Sm80 | Target::Sm90 => ("staging/lines_async.cuh", "AsyncStagedInput"),
            _ => ("staging/lines.h", "StagedInput"),
        };
        builder.include(header);
        let name = builder.buffer_name(access.buffer);
        let stride = builder.pass_size(&format!("{name}_line_stride"), access.stride(SOURCES[1 - along]));
        let pitch = if !self.flat && (self.aligned || self.stream.stored) {
            self.pitch.to_string()
        } else {
            format!("int({})", builder.pass_words(&format!("{name}_pitch"), "u32", &[self.pitch as u32]))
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
        let (sizes, extents) = if self.flat {
            (format!("1, {}", lines * length), format!("1, smaller({}, {lines}) * {pitch}", left[1 - along]))
        } else {
            (format!("{lines}, {length}"), format!("{}, {}", left[1 - along], left[along]))
        };
        let tile = format!("LineTile{{{sizes}, {}, {}, {}}}", shape.threads(), self.skew, self.aligned);
        emit!(code, "{kind}<{}, {tile}> {}_lines(", access.element, request.fragment);
        emit!(code, "{first}, {stride}, {extents}, shared_memory() + {offset}, {pitch});");
    }
}

/// Whether every run of `elements` in each batch entry starts at a whole vector.
fn is_flat_aligned(access: &Access, elements: usize) -> bool {
    let batch = access.terms.iter().filter(|term| matches!(term.coordinate.source, Source::Batch(_)));
    let bytes = batch.map(|term| term.stride).chain([elements]).map(|stride| stride * access.element.bytes());
    bytes.chain([access.alignment]).all(|bytes| bytes.is_multiple_of(VECTOR_BYTES as usize))
}

/// The elements from the first that a strided access touches to the last.
fn elements(access: &Access, domain: &Domain) -> usize {
    let batch = domain.batch.iter().enumerate().map(|(position, &extent)| (Source::Batch(position), extent));
    let dimensions = batch.chain(SOURCES.into_iter().zip([domain.rows, domain.columns]));
    dimensions.map(|(source, extent)| access.stride(source) * (extent - 1)).sum::<usize>() + 1
}
