//! How the operands of a product lie in global memory.

use crate::plan::products::Arrangement;
use crate::program::{Access, Program, RowIndex, Source};

/// The bytes that one load moves.
pub const CHUNK_BYTES: usize = 16;

/// The operands of each segment of K.
#[derive(Debug)]
pub struct Operands<'a> {
    pub segments: Vec<Segment<'a>>,
}

#[derive(Debug)]
pub struct Segment<'a> {
    /// The left side, then the right.
    pub sides: [Side<'a>; 2],
    pub depth: usize,
    /// The rows of the left side that are used.
    pub gathered: Option<&'a RowIndex>,
}

#[derive(Debug)]
pub struct Side<'a> {
    /// Whether K runs along the contiguous lines.
    pub k_major: bool,
    /// Whether a line ends within a chunk.
    pub ragged: bool,
    /// Each part, with the bytes from one of its lines to the next.
    pub parts: Vec<(&'a Access, usize)>,
}

impl<'a> Operands<'a> {
    /// The operands, or one that must first be copied to an aligned, K-major temporary.
    pub fn new(program: &'a Program, arrangement: &Arrangement<'a>) -> Result<Self, &'a Access> {
        let segments = arrangement.segments.iter().zip(program.products()).map(|(segment, product)| {
            let (domain, gathered, depth) =
                (&program.domain, product.gathered.as_ref(), (Source::Depth, segment.depth));
            // Rows that are gathered, or that start where a group does, must each be a line.
            let rows = (Source::Row, gathered.map_or(domain.rows, |rows| rows.extent));
            let left = Side::new(&segment.operands[0], rows, depth, gathered.is_some() || program.groups.is_some())?;
            let right = Side::new(&segment.operands[1], (Source::Column, domain.columns), depth, false)?;
            Ok(Segment { sides: [left, right], depth: segment.depth, gathered })
        });
        Ok(Self { segments: segments.collect::<Result<_, _>>()? })
    }
}

/// A dimension, and its extent.
type Dimension = (Source, usize);

impl<'a> Side<'a> {
    fn new(
        parts: &[&'a Access],
        positions: Dimension,
        depth: Dimension,
        only_k_major: bool,
    ) -> Result<Self, &'a Access> {
        let with_major = |k_major: bool| {
            let (along, across) = if k_major { (depth, positions) } else { (positions, depth) };
            // The rows of a sparse tensor are padded to whole chunks.
            let ragged = !parts[0].is_sparse() && !(along.1 * parts[0].element.bytes()).is_multiple_of(CHUNK_BYTES);
            let strided = parts
                .iter()
                .map(|&access| line_stride(access, along, across).map(|stride| (access, stride)).ok_or(access));
            Ok(Self { k_major, ragged, parts: strided.collect::<Result<_, _>>()? })
        };
        with_major(true)
            .or_else(|not_k_major: &Access| with_major(false).ok().filter(|_| !only_k_major).ok_or(not_k_major))
    }
}

/// The bytes between lines, if they are contiguous and each starts a chunk.
fn line_stride(access: &Access, along: Dimension, across: Dimension) -> Option<usize> {
    let size = access.element.bytes();
    let stride = if across.1 == 1 { 0 } else { access.stride(across.0) * size };
    let batch = access.terms.iter().filter(|term| matches!(term.coordinate.source, Source::Batch(_) | Source::Group));
    let aligned = batch
        .map(|term| term.stride * size)
        .chain([stride, access.alignment])
        .all(|bytes| bytes.is_multiple_of(CHUNK_BYTES));
    (aligned && (along.1 == 1 || access.stride(along.0) == 1)).then_some(stride)
}
