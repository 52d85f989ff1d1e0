//! Operands and vectors that differ from one run of rows to the next, as a mixture's experts do.

use super::handle::Handle;
use super::{Axis, Covers, EightBit, Factor, IntoTile, Matrix, One, Product, Scaled, Shape, Sparse, Tile, Wide};
use crate::element::{Element, Float, Integer};
use crate::graph::ProductMode;

/// A right operand of [`mma`](super::mma) with one matrix for each group of the left operand's rows.
#[derive(Clone, Copy)]
pub struct Grouped<O> {
    operand: O,
    ends: Handle,
}

/// A product of `(M, K)` and `(K, N)` for each group of K: entry `e` sums over `ends[e - 1]..ends[e]`. It gives the
/// gradient of each expert's weights, as `mma_by_group(dy.t(), x, ends)`.
///
/// An empty group gives zeros. An end that falls, or passes K, is an error at the next synchronisation.
pub fn mma_by_group<T: Factor, M: Axis, K: Axis, N: Axis, E: Axis>(
    left: impl IntoTile<Element = T, Shape = (M, K)>,
    right: impl IntoTile<Element = T, Shape = (K, N)>,
    ends: impl IntoTile<Element: Integer, Shape = (One, E)>,
) -> Tile<T::Sum, (E, M, N)> {
    let product = left.into_tile().handle.product(right.into_tile().handle, T::Sum::TYPE, ProductMode::Full);
    Tile::new(product.with_depth_groups(ends.into_tile().handle, E::axis(), K::axis()))
}

/// The shape of the ends of the groups along the axis `E`: a vector's.
#[diagnostic::on_unimplemented(
    message = "`by_group` needs one end for each entry of `{E}`, but these have shape `{Self}`",
    label = "this must be a vector `({E},)`",
    note = "the groups are the first axis: weights are `(E, N, K)`, a bias `(E, N)`, and their ends `(E,)`"
)]
pub trait EndsOf<E> {}

#[diagnostic::do_not_recommend]
impl<E: Axis> EndsOf<E> for (One, E) {}

/// The shape of a left operand whose rows can be cut into groups.
#[diagnostic::on_unimplemented(
    message = "a grouped product needs a left operand `(M, K)`, but this has shape `{Self}`",
    label = "its rows are what the groups divide",
    note = "reshape a view so that its batch axes are part of its rows"
)]
pub trait Groupable<Right> {
    /// The right operand. With any other shape it stays unknown, so the product does not fail too.
    type Output;

    #[doc(hidden)]
    fn pass(right: Right) -> Self::Output;
}

#[diagnostic::do_not_recommend]
impl<M: Wide, K, Right> Groupable<Right> for (M, K) {
    type Output = Right;

    fn pass(right: Right) -> Right {
        right
    }
}

macro_rules! by_group {
    ($([$($generics:tt)*] $Operand:ty;)*) => {$(
        impl<E: Axis, R: Axis, C: Axis, $($generics)*> $Operand {
            /// One matrix for each group: rows `ends[e - 1]..ends[e]` of the left operand meet entry `e`.
            ///
            /// Groups may be empty, and rows past the last end give zeros. An end that falls, or passes the last row,
            /// is an error at the next synchronisation.
            pub fn by_group(self, ends: impl IntoTile<Element: Integer, Shape: EndsOf<E>>) -> Grouped<Self> {
                Grouped { operand: self, ends: ends.into_tile().handle }
            }
        }
    )*};
}

by_group! {
    [T: Element] Tile<T, (E, R, C)>;
    [T: Element] Sparse<T, (E, R, C)>;
    [O: Matrix<Shape = (E, R, C)>] Scaled<O>;
}

impl<T: Element, E: Axis, N: Axis> Tile<T, (E, N)> {
    /// One row for each group, such as an expert's bias: rows `ends[e - 1]..ends[e]` of whatever tile this is combined
    /// with see row `e`, and rows past the last end see zeros.
    ///
    /// Until it meets such a tile, the result can only be used element by element.
    pub fn by_group(self, ends: impl IntoTile<Element: Integer, Shape: EndsOf<E>>) -> Tile<T, (One, N)> {
        Tile::new(self.handle.by_group(ends.into_tile().handle))
    }
}

impl<O: Matrix> Grouped<O> {
    /// Each matrix with its rows and columns exchanged.
    #[doc(alias = "transpose")]
    pub fn t(self) -> Grouped<O::Transposed> {
        Grouped { operand: self.operand.transposed(), ends: self.ends }
    }
}

impl<T: EightBit, S: Shape> Grouped<Tile<T, S>> {
    /// The matrices with scales that broadcast to all of them together, as [`Tile::scaled`].
    pub fn scaled<V: IntoTile<Element: Float>>(self, scales: V) -> Grouped<Scaled<Tile<T, S>>>
    where
        S: Covers<V::Shape>,
    {
        Grouped { operand: self.operand.scaled(scales), ends: self.ends }
    }
}

// One impl for each kind of operand: rustc would follow a generic one into itself for ever.
macro_rules! grouped_operands {
    ($($Operand:ty),*) => {$(
        impl<A, T, S, Right, Sum, E, M, N> Product<Grouped<$Operand>> for A
        where
            A: Matrix<Shape: Groupable<$Operand, Output = Right>> + Product<Right, Output = Tile<Sum, (E, M, N)>>,
        {
            type Output = Tile<Sum, (M, N)>;

            fn product(self, right: Grouped<$Operand>, mode: ProductMode) -> Self::Output {
                Tile::new(self.product(A::Shape::pass(right.operand), mode).handle.with_groups(right.ends))
            }
        }
    )*};
}

grouped_operands!(Tile<T, S>, Sparse<T, S>, Scaled<Tile<T, S>>, Scaled<Sparse<T, S>>);
