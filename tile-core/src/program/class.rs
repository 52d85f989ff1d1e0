//! Erases a program's sizes, so that whatever is made from the rest serves every call of the same class.
//!
//! A class is itself a program, in which each size is a stand-in. It keeps what source may depend on:
//!
//! | Of | A stand-in keeps |
//! |---|---|
//! | Any size | Whether it is 0 or 1 |
//! | A stride, or an extent that is not a batch's | From [`LARGE`] up, which powers of two it lies between |
//! | A stride | Its alignment up to a vector, or in an output a sector; its order among the strides of its buffer |
//! | The rows, the columns or a K | Whether it is whole vectors of the tensors that are contiguous along it |
//! | A K | Which others it equals |
//! | An extent that is a value | Only its position among those of its launch |

use smallvec::SmallVec;

use super::{Access, Buffer, Domain, Program, SECTOR_BYTES, Source, VECTOR_BYTES};

/// No instruction or index type has a limit below this.
const LARGE: usize = 1 << 24;
/// Where the stand-ins for smaller extents start, and those for strides, which must be the longer.
const EXTENTS: usize = 1 << 8;
const STRIDES: usize = 1 << 20;

/// The stand-in for the `rank`th least of some sizes, which is an odd multiple of `unit`.
fn stand_in(size: usize, base: usize, rank: usize, unit: usize) -> usize {
    match size {
        0 | 1 => size,
        LARGE.. if size.is_power_of_two() => size,
        _ => (if size >= LARGE { 1 << size.ilog2() } else { base }) + 2 * SECTOR_BYTES * rank + unit,
    }
}

/// The stand-in for an extent, along which `accesses` may move vectors.
fn extent<'a>(size: usize, rank: usize, source: Source, accesses: impl Iterator<Item = &'a Access>) -> usize {
    let widest = accesses.filter_map(|access| access.vector_width(source)).max().unwrap_or(1) as usize;
    stand_in(size, EXTENTS, rank, if size.is_multiple_of(widest) { widest } else { 1 })
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> SmallVec<[T; 32]> {
    let mut items: SmallVec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl Program {
    /// This program's class.
    pub(crate) fn class(&self) -> Self {
        self.class_after(0)
    }

    /// A class that serves any number of rows and of columns, one included, and so assumes no whole vectors.
    pub(crate) fn ragged_class(&self) -> Self {
        let domain = Domain { rows: self.domain.rows | 3, columns: self.domain.columns | 3, ..self.domain.clone() };
        Self { domain, ..self.clone() }.class()
    }

    /// The classes of the programs of one launch.
    pub(crate) fn classes(programs: &[Self]) -> Vec<Self> {
        let earlier = |end: usize| programs[..end].iter().map(|program| program.extents().count()).sum();
        programs.iter().enumerate().map(|(position, program)| program.class_after(earlier(position))).collect()
    }

    fn class_after(&self, earlier_extents: usize) -> Self {
        let mut class = self.clone();
        let rows = if self.has_ordinary_row() { 2 } else { self.domain.rows };
        let matrices = self.accesses().filter(|access| access.has_lines());
        class.domain.rows = extent(rows, 0, Source::Row, matrices);
        class.domain.columns = extent(self.domain.columns, 0, Source::Column, self.accesses());
        let counts = class.domain.batch.iter_mut().chain(class.groups.iter_mut().map(|groups| &mut groups.count));
        counts.for_each(|count| *count = 2.min(*count));

        let depths = sorted(self.products().map(|product| product.depth));
        for product in class.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            let rank = depths.partition_point(|&depth| depth < product.depth);
            product.depth = extent(product.depth, rank, Source::Depth, self.operands());
            product.gathered.iter_mut().for_each(|rows| rows.extent = stand_in(rows.extent, EXTENTS, 0, 1));
        }
        class.extents_mut().zip(earlier_extents..).for_each(|(extent, position)| *extent = position);

        let strides =
            sorted(self.accesses().flat_map(|access| access.terms.iter().map(|term| (access.buffer, term.stride))));
        let rank = |buffer: Buffer, stride| {
            strides.partition_point(|&key| key < (buffer, stride)) - strides.partition_point(|&key| key < (buffer, 2))
        };
        class.for_each_access(|access| {
            let is_output = self.stores.iter().any(|store| store.access.buffer == access.buffer);
            let widest = if is_output { SECTOR_BYTES } else { VECTOR_BYTES } / access.element.bytes();
            for term in access.terms.iter_mut().filter(|term| term.stride > 1) {
                let unit = 1 << (term.stride | widest).trailing_zeros();
                term.stride = stand_in(term.stride, STRIDES, rank(access.buffer, term.stride), unit);
            }
            access.alignment = access.alignment.min(VECTOR_BYTES);
            access.metadata = access.metadata.map(|_| 0);
        });
        class
    }

    /// Whether a product has one row, and could as well have more.
    fn has_ordinary_row(&self) -> bool {
        let could_go_on = |access: &Access| match access.stride(Source::Row) * access.element.bytes() {
            _ if !access.has_lines() || !access.depends_on(Source::Row) => true,
            bytes => bytes > 0 && bytes.is_multiple_of(VECTOR_BYTES),
        };
        self.domain.rows == 1
            && self.products().any(|product| product.left.depends_on(Source::Row))
            && self.accesses().all(could_go_on)
    }
}

impl Access {
    /// Whether it has more than one element for a row.
    fn has_lines(&self) -> bool {
        self.depends_on(Source::Column) || self.depends_on(Source::Depth)
    }
}
