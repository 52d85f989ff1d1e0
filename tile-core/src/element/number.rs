//! Values whose type is only known at run time.

use std::fmt;

use super::{Element, ElementType};
use crate::with_element;

/// One value of any element type, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    /// The value's type.
    pub element: ElementType,
    /// The value's bits, zero-extended.
    pub bits: u64,
}

impl Number {
    /// Zero, or `false`.
    pub const fn zero(element: ElementType) -> Self {
        Self { element, bits: 0 }
    }

    /// The value that no other of its type is below: -inf, the least integer or `false`.
    pub fn lowest(element: ElementType) -> Self {
        if element == ElementType::Bool { Self::zero(element) } else { Self::from_f64(element, f64::NEG_INFINITY) }
    }

    /// The value that no other of its type is above: +inf, the greatest integer or `true`.
    pub fn highest(element: ElementType) -> Self {
        Self::from_f64(element, f64::INFINITY)
    }

    /// Whether the bits are those of a value of the type.
    pub fn is_valid(self) -> bool {
        with_element!(self.element, T => T::from_raw(self.bits).to_number() == self)
    }

    /// A float as the given type, by the rules of [`Element::cast`].
    pub fn from_f64(element: ElementType, value: f64) -> Self {
        with_element!(element, T => <T as Element>::from_f64(value).to_number())
    }

    /// An integer as the given type, by the rules of [`Element::cast`].
    pub fn from_i64(element: ElementType, value: i64) -> Self {
        with_element!(element, T => T::from_i64(value).to_number())
    }

    /// This value as an `f64`: exact, except for an `i64` beyond 2⁵³.
    pub fn to_f64(self) -> f64 {
        with_element!(self.element, T => T::from_raw(self.bits).cast())
    }

    /// This value as an `i64`, by the rules of [`Element::cast`].
    pub fn to_i64(self) -> i64 {
        with_element!(self.element, T => T::from_raw(self.bits).cast())
    }

    /// This value as another type, by the rules of [`Element::cast`].
    pub fn cast(self, element: ElementType) -> Self {
        match self.element {
            from if from == element => self,
            from if from.is_float() => Self::from_f64(element, self.to_f64()),
            _ => Self::from_i64(element, self.to_i64()),
        }
    }

    /// An expression of device source with this type and these bits.
    pub fn device_literal(self) -> String {
        let Self { element, bits } = self;
        match element {
            ElementType::Bool => self.to_string(),
            // Rust prints digits that read back as the same float.
            ElementType::F64 if self.to_f64().is_finite() => format!("({self})"),
            ElementType::F32 if self.to_f64().is_finite() => format!("({self}f)"),
            ElementType::F64 => format!("bit_cast<f64>(u64({bits:#x}ull))"),
            ElementType::F32 => format!("bit_cast<f32>({bits:#x}u)"),
            _ if element.is_float() => format!("{element}{{{bits:#x}}}"),
            // The magnitude of the lowest `i64` is no valid signed literal.
            _ if self.to_i64() == i64::MIN => format!("i64({bits:#x}ull)"),
            _ => format!("{element}({self})"),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_element!(self.element, T => fmt::Debug::fmt(&T::from_raw(self.bits), formatter))
    }
}
