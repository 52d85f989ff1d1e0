//! Reductions over rows, columns and groups. All propagate NaN, and work in the tile's compute type.

use super::recorder::require_width;
use super::{Groups, Shape, Tile};
use crate::element::{Arithmetic, Element, Real};
use crate::graph::Over;
use crate::scalar::Reduction;

/// Defines the row and the column form of each reduction.
macro_rules! reductions {
    ($($row:ident, $column:ident -> $element:ty = $method:ident($($kind:expr)?), $what:literal, $edges:literal;)*) => {$(
        #[doc = concat!("The ", $what, " of each row. ", $edges)]
        pub fn $row(self) -> Tile<$element, S::PerRow> {
            Tile::new(self.handle.$method($($kind,)? Over::Columns))
        }

        #[doc = concat!("The ", $what, " of each column. ", $edges)]
        pub fn $column(self) -> Tile<$element, S::PerColumn> {
            Tile::new(self.handle.$method($($kind,)? Over::Rows))
        }
    )*};
}

macro_rules! group_reductions {
    ($($name:ident = $method:ident($($kind:expr)?), $what:literal;)*) => {$(
        #[doc = concat!("The ", $what, " of each run of `WIDTH` columns. The last run may be short.")]
        pub fn $name<const WIDTH: usize>(self) -> Tile<T::Compute, S::With<S::Rows, Groups<S::Columns, WIDTH>>> {
            require_width("a group", WIDTH);
            Tile::new(self.handle.$method($($kind,)? Over::Groups(WIDTH)))
        }
    )*};
}

impl<T: Element<Compute: Arithmetic>, S: Shape> Tile<T, S> {
    reductions! {
        row_sum, column_sum -> T::Compute = reduce(Reduction::Sum), "sum", "It is 0 over nothing, and integers wrap.";
        row_max, column_max -> T::Compute = reduce(Reduction::Max), "largest value", "It is -inf over nothing.";
        row_min, column_min -> T::Compute = reduce(Reduction::Min), "smallest value", "It is inf over nothing.";
        row_argmax, column_argmax -> i64 = reduce(Reduction::ArgMax),
            "position of the first largest value", "The first NaN wins, and it is -1 over nothing.";
        row_argmin, column_argmin -> i64 = reduce(Reduction::ArgMin),
            "position of the first smallest value", "The first NaN wins, and it is -1 over nothing.";
    }

    group_reductions! {
        group_sum = reduce(Reduction::Sum), "sum";
        group_max = reduce(Reduction::Max), "largest value";
        group_min = reduce(Reduction::Min), "smallest value";
    }
}

impl<T: Element<Compute: Real>, S: Shape> Tile<T, S> {
    reductions! {
        row_mean, column_mean -> T::Compute = mean(), "mean", "It is NaN over nothing.";
        row_logsumexp, column_logsumexp -> T::Compute = reduce(Reduction::LogSumExp),
            "`ln(sum(exp(x)))`", "It does not overflow, and is -inf over nothing.";
    }

    group_reductions! {
        group_mean = mean(), "mean";
    }
}
