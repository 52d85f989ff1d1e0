//! The values of staged scalar code. Each method records what the method of that name does in std.

use std::f64::consts::PI;
use std::marker::PhantomData;
use std::ops;

use super::handle::Handle;
use super::staging::Staged;
use crate::element::{
    Arithmetic, Bits, Element, Integer, Real, Signed, with_binary_real_functions, with_real_functions,
};
use crate::scalar::ScalarOp;

/// A `T` in scalar code. The macros turn each value of an `#[epilogue_node]` or an `elementwise` closure into one of
/// these, so its methods are the ones that scalar code may call.
pub struct Scalar<T> {
    pub(super) handle: Handle,
    marker: PhantomData<*const T>,
}

impl<T> Clone for Scalar<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Scalar<T> {}

macro_rules! unary {
    ($($name:ident => $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(self) -> Self {
            Self::map(ScalarOp::$op, [self])
        }
    )*};
}

macro_rules! binary {
    ($($name:ident => $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(self, other: Self) -> Self {
            Self::map(ScalarOp::$op, [self, other])
        }
    )*};
}

/// Hands a macro the comparisons, as `method => ScalarOp, "meaning";`.
macro_rules! with_comparisons {
    ($callback:ident) => {
        $callback! {
            eq => Eq, "`x == other`.";
            ne => Ne, "`x != other`.";
            lt => Lt, "`x < other`.";
            le => Le, "`x <= other`.";
            gt => Gt, "`x > other`.";
            ge => Ge, "`x >= other`.";
        }
    };
}
pub(super) use with_comparisons;

macro_rules! comparisons {
    ($($name:ident => $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(self, other: Self) -> Scalar<bool> {
            Scalar::map(ScalarOp::$op, [self, other])
        }
    )*};
}

impl<T> Scalar<T> {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, marker: PhantomData }
    }
}

impl<T: Element> Scalar<T> {
    pub(super) fn constant(value: T) -> Self {
        Self::new(Handle::constant(value.to_number()))
    }

    fn map<U, const ARITY: usize>(op: ScalarOp, operands: [Scalar<U>; ARITY]) -> Self {
        Self::new(Handle::map(op, T::TYPE, &operands.map(|operand| operand.handle)))
    }

    with_comparisons!(comparisons);

    /// `x as U`.
    pub fn cast<U: Element<Compute = U>>(self) -> Scalar<U> {
        Scalar::new(self.handle.cast(U::TYPE))
    }

    /// A lossless conversion, as in `f32::from(x)`.
    pub fn from<U>(value: Scalar<U>) -> Self
    where
        T: From<U>,
    {
        Self::new(value.handle.cast(T::TYPE))
    }

    /// `value as T`, which is how generic code writes a constant.
    pub fn from_f64(value: Scalar<f64>) -> Self {
        Self::new(value.handle.cast(T::TYPE))
    }
}

impl<T: Arithmetic> Scalar<T> {
    binary! {
        min => Min, "The smaller value, ignoring a NaN.";
        max => Max, "The larger value, ignoring a NaN.";
        minimum => Minimum, "The smaller value, or NaN if either is.";
        maximum => Maximum, "The larger value, or NaN if either is.";
    }

    fn of(value: f64) -> Self {
        Self::constant(T::from_f64(value))
    }

    /// The nearest value from `min` to `max`. NaN stays NaN.
    pub fn clamp(self, min: Self, max: Self) -> Self {
        let raised = Self::select(self.lt(min), min, self);
        Self::select(raised.gt(max), max, raised)
    }

    /// The remainder that is not negative.
    pub fn rem_euclid(self, divisor: Self) -> Self {
        let (zero, remainder) = (Self::of(0.0), self % divisor);
        let raised = Self::select(divisor.lt(zero), remainder - divisor, remainder + divisor);
        Self::select(remainder.lt(zero), raised, remainder)
    }

    /// The quotient that leaves [`rem_euclid`](Self::rem_euclid).
    pub fn div_euclid(self, divisor: Self) -> Self {
        let (zero, one) = (Self::of(0.0), Self::of(1.0));
        let quotient = if T::TYPE.is_float() { Self::map(ScalarOp::Trunc, [self / divisor]) } else { self / divisor };
        let lowered = Self::select(divisor.gt(zero), quotient - one, quotient + one);
        Self::select((self % divisor).lt(zero), lowered, quotient)
    }

    /// The value to a power, by repeated squaring.
    fn power(self, exponent: Scalar<u32>) -> Self {
        let known = exponent.handle.as_constant().map(u32::from_number);
        let (mut product, mut square) = (None, self);
        for bit in (0..known.map_or(u32::BITS, |known| u32::BITS - known.leading_zeros())).map(|bit| 1 << bit) {
            let with_bit = || product.map_or(square, |product| product * square);
            product = match known {
                Some(known) if known & bit == 0 => product,
                Some(_) => Some(with_bit()),
                None => {
                    let is_set = (exponent & Scalar::constant(bit)).ne(Scalar::constant(0));
                    Some(Self::select(is_set, with_bit(), product.unwrap_or_else(|| Self::of(1.0))))
                }
            };
            square = square * square;
        }
        product.unwrap_or_else(|| Self::of(1.0))
    }
}

