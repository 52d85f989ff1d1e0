//! Reductions over rows, columns, groups and batch axes, and cumulative sums. All propagate NaN, and work in the tile's compute type.

use super::recorder::require_width;
use super::{Groups, ReducesTo, Shape, Tile};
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
    ($($name:ident -> $element:ty = $method:ident($($kind:expr)?), $what:literal;)*) => {$(
        #[doc = concat!("The ", $what, " of each run of `WIDTH` columns. The last run may be short.")]
        pub fn $name<const WIDTH: usize>(self) -> Tile<$element, S::With<S::Rows, Groups<S::Columns, WIDTH>>> {
            require_width("a group", WIDTH);
            Tile::new(self.handle.$method($($kind,)? Over::Groups(WIDTH)))
        }
    )*};
}

macro_rules! shape_reductions {
    ($($name:ident -> $element:ty = $method:ident($($kind:expr)?), $what:literal;)*) => {$(
        #[doc = concat!("The ", $what, " over each axis that is `One` in the shape `To`, or that it lacks.")]
        pub fn $name<To: Shape>(self) -> Tile<$element, To>
        where
            S: ReducesTo<To>,
        {
            Tile::new(self.handle.$method($($kind,)? To::axes()))
        }
    )*};
}

impl<T: Element<Compute: Arithmetic>, S: Shape> Tile<T, S> {
    reductions! {
        row_sum, column_sum -> <T::Compute as Arithmetic>::Sum = reduce(Reduction::Sum),
            "sum", "It is 0 over nothing. 8-bit integers are summed in `i32`, and wider ones wrap.";
        row_max, column_max -> T::Compute = reduce(Reduction::Max), "largest value", "It is -inf over nothing.";
        row_min, column_min -> T::Compute = reduce(Reduction::Min), "smallest value", "It is inf over nothing.";
        row_argmax, column_argmax -> i64 = reduce(Reduction::ArgMax),
            "position of the first largest value", "The first NaN wins, and it is -1 over nothing.";
        row_argmin, column_argmin -> i64 = reduce(Reduction::ArgMin),
            "position of the first smallest value", "The first NaN wins, and it is -1 over nothing.";
    }

    group_reductions! {
        group_sum -> <T::Compute as Arithmetic>::Sum = reduce(Reduction::Sum), "sum";
        group_max -> T::Compute = reduce(Reduction::Max), "largest value";
        group_min -> T::Compute = reduce(Reduction::Min), "smallest value";
    }

    shape_reductions! {
        sum_to -> <T::Compute as Arithmetic>::Sum = reduce_to(Reduction::Sum), "sum";
        max_to -> T::Compute = reduce_to(Reduction::Max), "largest value";
        min_to -> T::Compute = reduce_to(Reduction::Min), "smallest value";
    }

    /// The sum of each element and those before it in its row. No result depends on a later element.
    pub fn row_cumsum(self) -> Tile<<T::Compute as Arithmetic>::Sum, S> {
        Tile::new(self.handle.cumsum())
    }

    /// The sum of each element and those above it in its column. No result depends on a later element.
    pub fn column_cumsum(self) -> Tile<<T::Compute as Arithmetic>::Sum, S> {
        Tile::new(self.handle.transpose().cumsum().transpose())
    }
}

impl<T: Element<Compute: Real>, S: Shape> Tile<T, S> {
    reductions! {
        row_mean, column_mean -> T::Compute = mean(), "mean", "It is NaN over nothing.";
        row_logsumexp, column_logsumexp -> T::Compute = reduce(Reduction::LogSumExp),
            "`ln(sum(exp(x)))`", "It does not overflow, and is -inf over nothing.";
    }

    group_reductions! {
        group_mean -> T::Compute = mean(), "mean";
    }

    shape_reductions! {
        mean_to -> T::Compute = mean_to(), "mean";
    }

    /// `exp(x)` over its sum along each row. It is right at any magnitude, and a row that is all -inf gives zeros.
    pub fn row_softmax(self) -> Tile<T::Compute, S> {
        Tile::new(self.handle.softmax(Over::Columns))
    }

    /// `exp(x)` over its sum down each column. It is right at any magnitude, and a column that is all -inf gives zeros.
    pub fn column_softmax(self) -> Tile<T::Compute, S> {
        Tile::new(self.handle.softmax(Over::Rows))
    }
}
