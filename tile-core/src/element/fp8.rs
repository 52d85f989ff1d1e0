//! The four 8-bit float types.

use std::cmp::Ordering;
use std::fmt;

use super::{ElementType, NarrowFormat};

macro_rules! fp8 {
    ($(#[$doc:meta] $name:ident)*) => {$(
        #[$doc]
        ///
        /// It only stores values: arithmetic is done in `f32`. Conversions to it round to nearest even, keep NaN, and
        /// saturate everything else.
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const FORMAT: NarrowFormat = ElementType::$name.narrow_format().unwrap();
            /// Zero.
            pub const ZERO: Self = Self(0);
            /// One.
            pub const ONE: Self = Self::from_f32(1.0);
            /// The largest finite value.
            pub const MAX: Self = Self(Self::FORMAT.max as u8);
            /// The most negative finite value.
            pub const MIN: Self = Self((Self::FORMAT.max | Self::FORMAT.sign) as u8);
            /// Not a number.
            pub const NAN: Self = Self(Self::FORMAT.nan as u8);

            /// The value with this code.
            #[inline]
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// This value's code.
            #[inline]
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest value.
            #[inline]
            pub const fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.round(value) as u8)
            }

            /// The same value, exactly.
            #[inline]
            pub const fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0 as u32)
            }

            /// Whether this is not a number.
            pub const fn is_nan(self) -> bool {
                self.to_f32().is_nan()
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl From<$name> for f64 {
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), formatter)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), formatter)
            }
        }
    )*};
}

fp8! {
    /// The OCP float with 4 exponent and 3 mantissa bits: up to 448, with no infinity.
    F8E4M3
    /// The OCP float with 5 exponent and 2 mantissa bits: up to 57,344, with infinities.
    F8E5M2
    /// The MI300's float with 4 exponent and 3 mantissa bits: up to 240, with no infinity and no negative zero.
    F8E4M3Fnuz
    /// The MI300's float with 5 exponent and 2 mantissa bits: up to 57,344, with no infinity and no negative zero.
    F8E5M2Fnuz
}
