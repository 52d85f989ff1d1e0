//! The byte distances that an iterator adds to its pointer.

use super::ThreadMap;

/// The distances between a thread's accesses in one tensor, in bytes. Increments are often negative.
///
/// An *increment* leads from the last access of one iteration of a level to the first of the next. The *advances*
/// lead from one step to the next: that of each level that wraps is added to those below it.
#[doc(alias = "PredicatedTileIteratorParams")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Params {
    /// From one row of the tensor to the next.
    pub stride: i64,
    /// To the next iteration over rows.
    pub increment_row: i64,
    /// To the next iteration over groups.
    pub increment_group: i64,
    /// To the next iteration over clusters.
    pub increment_cluster: i64,
    /// Added at every step.
    pub advance_row: i64,
    /// Added when the count of rows wraps.
    pub advance_group: i64,
    /// Added when the count of groups wraps.
    pub advance_cluster: i64,
    /// Added when the count of clusters wraps.
    pub advance_tile: i64,
}

impl Params {
    /// The distances for a tensor whose rows are `stride_bytes` apart. With a stride of 1 they count rows.
    ///
    /// A distance beyond 64 bits wraps; it leads outside any tensor, so no access follows it.
    pub const fn new(map: &ThreadMap, stride_bytes: i64) -> Self {
        const fn product(mut product: i64, mut factors: &[u32]) -> i64 {
            while let [factor, others @ ..] = factors {
                (product, factors) = (product.wrapping_mul(*factor as i64), others);
            }
            product
        }
        let (ThreadMap { shape, iterations, delta, count }, stride) = (map, stride_bytes);
        let rows_walked = product(stride, &[delta.row, iterations.row.saturating_sub(1)]);
        let groups_walked = product(stride, &[delta.group, iterations.group.saturating_sub(1)]);
        Self {
            stride,
            increment_row: product(stride, &[delta.row]),
            increment_group: product(stride, &[delta.group]).wrapping_sub(rows_walked),
            increment_cluster: product(stride, &[delta.cluster]).wrapping_sub(groups_walked).wrapping_sub(rows_walked),
            advance_row: product(stride, &[shape.row]),
            advance_group: product(stride, &[shape.group.saturating_sub(1), shape.row, count.row]),
            advance_cluster: product(stride, &[count.group, shape.group, count.row, shape.row]),
            advance_tile: product(stride, &[shape.group, shape.row, shape.cluster, shape.tile]),
        }
    }
}
