//! Passes a tensor through shared memory, where the threads could not reach it in whole, aligned lines.

use super::shape::Shape;
use super::traffic::{COLUMNS, SOURCES, Stream};
use crate::emit::{KernelBuilder, emit};
use crate::epilogue::{Coverage, Direction, Phases, Request, Transfer, address};
use crate::program::Source;

const BANKS: usize = 32;
const BANK_BYTES: usize = 4;

/// The place of one tensor's tile in shared memory; see `device/staging/lines.h`.
#[derive(Debug)]
pub(super) struct Staging {
    /// The axis along which the tensor's lines run.
    along: usize,
    /// The lines of the block's tile, and their length.
    tile: [u32; 2],
    /// The elements from one line to the next.
    pitch: usize,
    /// The tile's lines follow each other in the tensor, and move as one.
    flat: bool,
    pub bytes: u32,
}

impl Staging {
    /// The staging for a request, unless its tensor is other than strided lines.
    pub fn new(phases: &Phases, shape: &Shape, request: &Request) -> Option<Self> {
        let (access, domain) = (request.access, &phases.program.domain);
        let along = Stream::of(access, false).axis;
        let is_dimension = |source| SOURCES.contains(&source) || matches!(source, Source::Batch(_));
        let plain = access.is_strided() && access.terms.iter().all(|term| is_dimension(term.coordinate.source));
        if !plain || access.stride(SOURCES[along]) != 1 || !request.per_row && domain.rows > 1 {
            return None;
        }
        let tile = [1 - along, along].map(|axis| shape.axes[axis].block_extent());
        let (stride, extent) = (access.stride(SOURCES[1 - along]), [domain.rows, domain.columns][along]);
        let (element_bytes, length) = (access.element.bytes(), tile[1] as usize);
        let (flat, width) = (stride == extent && extent <= length, 16 / element_bytes);
        let shortest = length + stride.wrapping_sub(length) % width;
        let pitches = (shortest..).step_by(width).take(BANKS * BANK_BYTES / 16);
        let pitch =
            if flat { stride } else { pitches.min_by_key(|&pitch| conflicts(shape, along, pitch, element_bytes))? };
        // Sized for the longest pitch, which keeps the stride out of the source.
        let line_bytes = length * element_bytes + if flat || tile[0] == 1 { 0 } else { BANKS * BANK_BYTES };
        let bytes = (tile[0] as usize * line_bytes).next_multiple_of(16) as u32 + 16;
        Some(Self { along, tile, pitch, flat, bytes })
    }

    /// The code that moves the tensor through the shared memory at `offset`.
    pub fn transfer(
        &self,
        phases: &Phases,
        shape: &Shape,
        request: &Request,
        offset: u32,
        builder: &mut KernelBuilder,
    ) -> Transfer {
        let (&Request { access, fragment, direction, .. }, [lines, length]) = (request, self.tile);
        let (mut transfer, staged, element) = (Transfer::default(), format!("{fragment}_lines"), access.element);
        builder.include("staging/lines.h");

        let name = builder.buffer_name(access.buffer);
        let stride = builder.pass_size(&format!("{name}_line_stride"), access.stride(SOURCES[1 - self.along]));
        let pitch = format!("int({})", builder.pass_words(&format!("{name}_pitch"), "u32", &[self.pitch as u32]));
        // A cluster's blocks each stage their own columns.
        let own = shape.axes[COLUMNS].block_extent();
        let skipped = if shape.axes[COLUMNS].blocks > 1 { format!("block.rank * {own}") } else { "0".into() };
        let origins = ["block.row()".to_string(), format!("(block.column() + {skipped})")];
        let left = [format!("distance({}, args.rows)", origins[0]), format!("distance({}, args.columns)", origins[1])];
        let (starts, offsets) =
            (["thread_row".to_string(), format!("thread_column % {own}")], ["Rows::offset(i)", "Columns::offset(j)"]);
        let (across, along, threads) = (1 - self.along, self.along, shape.threads());
        let first = format!(
            "{} + {} * {stride} + {}",
            address::batch_pointer(access, builder),
            origins[across],
            origins[along]
        );
        let (sizes, extents) = if self.flat {
            (format!("1, {}", lines * length), format!("1, smaller({}, {lines}) * {pitch}", left[across]))
        } else {
            (format!("{lines}, {length}"), format!("{}, {}", left[across], left[along]))
        };
        let code = &mut transfer.before_product;
        emit!(
            code,
            "StagedLines<{element}, {sizes}, {threads}> {staged}({first}, {stride}, {extents}, shared_memory() + {offset}, {pitch});"
        );
        if phases.coverage == Coverage::Walk {
            emit!(code, "block.sync();");
        }
        emit!(
            code,
            "{element}* const {fragment}_first = {staged}.shared + ({} * {pitch} + {});",
            starts[across],
            starts[along]
        );

        let (step, place) =
            (shape.step(), format!("({fragment}_first + {} * {pitch})[{}]", offsets[across], offsets[along]));
        let code = &mut transfer.step;
        code.unrolled("di", if request.per_row { step[0] } else { 1 }, 1);
        code.unrolled("dj", step[1], 1);
        emit!(code, "const int i = {}di, j = j0 + dj;", if request.per_row { "i0 + " } else { "" });
        match direction {
            Direction::Load => {
                emit!(transfer.before_product, "{staged}.fetch();");
                emit!(transfer.after_product, "{staged}.share();\nblock.sync();");
                emit!(code, "{fragment}[di][dj] = {place};");
                code.close(2);
            }
            Direction::Store => {
                let guard = if self.flat {
                    format!("if ({} + {} < {pitch}) ", starts[along], offsets[along])
                } else {
                    String::new()
                };
                emit!(code, "{guard}{place} = convert<{element}>({fragment}[di][dj]);");
                code.close(2);
                let last = [phases.layout.rows.registers() - step[0], phases.layout.columns.registers() - step[1]];
                emit!(code, "if (i0 == {} && j0 == {}) {{\nblock.sync();\n{staged}.store();\n}}", last[0], last[1]);
            }
        }
        transfer
    }
}

/// The turns that one bank takes when the lanes of a warp each touch an element of a tile with this pitch.
fn conflicts(shape: &Shape, along: usize, pitch: usize, element_bytes: usize) -> usize {
    let mut words: Vec<usize> = (0..BANKS as u32)
        .map(|lane| shape.lane_position(lane))
        .map(|position| (position[1 - along] as usize * pitch + position[along] as usize) * element_bytes / BANK_BYTES)
        .collect();
    words.sort_unstable();
    words.dedup();
    (0..BANKS).map(|bank| words.iter().filter(|&word| word % BANKS == bank).count()).max().unwrap_or(0)
}
