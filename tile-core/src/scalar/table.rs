//! The table of scalar operations: what each means in Rust, and how device source spells it.

use super::Elementary;
use super::device::{Form, Header};
use super::host::{Visitor, visit_cast};
use super::philox::philox;
use crate::element::{Element, ElementType, maximum, minimum};
use crate::with_element;

/// How closely an operation must match the correctly rounded result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// IEEE division and square root, and functions within 4 ulp.
    Exact,
    /// Hardware approximations within a relative 2⁻¹⁶. A division is still exact where its quotient is representable.
    Fast,
}

/// Returns the visit of a row's Rust definition, if `$element` is of the named kind.
macro_rules! visit_kind {
    (floats $($rest:tt)*) => { visit_kind!([F32 f32, F64 f64] $($rest)*) };
    (integers $($rest:tt)*) => { visit_kind!([I8 i8, U8 u8, I32 i32, U32 u32, I64 i64] $($rest)*) };
    (signed $($rest:tt)*) => { visit_kind!([I8 i8, I32 i32, I64 i64] $($rest)*) };
    (unsigned $($rest:tt)*) => { visit_kind!([U8 u8, U32 u32] $($rest)*) };
    (counters $($rest:tt)*) => { visit_kind!([I64 i64] $($rest)*) };
    (bits $($rest:tt)*) => { visit_kind!(integers $($rest)*); visit_kind!([Bool bool] $($rest)*) };
    (all $($rest:tt)*) => { visit_kind!(floats $($rest)*); visit_kind!(bits $($rest)*) };
    // Library calls, which do not vectorise, and so share one loop.
    (libm $element:ident $visitor:ident ($x:ident) $body:expr) => {
        visit_kind!([F32 f32, F64 f64] $element $visitor (call $x) $body)
    };
    (libm $element:ident $visitor:ident ($x:ident, $y:ident) $body:expr) => {
        visit_kind!([F32 f32, F64 f64] $element $visitor (call $x, $y) $body)
    };
    ([$($variant:ident $type:ty),*] $element:ident $visitor:ident $operands:tt $body:expr) => {$(
        if $element == ElementType::$variant {
            return Some(visit_kind!(@ $type, $visitor $operands $body));
        }
    )*};
    (@ $type:ty, $visitor:ident (call $x:ident) $body:expr) => {
        $visitor.unary((|$x: $type| $body) as fn($type) -> $type)
    };
    (@ $type:ty, $visitor:ident (call $x:ident, $y:ident) $body:expr) => {
        $visitor.binary((|$x: $type, $y: $type| $body) as fn($type, $type) -> $type)
    };
    (@ $type:ty, $visitor:ident ($x:ident) $body:expr) => { $visitor.unary(#[inline(always)] |$x: $type| $body) };
    (@ $type:ty, $visitor:ident ($x:ident, $y:ident) $body:expr) => { $visitor.binary(|$x: $type, $y: $type| $body) };
    (@ $type:ty, $visitor:ident ($x:ident, $y:ident, $z:ident) $body:expr) => {
        $visitor.ternary(|$x: $type, $y: $type, $z: $type| $body)
    };
}

macro_rules! table {
    ($($(#[$doc:meta])* $op:ident $operands:tt = $form:expr; $($kind:ident => $body:expr),+;)*) => {
        /// An operation on single values. Each means what the Rust operator or method of its name means in a release
        /// build.
        ///
        /// Operands share one compute type, except for those of `Select` and of the casts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "the others are named after what they are in Rust")]
        pub enum ScalarOp {
            $($(#[$doc])* $op,)*
            /// The second operand where the first is true, and else the third. They may have any one type.
            Select,
            /// To the result's type, as [`Element::cast`].
            Cast,
            /// To the result's type, as [`Element::cast_truncating`].
            CastTruncating,
            /// The same bits as another type of the same size.
            Bitcast,
        }

        impl ScalarOp {
            /// Every operation whose operands share one compute type.
            pub const ARITHMETIC: &[Self] = &[$(Self::$op),*];

            /// How many operands it takes.
            pub fn arity(self) -> usize {
                match self {
                    $(Self::$op => stringify!($operands).split(',').count(),)*
                    Self::Select => 3,
                    Self::Cast | Self::CastTruncating | Self::Bitcast => 1,
                }
            }

            pub(super) const fn form(self) -> Form {
                use Header::*;
                match self {
                    $(Self::$op => $form,)*
                    Self::Select => Basic.call("select"),
                    Self::Cast => Basic.call("convert"),
                    Self::CastTruncating => Basic.call("convert_truncating"),
                    Self::Bitcast => Basic.call("bit_cast"),
                }
            }

            /// Hands `visitor` this operation as a Rust function, given the types of its last operand and of its
            /// result. Returns `None` if it is not defined on them.
            #[allow(clippy::bool_comparison, reason = "one definition serves every type")]
            pub fn visit<V: Visitor>(self, operand: ElementType, result: ElementType, visitor: V) -> Option<V::Output> {
                match self {
                    $(Self::$op => {
                        $(visit_kind!($kind operand visitor $operands $body);)+
                        None
                    })*
                    Self::Select => Some(with_element!(operand, T => visitor.ternary(select::<T>))),
                    Self::Cast | Self::CastTruncating | Self::Bitcast => visit_cast(self, operand, result, visitor),
                }
            }
        }
    };
}

fn select<T: Element>(condition: bool, a: T, b: T) -> T {
    if condition { a } else { b }
}

table! {
    Add(a, b) = Basic.call("add").float_infix("+"); floats => a + b, integers => a.wrapping_add(b);
    Sub(a, b) = Basic.call("sub").float_infix("-"); floats => a - b, integers => a.wrapping_sub(b);
    Mul(a, b) = Basic.call("mul").float_infix("*"); floats => a * b, integers => a.wrapping_mul(b);
    /// An integer over zero is 0.
    Div(a, b) = Basic.call("div").float_infix("/");
        floats => a / b, integers => if b == 0 { 0 } else { a.wrapping_div(b) };
    /// The remainder of an integer over zero is 0.
    Rem(a, b) = Power.call("rem"); libm => a % b, integers => a.checked_rem(b).unwrap_or(0);
    Neg(a) = Basic.call("neg"); floats => -a, integers => a.wrapping_neg();
    MulAdd(a, b, c) = Basic.call("mul_add"); floats => a.mul_add(b, c);

    And(a, b) = Basic.call("bit_and"); bits => a & b;
    Or(a, b) = Basic.call("bit_or"); bits => a | b;
    Xor(a, b) = Basic.call("bit_xor"); bits => a ^ b;
    Not(a) = Basic.call("bit_not"); bits => !a;
    Shl(a, b) = Basic.call("shl"); integers => a.wrapping_shl(b.cast());
    Shr(a, b) = Basic.call("shr"); integers => a.wrapping_shr(b.cast());

    Eq(a, b) = Form::infix("=="); all => a == b;
    Ne(a, b) = Form::infix("!="); all => a != b;
    Lt(a, b) = Form::infix("<"); all => a < b;
    Le(a, b) = Form::infix("<="); all => a <= b;
    Gt(a, b) = Form::infix(">"); all => a > b;
    Ge(a, b) = Form::infix(">="); all => a >= b;

    /// The smaller, ignoring a NaN.
    Min(a, b) = Basic.call("min"); all => a.min(b);
    /// The larger, ignoring a NaN.
    Max(a, b) = Basic.call("max"); all => a.max(b);
    /// The smaller, or NaN if either is.
    Minimum(a, b) = Basic.call("minimum"); all => minimum(a, b);
    /// The larger, or NaN if either is.
    Maximum(a, b) = Basic.call("maximum"); all => maximum(a, b);

    Abs(a) = Basic.call("abs"); floats => a.abs(), signed => a.wrapping_abs(), unsigned => a;
    Signum(a) = Basic.call("signum"); floats => a.signum(), signed => a.signum(), unsigned => a.min(1);
    Copysign(a, b) = Basic.call("copysign"); floats => a.copysign(b);
    Floor(x) = Basic.call("floor"); floats => x.floor();
    Ceil(x) = Basic.call("ceil"); floats => x.ceil();
    Round(x) = Basic.call("round"); floats => x.round();
    RoundTiesEven(x) = Basic.call("round_ties_even"); floats => x.round_ties_even();
    Trunc(x) = Basic.call("trunc"); floats => x.trunc();

    Recip(x) = Basic.call("recip").fast(); floats => x.recip();
    /// [`Recip`](Self::Recip), whose fast form is one instruction and takes subnormal operands and results for zero.
    FlushingRecip(x) = Basic.call("flushing_recip").fast(); floats => x.recip();
    Sqrt(x) = Basic.call("sqrt"); floats => x.sqrt();
    /// One over the square root.
    Rsqrt(x) = Basic.call("rsqrt").fast(); floats => x.sqrt().recip();
    Cbrt(x) = Power.call("cbrt"); libm => x.cbrt();
    Hypot(x, y) = Power.call("hypot"); libm => x.hypot(y);
    Powf(x, y) = Power.call("powf"); libm => x.powf(y);

    Exp(x) = Exponential.call("exp").fast(); floats => Elementary::exp(x);
    Exp2(x) = Exponential.call("exp2").fast(); floats => Elementary::exp2(x);
    ExpM1(x) = Exponential.call("exp_m1"); floats => Elementary::exp_m1(x);
    Ln(x) = Exponential.call("ln").fast(); floats => Elementary::ln(x);
    Log2(x) = Exponential.call("log2").fast(); libm => x.log2();
    Log10(x) = Exponential.call("log10").fast(); libm => x.log10();
    Ln1p(x) = Exponential.call("ln_1p").fast(); floats => Elementary::ln_1p(x);
    Sinh(x) = Exponential.call("sinh"); libm => x.sinh();
    Cosh(x) = Exponential.call("cosh"); libm => x.cosh();
    Tanh(x) = Exponential.call("tanh").fast(); floats => Elementary::tanh(x);
    // The standard library's inverse hyperbolic functions overflow early and lose bits near their zeros.
    Asinh(x) = Exponential.call("asinh"); libm => libm::asinh(x.cast()).cast();
    Acosh(x) = Exponential.call("acosh"); libm => if x < 1.0 { f64::NAN } else { libm::acosh(x.cast()) }.cast();
    Atanh(x) = Exponential.call("atanh"); libm => libm::atanh(x.cast()).cast();
    /// The error function.
    Erf(x) = Exponential.call("erf").fast(); floats => Elementary::erf(x);

    Sin(x) = Trigonometric.call("sin"); libm => x.sin();
    Cos(x) = Trigonometric.call("cos"); libm => x.cos();
    Tan(x) = Trigonometric.call("tan"); libm => x.tan();
    Asin(x) = Trigonometric.call("asin"); libm => x.asin();
    Acos(x) = Trigonometric.call("acos"); libm => x.acos();
    Atan(x) = Trigonometric.call("atan"); libm => x.atan();
    Atan2(y, x) = Trigonometric.call("atan2"); libm => y.atan2(x);

    /// Word `position % 4` of Philox4x32-10, whose counter has `offset` as its low half and `position >> 2` as its high.
    Philox(seed, offset, position) = Random.call("philox"); counters => philox(seed, offset, position);
}
