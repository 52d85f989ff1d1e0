//! The ways in which many values become one.

/// A reduction. Its input has a compute type, and NaN propagates through every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum; 0 over nothing.
    Sum,
    /// The largest value; the type's lowest over nothing.
    Max,
    /// The smallest value; the type's highest over nothing.
    Min,
    /// The `i64` position of the first NaN, else of the first largest value; -1 over nothing.
    ArgMax,
    /// The `i64` position of the first NaN, else of the first smallest value; -1 over nothing.
    ArgMin,
    /// `ln(sum(exp(x)))` without overflow; -inf over nothing.
    LogSumExp,
    /// The value at an `i64` position that a second operand gives; 0 if that is negative.
    Pick,
}
