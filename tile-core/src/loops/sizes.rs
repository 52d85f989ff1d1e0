//! The sizes of a program, as cost models see them.

use smallvec::SmallVec;

use crate::program::{Access, Product, Program, Source, Workspace};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    /// The batch entries.
    pub entries: usize,
    pub rows: usize,
    pub columns: usize,
    /// The K of each segment; the mean, if batch entries have ranges of it.
    pub depths: SmallVec<[usize; 2]>,
    /// The groups of rows, or 0.
    pub groups: usize,
    /// The first product's left operand, and its right. Both are empty where there is no product.
    pub operands: [Operand; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The batch entries that differ.
    pub entries: usize,
    pub element_bytes: usize,
    /// The bytes from one row or column to the next, and from one element of K to the next.
    pub line_bytes: usize,
    pub depth_bytes: usize,
}

/// A line of the caches.
const LINE_BYTES: usize = 128;

/// The least number from `size` up that has at most this many significant bits.
pub fn rounded(size: usize, bits: u32) -> usize {
    size.next_multiple_of(1 << (size.max(1).ilog2() + 1).saturating_sub(bits))
}

/// The greatest of a range of columns that have so many significant `bits`. Widths that models use mostly end a range.
pub fn typical_columns(columns: usize, bits: u32) -> usize {
    if columns <= 64 { columns.next_power_of_two() } else { rounded(columns.next_multiple_of(64), bits) }
}

impl Sizes {
    pub fn of(program: &Program) -> Self {
        let domain = &program.domain;
        let entries = |differ: &dyn Fn(usize) -> bool| {
            let extents = domain.batch.iter().enumerate().filter(|&(dimension, _)| differ(dimension));
            extents.fold(1_usize, |entries, (_, &extent)| entries.saturating_mul(extent))
        };
        let operand = |access: &Access, lines| {
            let element_bytes = access.element.bytes();
            Operand {
                entries: entries(&|dimension| access.depends_on(Source::Batch(dimension))),
                element_bytes,
                line_bytes: access.stride(lines) * element_bytes,
                depth_bytes: access.stride(Source::Depth) * element_bytes,
            }
        };
        let products = program.accumulators.first().map_or(&[][..], |sum| &sum.products);
        let depth =
            |product: &Product| product.depth.div_ceil(product.range.as_ref().map_or(1, |_| entries(&|_| true)));
        Self {
            entries: entries(&|_| true),
            rows: domain.rows,
            columns: domain.columns,
            depths: products.iter().map(depth).collect(),
            groups: program.groups.as_ref().map_or(0, |groups| groups.count),
            operands: products
                .first()
                .map(|product| [operand(&product.left, Source::Row), operand(&product.right, Source::Column)])
                .unwrap_or_default(),
        }
    }

    /// Sizes that stand for all that are near these, with any number of rows, and with so many `bits` of the columns.
    pub fn typical(&self, bits: u32) -> Self {
        // Skewed tiles cover a few more columns than there are, which must not cost every size in a range a tile.
        const SKEW: usize = 16;
        let most = typical_columns(self.columns, bits);
        let stride = |bytes: usize| match bytes {
            0..LINE_BYTES => bytes,
            // A long stride matters only by whether it is whole lines, sectors or vectors.
            _ => {
                8 * LINE_BYTES
                    + [128, 32, 16, 8, 4, 2, 1].into_iter().find(|&unit| bytes.is_multiple_of(unit)).unwrap_or(1)
            }
        };
        let mut operands = self.operands.map(|operand| Operand {
            entries: rounded(operand.entries, 2),
            line_bytes: stride(operand.line_bytes),
            depth_bytes: stride(operand.depth_bytes),
            ..operand
        });
        // The stride along K of an M-major operand follows its rows.
        if operands[0].line_bytes < operands[0].depth_bytes {
            operands[0].depth_bytes = stride(LINE_BYTES);
        }
        Self {
            entries: rounded(self.entries, 2),
            rows: 0,
            columns: if most > 64 && self.columns + SKEW <= most { most - SKEW } else { most },
            depths: self.depths.iter().map(|&depth| rounded(depth.max(16), if depth <= 256 { 1 } else { 2 })).collect(),
            groups: rounded(self.groups, 2),
            operands,
        }
    }

    /// These sizes once the left operand, or the right, has been copied to dense, aligned lines along K.
    pub fn after_copies(&self, copied: [bool; 2]) -> Self {
        let mut sizes = self.clone();
        for (operand, _) in sizes.operands.iter_mut().zip(copied).filter(|&(_, copied)| copied) {
            let line_bytes = Workspace::padded(self.depths[0], operand.element_bytes) * operand.element_bytes;
            (operand.line_bytes, operand.depth_bytes) = (line_bytes, operand.element_bytes);
        }
        sizes
    }

    /// The K of all segments.
    pub fn depth(&self) -> usize {
        self.depths.iter().fold(0, |sum, &depth| sum.saturating_add(depth))
    }

    pub fn points(&self) -> f64 {
        self.entries as f64 * self.rows as f64 * self.columns as f64
    }

    /// The bytes of all the left operands, and of all the right ones.
    pub fn operand_bytes(&self) -> [f64; 2] {
        let bytes = |operand: Operand, lines: usize| {
            operand.entries as f64 * lines as f64 * self.depth() as f64 * operand.element_bytes as f64
        };
        [bytes(self.operands[0], self.rows), bytes(self.operands[1], self.columns)]
    }
}

impl Operand {
    /// The bytes from one contiguous line to the next.
    pub fn pitch(&self) -> usize {
        self.line_bytes.max(self.depth_bytes)
    }
}
