//! How the operands of a product lie in global memory.

use crate::loops::segments::Segments;
use crate::program::{Access, Program, Source, VECTOR_BYTES};

/// The bytes of the narrowest asynchronous copy. Lines that are aligned to less pass through registers.
pub const WORD_BYTES: usize = 4;

/// The operands of each segment of K.
#[derive(Clone, Debug)]
pub struct Operands {
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub struct Segment {
    /// The left side, then the right.
    pub sides: [Side; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct Side {
    /// Whether K runs along the contiguous lines.
    pub k_major: bool,
    /// The source that counts those lines, unless there is only one.
    pub across: Option<Source>,
    /// The bytes, up to a vector, to which every line is aligned.
    pub alignment: usize,
}

impl Operands {
    /// The operands, or one that has no contiguous lines aligned to `least` bytes and must first be copied.
    pub fn new<'a>(program: &Program, segments: &Segments<'a>, least: usize) -> Result<Self, &'a Access> {
        let segments = segments.iter().zip(program.products()).map(|(segment, product)| {
            let (domain, gathered, depth) =
                (&program.domain, product.gathered.as_ref(), (Source::Depth, segment.depth));
            // Rows that are gathered, or that start where a group does, must each be a line.
            let rows = (Source::Row, gathered.map_or(domain.rows, |rows| rows.extent));
            let only_k_major = [gathered.is_some() || program.groups.is_some(), false];
            let [left, right] =
                [(0, rows), (1, (Source::Column, domain.columns))].map(|(side, positions)| {
                    match product.formulas[side] {
                        Some(_) => Ok(Side { k_major: true, across: None, alignment: VECTOR_BYTES }),
                        None => Side::new(&segment.operands[side], positions, depth, only_k_major[side], least),
                    }
                });
            Ok(Segment { sides: [left?, right?] })
        });
        Ok(Self { segments: segments.collect::<Result<_, _>>()? })
    }

    /// The least alignment on each side.
    pub fn alignments(&self) -> [usize; 2] {
        [0, 1].map(|side| {
            self.segments.iter().map(|segment| segment.sides[side].alignment).fold(VECTOR_BYTES, usize::min)
        })
    }
}

/// A dimension, and its extent.
type Dimension = (Source, usize);

impl Side {
    /// How tensors that are multiplied at once lie, or one whose lines are not contiguous and aligned to `least` bytes.
    pub fn new<'a>(
        parts: &[&'a Access],
        positions: Dimension,
        depth: Dimension,
        only_k_major: bool,
        least: usize,
    ) -> Result<Self, &'a Access> {
        let with_major = |k_major: bool| {
            let (along, across) = if k_major { (depth, positions) } else { (positions, depth) };
            let mut side = Self { k_major, across: (across.1 > 1).then_some(across.0), alignment: VECTOR_BYTES };
            for &access in parts {
                let aligned = access.aligned_bytes_every(side.line_stride(access), VECTOR_BYTES);
                if aligned < least || along.1 > 1 && access.stride(along.0) != 1 {
                    return Err(access);
                }
                side.alignment = side.alignment.min(aligned);
            }
            Ok(side)
        };
        with_major(true).or_else(|not_k_major| with_major(false).ok().filter(|_| !only_k_major).ok_or(not_k_major))
    }

    /// The elements from one line of a part to the next.
    pub fn line_stride(&self, part: &Access) -> usize {
        self.across.map_or(0, |across| part.stride(across))
    }

    /// Whether a part's lines of this length end within a copy.
    pub fn is_ragged(&self, part: &Access, length: usize) -> bool {
        // The rows of a sparse tensor are padded to whole vectors.
        !part.is_sparse() && !(length * part.element.bytes()).is_multiple_of(self.alignment.max(WORD_BYTES))
    }
}