impl<T: Signed> Scalar<T> {
    unary! {
        abs => Abs, "The absolute value.";
        signum => Signum, "The sign, as in std.";
    }
}

impl<T: Integer> Scalar<T> {
    binary! {
        wrapping_add => Add, "`x + other`, which always wraps here.";
        wrapping_sub => Sub, "`x - other`, which always wraps here.";
        wrapping_mul => Mul, "`x * other`, which always wraps here.";
    }

    /// The value to a power.
    pub fn pow(self, exponent: Scalar<u32>) -> Self {
        self.power(exponent)
    }
}

impl<T: Real> Scalar<T> {
    with_real_functions!(unary);
    with_binary_real_functions!(binary);

    unary! {
        rsqrt => Rsqrt, "`1 / sqrt(x)`.";
        erf => Erf, "The error function.";
    }

    /// `x * factor + term`, rounded once.
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::map(ScalarOp::MulAdd, [self, factor, term])
    }

    /// The value to an integer power.
    pub fn powi(self, exponent: Scalar<i32>) -> Self {
        let (magnitude, is_negative) = match exponent.handle.as_constant().map(i32::from_number) {
            Some(known) => (Scalar::constant(known.unsigned_abs()), Scalar::constant(known < 0)),
            None => (exponent.abs().cast(), exponent.lt(Scalar::constant(0))),
        };
        let power = self.power(magnitude);
        Self::select(is_negative, power.recip(), power)
    }

    /// The logarithm to a base.
    pub fn log(self, base: Self) -> Self {
        self.ln() / base.ln()
    }

    /// The fractional part.
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// The sine and the cosine.
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// Radians as degrees.
    pub fn to_degrees(self) -> Self {
        self * Self::of(180.0 / PI)
    }

    /// Degrees as radians.
    pub fn to_radians(self) -> Self {
        self * Self::of(PI / 180.0)
    }

    /// The mean of two values, without overflow.
    pub fn midpoint(self, other: Self) -> Self {
        let (half, sum) = (Self::of(0.5), self + other);
        Self::select(sum.is_finite(), sum * half, self * half + other * half)
    }

    /// Whether the value is NaN.
    pub fn is_nan(self) -> Scalar<bool> {
        self.ne(self)
    }

    /// Whether the value is infinite.
    pub fn is_infinite(self) -> Scalar<bool> {
        self.abs().eq(Self::of(f64::INFINITY))
    }

    /// Whether the value is neither infinite nor NaN.
    pub fn is_finite(self) -> Scalar<bool> {
        self.abs().lt(Self::of(f64::INFINITY))
    }

    /// Whether the value is finite, and neither zero nor subnormal.
    pub fn is_normal(self) -> Scalar<bool> {
        self.is_finite() & self.abs().ge(Self::least_normal())
    }

    /// Whether the value is subnormal.
    pub fn is_subnormal(self) -> Scalar<bool> {
        self.ne(Self::of(0.0)) & self.abs().lt(Self::least_normal())
    }

    /// Whether the sign bit is set.
    pub fn is_sign_negative(self) -> Scalar<bool> {
        Self::of(1.0).copysign(self).lt(Self::of(0.0))
    }

    /// Whether the sign bit is clear.
    pub fn is_sign_positive(self) -> Scalar<bool> {
        !self.is_sign_negative()
    }

    fn least_normal() -> Self {
        Self::of(if size_of::<T>() == size_of::<f32>() { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE })
    }
}

impl Scalar<f32> {
    /// The value's bits.
    pub fn to_bits(self) -> Scalar<u32> {
        Scalar::map(ScalarOp::Bitcast, [self])
    }

    /// The value with these bits.
    pub fn from_bits(bits: Scalar<u32>) -> Self {
        Self::map(ScalarOp::Bitcast, [bits])
    }
}

macro_rules! operators {
    ($($Bound:ident: $($Operator:ident $method:ident => $op:ident),*;)*) => {$($(
        impl<T: $Bound> ops::$Operator for Scalar<T> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::map(ScalarOp::$op, [self, other])
            }
        }
    )*)*};
}

operators! {
    Arithmetic: Add add => Add, Sub sub => Sub, Mul mul => Mul, Div div => Div, Rem rem => Rem;
    Bits: BitAnd bitand => And, BitOr bitor => Or, BitXor bitxor => Xor;
}

macro_rules! shifts {
    ($($Operator:ident $method:ident),*) => {$(
        impl<T: Integer, U: Integer> ops::$Operator<Scalar<U>> for Scalar<T> {
            type Output = Self;

            fn $method(self, bits: Scalar<U>) -> Self {
                Self::map(ScalarOp::$Operator, [self, bits.cast()])
            }
        }
    )*};
}

shifts!(Shl shl, Shr shr);

impl<T: Signed> ops::Neg for Scalar<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::map(ScalarOp::Neg, [self])
    }
}

impl<T: Bits> ops::Not for Scalar<T> {
    type Output = Self;

    fn not(self) -> Self {
        Self::map(ScalarOp::Not, [self])
    }
}
