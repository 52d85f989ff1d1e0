//! The table of scalar operations.

/// An operation on single values.
///
/// Operands share one compute type, except for the condition of `Select` and the operand of a cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ScalarOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Neg,
    MulAdd,
    And,
    Or,
    Xor,
    Not,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Select,
    /// `f32::min` and `f32::max`, which ignore a NaN.
    Min,
    Max,
    /// These propagate a NaN.
    Minimum,
    Maximum,
    Abs,
    Signum,
    Copysign,
    Floor,
    Ceil,
    Round,
    RoundTiesEven,
    Trunc,
    Recip,
    Sqrt,
    Rsqrt,
    Cbrt,
    Hypot,
    Powf,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Log2,
    Log10,
    Ln1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    /// To the result's type: Rust's `as`, to nearest even, saturating for FP8.
    Cast,
    /// To a narrower float, toward zero.
    CastTruncating,
    /// The same bits as another type of the same size.
    Bitcast,
}

/// How closely an operation must match the correctly rounded result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// IEEE division and square root, and functions within 4 ulp.
    Exact,
    /// Hardware approximations within a relative 2⁻¹⁶, or an absolute 2⁻²² near a zero.
    Fast,
}
