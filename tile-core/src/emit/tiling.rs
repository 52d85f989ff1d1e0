//! The host's half of `device/tiling.h`: the order in which blocks take tiles.

use super::KernelBuilder;
use crate::PlanError;

/// A division of a domain into work items, numbered so that those that run together share operands in L2.
#[derive(Clone, Debug)]
pub struct Tiling<'a> {
    /// The batch extents.
    pub batch: &'a [usize],
    /// The items of one batch entry, along rows and along columns.
    pub grid: [usize; 2],
    /// The axis that is cut into bands, each of which is finished before the next starts: 0 for rows, 1 for columns.
    pub banded_axis: usize,
    /// The items across one band.
    pub band: usize,
}

impl Tiling<'_> {
    /// The number of items, which the device counts in 31 bits.
    pub fn items(&self) -> Result<u32, PlanError> {
        let shape = || self.batch.iter().chain(&self.grid).copied();
        let items = shape().try_fold(1_usize, usize::checked_mul).and_then(|items| i32::try_from(items).ok());
        let too_large = || PlanError::TooLarge { name: "the grid of tiles".into(), shape: shape().collect() };
        items.map(i32::unsigned_abs).ok_or_else(too_large)
    }

    /// Passes this as `args.tiling`.
    pub fn pass(&self, builder: &mut KernelBuilder) -> Result<(), PlanError> {
        let (across, along) = (self.grid[self.banded_axis], self.grid[1 - self.banded_axis]);
        let band = self.band.clamp(1, across);
        let last_band = (across - 1) % band + 1;
        let mut words = vec![self.items()?, self.banded_axis as u32, along as u32, ((across - 1) / band) as u32];
        let inner_batch = self.batch.iter().skip(1).copied();
        words.extend([band * along, band, last_band, across * along].into_iter().chain(inner_batch).flat_map(divisor));
        builder.include("tiling.h");
        builder.pass_words("tiling", &format!("Tiling<{}>", self.batch.len()), &words);
        Ok(())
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
