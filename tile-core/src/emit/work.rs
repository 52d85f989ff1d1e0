//! How one launch's work is divided among blocks: all that a schedule leaves to run-time arguments.

use smallvec::SmallVec;

use crate::PlanError;
use crate::program::Domain;

/// A domain as work items. One is a run of tiles along the rows for each block of a cluster, over one part of K.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Whether the reductions keep a running state from tile to tile, and the tiles of one run.
    pub walks: bool,
    pub walk: usize,
    /// Whether each item goes on down the rows, taking every `grid[0]`th tile.
    pub descends: bool,
    /// Whether some tile reaches past the last column.
    pub pads_columns: bool,
    /// The parts of K, and the stages of each.
    pub splits: usize,
    pub stages: usize,
    /// The runs along rows and along columns, each of which gives its own part of a reduction.
    pub parts: [usize; 2],
    /// The items along rows and along columns, and in the whole launch.
    pub grid: [usize; 2],
    pub items: usize,
    /// The raster order. Items are taken in bands this many wide, across the rows (0) or the columns (1), so that those
    /// which run together share operands in L2.
    pub banded_axis: usize,
    pub band: usize,
    /// The clusters that are launched, which take the items in turn.
    pub clusters: usize,
    /// If inputs are prefetched into L2, by how many bytes that leads the blocks, and how many come before they start.
    pub prefetch: Option<[usize; 2]>,
    /// The predicted time, with the launches that copy operands or finish sums, where a cost model chose this.
    pub nanoseconds: Option<f64>,
}

impl Work {
    /// Whether a row takes several walks, whose results a later launch folds.
    pub fn leaves_parts(&self) -> bool {
        self.walks && self.parts[1] > 1
    }

    /// The predicted nanoseconds, which are endless if there is no prediction.
    pub fn time(&self) -> f64 {
        self.nanoseconds.unwrap_or(f64::INFINITY)
    }

    /// The most items that one cluster takes.
    pub fn waves(&self) -> usize {
        self.items.div_ceil(self.clusters)
    }

    /// The batch extents of the items. If K is split, its part is the last.
    fn batch(&self, domain: &Domain) -> impl Iterator<Item = usize> {
        domain.batch.iter().copied().chain((self.splits > 1).then_some(self.splits))
    }

    /// The blocks of the launch, unless the device could not count them or the items.
    pub(super) fn blocks(&self, domain: &Domain, cluster: u32, most: u32) -> Result<u32, PlanError> {
        let too_large = |name: &str| PlanError::TooLarge {
            name: name.into(),
            shape: self.batch(domain).chain(self.grid).collect(),
        };
        i32::try_from(self.items).map_err(|_| too_large("the grid of tiles"))?;
        let blocks = (self.clusters as u32).checked_mul(cluster);
        blocks.filter(|&blocks| blocks <= most).ok_or_else(|| too_large("the grid of blocks"))
    }

    /// The words of a `Tiling` of `device/tiling.h`.
    pub fn tiling(&self, domain: &Domain) -> SmallVec<[u32; 32]> {
        let (across, along) = (self.grid[self.banded_axis], self.grid[1 - self.banded_axis]);
        let band = self.band.clamp(1, across);
        let last_band = (across - 1) % band + 1;
        let counts = [self.items, self.banded_axis, along, (across - 1) / band].map(|count| count as u32);
        let divisors = [band * along, band, last_band, across * along].into_iter().chain(self.batch(domain).skip(1));
        counts.into_iter().chain(divisors.flat_map(divisor)).collect()
    }
}

/// The words of a device `Divisor`, which divides any 31-bit number by `value` with a multiplication and a shift.
pub fn divisor(value: usize) -> [u32; 3] {
    let shift = value.next_power_of_two().ilog2();
    [value as u32, (1_u64 << (31 + shift)).div_ceil(value as u64) as u32, shift]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_divisor_divides_every_31_bit_number() {
        let top = i32::MAX as u64;
        for value in (1..300).chain([65_535, 65_537, (1 << 30) + 1, top]) {
            let [_, multiplier, shift] = super::divisor(value as usize);
            for number in [0, value - 1, value, top / value * value - 1, top / value * value, top] {
                assert_eq!((2 * number * u64::from(multiplier)) >> 32 >> shift, number / value, "{number} / {value}");
            }
        }
    }
}
