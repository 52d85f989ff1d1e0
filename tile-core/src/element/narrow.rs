//! The 16- and 8-bit float formats, converted to and from `f32` without branches so that loops vectorise.
//!
//! `device/element.h` does the same for formats that the hardware cannot convert.

use super::ElementType;

/// The encoding of a 16- or 8-bit float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NarrowFormat {
    /// The stored bits of the significand.
    pub mantissa_bits: u32,
    /// What is added to the exponent.
    pub bias: u32,
    /// The sign bit.
    pub sign: u32,
    /// The code of the largest finite value.
    pub max: u32,
    /// Whether the code after `max` is infinity.
    pub has_infinity: bool,
    /// The NaN that conversions give. It is `sign` in formats that have no negative zero.
    pub nan: u32,
}

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: u32 = 127;
const F32_INFINITY: u32 = 0x7f80_0000;

/// `2^(biased - 127)`.
const fn power_of_two(biased: u32) -> f32 {
    f32::from_bits(biased << F32_MANTISSA_BITS)
}

impl ElementType {
    /// The encoding of a 16- or 8-bit float.
    pub const fn narrow_format(self) -> Option<NarrowFormat> {
        let (mantissa_bits, bias, sign, max, has_infinity, nan) = match self {
            Self::F16 => (10, 15, 0x8000, 0x7bff, true, 0x7fff),
            Self::Bf16 => (7, 127, 0x8000, 0x7f7f, true, 0x7fff),
            Self::F8E4M3 => (3, 7, 0x80, 0x7e, false, 0x7f),
            Self::F8E5M2 => (2, 15, 0x80, 0x7b, true, 0x7f),
            Self::F8E4M3Fnuz => (3, 8, 0x80, 0x7f, false, 0x80),
            Self::F8E5M2Fnuz => (2, 16, 0x80, 0x7f, false, 0x80),
            _ => return None,
        };
        Some(NarrowFormat { mantissa_bits, bias, sign, max, has_infinity, nan })
    }
}

impl NarrowFormat {
    /// The value of a code, exactly.
    #[inline(always)]
    pub const fn decode(self, code: u32) -> f32 {
        if self.bias == F32_BIAS {
            return f32::from_bits(code << self.dropped_bits());
        }
        let magnitude = code & (self.sign - 1);
        let value = if magnitude > self.max || code == self.nan {
            if self.has_infinity && magnitude == self.max + 1 { f32::INFINITY } else { f32::NAN }
        } else if magnitude >> self.mantissa_bits == 0 {
            magnitude as i32 as f32 * power_of_two(F32_BIAS + 1 - self.bias - self.mantissa_bits)
        } else {
            f32::from_bits((magnitude << self.dropped_bits()) + self.rebias())
        };
        if code & self.sign == 0 { value } else { -value }
    }

    /// The nearest code, or the even one of two. An 8-bit format saturates, infinities included.
    #[inline(always)]
    pub const fn round(self, value: f32) -> u32 {
        let (bits, dropped) = (value.abs().to_bits(), self.dropped_bits());
        let magnitude = if self.is_subnormal(bits) {
            // The last place of this sum is the format's smallest step, so the addition does the rounding.
            let aligner = power_of_two(F32_BIAS + 1 - self.bias + dropped);
            (value.abs() + aligner).to_bits() - aligner.to_bits()
        } else {
            (bits - self.rebias() + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped
        };
        self.signed(value, magnitude, self.overflow())
    }

    /// The nearest code that is no further from zero.
    #[inline(always)]
    pub const fn truncate(self, value: f32) -> u32 {
        let bits = value.abs().to_bits();
        let magnitude = if self.is_subnormal(bits) {
            (value.abs() * power_of_two(F32_BIAS - 1 + self.bias + self.mantissa_bits)) as u32
        } else {
            (bits - self.rebias()) >> self.dropped_bits()
        };
        self.signed(value, magnitude, if bits == F32_INFINITY { self.overflow() } else { self.max })
    }

    #[inline(always)]
    const fn signed(self, value: f32, magnitude: u32, limit: u32) -> u32 {
        let magnitude = if magnitude < limit { magnitude } else { limit };
        let negative = value.is_sign_negative() && (magnitude != 0 || self.nan != self.sign);
        if value.is_nan() { self.nan } else { magnitude | if negative { self.sign } else { 0 } }
    }

    /// `bf16` has the subnormals of `f32`, so they need no handling of their own.
    #[inline(always)]
    const fn is_subnormal(self, magnitude: u32) -> bool {
        self.bias != F32_BIAS && magnitude < self.rebias() + (1 << F32_MANTISSA_BITS)
    }

    #[inline(always)]
    const fn overflow(self) -> u32 {
        if self.sign > 0x80 { self.max + 1 } else { self.max }
    }

    #[inline(always)]
    const fn dropped_bits(self) -> u32 {
        F32_MANTISSA_BITS - self.mantissa_bits
    }

    #[inline(always)]
    const fn rebias(self) -> u32 {
        (F32_BIAS - self.bias) << F32_MANTISSA_BITS
    }
}

/// The nearest `f32` that is no further from zero.
#[inline(always)]
pub(super) fn truncate_to_f32(value: f64) -> f32 {
    let nearest = value as f32;
    f32::from_bits(nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs()))
}

/// Rounds to odd, after which rounding to a narrower format gives what rounding `value` itself would.
#[inline(always)]
pub(super) fn odd_f32_from_float(value: f64) -> f32 {
    let truncated = truncate_to_f32(value);
    f32::from_bits(truncated.to_bits() | u32::from(f64::from(truncated) != value))
}

/// The same for an integer, which may have more bits than an `f64` keeps.
#[inline(always)]
pub(super) fn odd_f32_from_integer(value: i64) -> f32 {
    const LOW_BITS: i64 = 0x7ff;
    let sticky = if value & LOW_BITS == 0 { 0 } else { LOW_BITS + 1 };
    let exact = if value.unsigned_abs() >> f64::MANTISSA_DIGITS == 0 { value } else { value & !LOW_BITS | sticky };
    odd_f32_from_float(exact as f64)
}
