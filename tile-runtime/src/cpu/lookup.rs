//! Lookups: binary searches, and sums of runs of rows.

use tile_core::element::Element;
use tile_core::program::{Access, Lookup, Source, ValueId};

use super::address::Strip;
use super::reduce::add;

impl Strip<'_> {
    /// # Safety
    /// The value is an `i64` that has been computed, and the point is in the strip.
    unsafe fn integer(&self, id: ValueId, row: usize, column: usize) -> i64 {
        // SAFETY: the caller's.
        unsafe { *self.result(self.script.computing[id.0]).at::<i64>(row, column) }
    }

    /// The address of each place of a run, at a point of the strip.
    fn places<T>(&self, access: &Access, row: usize, column: usize) -> impl Fn(usize) -> *const T + use<T> {
        let (first, stride) =
            (self.address(access, row, column).cast::<T>().cast_const(), access.stride(Source::Depth));
        move |place| first.wrapping_add(place * stride)
    }

    /// # Safety
    /// The lookup's operands are computed, and its accesses are valid between its bounds.
    pub unsafe fn count_below(&self, lookup: &Lookup, limit: ValueId, counts: &mut [i64]) {
        let columns = self.size()[1];
        for (point, count) in counts.iter_mut().enumerate() {
            let (row, column) = (point / columns, point % columns);
            let at = self.places::<i64>(&lookup.elements, row, column);
            // SAFETY: the caller's.
            unsafe {
                let [start, mut end, limit] =
                    [lookup.bounds[0], lookup.bounds[1], limit].map(|id| self.integer(id, row, column));
                let mut low = start;
                while low < end {
                    let middle = low.midpoint(end);
                    if *at(middle as usize) < limit { low = middle + 1 } else { end = middle }
                }
                *count = low - start;
            }
        }
    }

    /// # Safety
    /// As for [`count_below`](Self::count_below), and the elements are of type `T`.
    pub unsafe fn sum_runs<T: Element>(&self, lookup: &Lookup, order: Option<&Access>, sums: &mut [T::Compute]) {
        let stride = lookup.elements.stride(Source::Column);
        sums.fill(Default::default());
        for (row, sums) in sums.chunks_mut(self.size()[1]).enumerate() {
            let (line, order) =
                (self.places::<T>(&lookup.elements, row, 0), order.map(|order| self.places::<i64>(order, row, 0)));
            // SAFETY: the caller's.
            unsafe {
                let [start, end] = lookup.bounds.map(|id| self.integer(id, row, 0) as usize);
                for place in start..end {
                    let first = line(order.as_ref().map_or(place, |order| *order(place) as u32 as usize));
                    for (column, sum) in sums.iter_mut().enumerate() {
                        *sum = add(*sum, (*first.add(column * stride)).cast());
                    }
                }
            }
        }
    }
}
