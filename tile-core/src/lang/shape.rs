//! Shapes as tuples of axes, and how they combine.

use super::sealed::{Same, Sealed};
use super::{Axis, Join, One, Wide};
use crate::graph;

/// The shape of any tile: a [`Shape`], or `()` for a number.
pub trait TileShape: Sealed + Sized + Broadcast<Self, Output = Self> + Broadcast<(), Output = Self> + 'static {
    #[doc(hidden)]
    fn axes() -> Vec<graph::Axis>;
}

/// A tuple of up to three batch axes, then rows and columns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape with rows and columns",
    note = "a shape is a tuple of two to five axes, and a number has none"
)]
pub trait Shape:
    TileShape + Broadcast<<Self as Shape>::PerRow, Output = Self> + Broadcast<<Self as Shape>::PerColumn, Output = Self>
{
    /// The last axis but one.
    type Rows: Axis;
    /// The last axis.
    type Columns: Axis;
    /// The same batch axes, with other rows and columns.
    type With<R: Axis, C: Axis>: Shape<Rows = R, Columns = C>;
    /// One value for each row: a column.
    type PerRow: Shape<Rows = Self::Rows, Columns = One> + Broadcast<Self, Output = Self>;
    /// One value for each column: a row.
    type PerColumn: Shape<Rows = One, Columns = Self::Columns> + Broadcast<Self, Output = Self>;
}

/// The shape of a tensor parameter: a [`Shape`], or `(N,)` for a vector.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the shape of a tensor",
    note = "a tensor's shape is a tuple of one to five axes, such as `(N,)` or `(M, N)`"
)]
pub trait TensorShape: Sealed + 'static {
    /// The shape of its tiles: a vector is a row.
    type Tiles: Shape;
    /// The shape in which a scatter sees it: a vector is a column.
    type Lines: Shape;
    #[doc(hidden)]
    fn declared() -> Vec<graph::Axis>;
}

/// Two shapes that broadcast together. They align at their last axis, and missing batch axes count as [`One`].
#[diagnostic::on_unimplemented(message = "shape `{Other}` does not broadcast with shape `{Self}`")]
pub trait Broadcast<Other> {
    /// The shape that covers both.
    type Output: TileShape;
}

/// A shape or axis to which `Other` broadcasts.
#[diagnostic::on_unimplemented(
    message = "`{Other}` does not fit where `{Self}` is needed",
    label = "this has `{Other}`",
    note = "shapes align at their last axis; a vector is a row, and `.t()` exchanges rows and columns"
)]
pub trait Covers<Other> {}

/// The shape of an output in which a tile of shape `S` can be stored.
#[diagnostic::on_unimplemented(
    message = "a tile of shape `{S}` does not fit an output of shape `{Self}`",
    label = "this has shape `{S}`",
    note = "`.t()` exchanges rows and columns; `row_sum` gives a value for each row, and `column_sum` for each column"
)]
pub trait Takes<S>: TensorShape {}

/// A shape or axis that gives `Other` once some axes are reduced to [`One`], or left out from the front.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not reduce to `{Other}`",
    note = "shapes align at their last axis, and each axis either stays or becomes `One`"
)]
pub trait ReducesTo<Other> {}

#[diagnostic::do_not_recommend]
impl<A: Wide> ReducesTo<A> for A {}
#[diagnostic::do_not_recommend]
impl<A: Axis> ReducesTo<One> for A {}

impl Sealed for () {}
impl TileShape for () {
    fn axes() -> Vec<graph::Axis> {
        vec![graph::Axis::One; 2]
    }
}

impl Broadcast<()> for () {
    type Output = ();
}

impl<S: Shape> Broadcast<S> for () {
    type Output = S;
}

impl<S: Shape> TensorShape for S {
    type Tiles = S;
    type Lines = S;

    fn declared() -> Vec<graph::Axis> {
        S::axes()
    }
}

impl<A: Axis> Sealed for (A,) {}
impl<A: Axis> TensorShape for (A,) {
    type Tiles = (One, A);
    type Lines = (A, One);

    fn declared() -> Vec<graph::Axis> {
        vec![A::axis()]
    }
}

#[diagnostic::do_not_recommend]
impl<Y: Shape + Broadcast<S, Output: Same<Y>>, S> Covers<S> for Y {}

#[diagnostic::do_not_recommend]
impl<Y: Shape + Covers<S>, S> Takes<S> for Y {}
#[diagnostic::do_not_recommend]
impl<A: Axis> Takes<()> for (A,) {}
#[diagnostic::do_not_recommend]
impl<A: Axis> Takes<(One, A)> for (A,) {}
#[diagnostic::do_not_recommend]
impl<A: Wide> Takes<(A, One)> for (A,) {}

macro_rules! shape {
    ($($batch:ident)*) => {
        impl<$($batch: Axis,)* R: Axis, C: Axis> Sealed for ($($batch,)* R, C) {}

        impl<$($batch: Axis,)* R: Axis, C: Axis> TileShape for ($($batch,)* R, C) {
            fn axes() -> Vec<graph::Axis> {
                vec![$($batch::axis(),)* R::axis(), C::axis()]
            }
        }

        impl<$($batch: Axis,)* R: Axis, C: Axis> Shape for ($($batch,)* R, C) {
            type Rows = R;
            type Columns = C;
            type With<Rows: Axis, Columns: Axis> = ($($batch,)* Rows, Columns);
            type PerRow = ($($batch,)* R, One);
            type PerColumn = ($($batch,)* One, C);
        }

        impl<$($batch: Axis,)* R: Axis, C: Axis> Broadcast<()> for ($($batch,)* R, C) {
            type Output = Self;
        }
    };
}

shape!();
shape!(B0);
shape!(B0 B1);
shape!(B0 B1 B2);

/// Implements [`Broadcast`] for shapes that share these pairs of axes, with each run of extra axes on either side, and
/// [`ReducesTo`] with each on the left.
macro_rules! broadcast {
    (@ [$($left_only:ident)*] [$($right_only:ident)*] [$($left:ident $right:ident),*]) => {
        impl<$($left_only: Axis,)* $($right_only: Axis,)* $($left: Join<$right>, $right),*>
            Broadcast<($($right_only,)* $($right),*)> for ($($left_only,)* $($left),*)
        {
            type Output = ($($left_only,)* $($right_only,)* $(<$left as Join<$right>>::Output),*);
        }
    };
    (reduces [$($dropped:ident)*] [$($left:ident $right:ident),*]) => {
        #[diagnostic::do_not_recommend]
        impl<$($dropped,)* $($left: ReducesTo<$right>, $right),*> ReducesTo<($($right),*)> for ($($dropped,)* $($left),*) {}
    };
    ($pairs:tt $(, $extra:tt)*) => {
        broadcast!(@ [] [] $pairs);
        broadcast!(reduces [] $pairs);
        $(broadcast!(@ $extra [] $pairs); broadcast!(@ [] $extra $pairs); broadcast!(reduces $extra $pairs);)*
    };
}

broadcast!([L0 R0, L1 R1], [B0], [B0 B1], [B0 B1 B2]);
broadcast!([L0 R0, L1 R1, L2 R2], [B0], [B0 B1]);
broadcast!([L0 R0, L1 R1, L2 R2, L3 R3], [B0]);
broadcast!([L0 R0, L1 R1, L2 R2, L3 R3, L4 R4]);
