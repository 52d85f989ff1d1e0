//! The ways in which many values become one.

use crate::element::{ElementType, Number};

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

impl Reduction {
    /// The result over nothing, given its type.
    pub fn identity(self, result: ElementType) -> Number {
        match self {
            Self::Sum | Self::Pick => Number::zero(result),
            Self::Max | Self::LogSumExp => Number::lowest(result),
            Self::Min => Number::highest(result),
            Self::ArgMax | Self::ArgMin => Number::from_i64(result, -1),
        }
    }

    /// For a reduction that gives a position, the one that gives the value there.
    pub fn extreme(self) -> Option<Self> {
        match self {
            Self::ArgMax => Some(Self::Max),
            Self::ArgMin => Some(Self::Min),
            _ => None,
        }
    }
}
