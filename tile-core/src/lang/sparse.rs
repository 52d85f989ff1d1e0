//! 2:4 sparse operands.

use super::handle::declare;
use super::{In, InOut, IntoTile, Matrix, Product, Shape, TensorShape, Tile};
use crate::element::Element;
use crate::graph::{ProductMode, Role};

/// A tensor that the kernel reads, with at most two non-zeros in each group of four along its last axis. It is
/// launched with a `SparseTensor`.
///
/// [`mma`](super::mma) takes it on either side. Where that sums along the last axis and the target has a sparse
/// instruction, the zeros cost nothing; otherwise the plan expands it first.
pub struct Sparse<T, S>(Tile<T, S>);

impl<T, S> Clone for Sparse<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Sparse<T, S> {}

impl<T: Element, S: Shape + TensorShape<Tiles = S>> Sparse<T, S> {
    #[doc(hidden)]
    pub fn declare(name: &str) -> Self {
        Self(Tile::new(declare(name, Role::Sparse, T::TYPE, S::declared()).load()))
    }
}

impl<T: Element, S: Shape> Sparse<T, S> {
    /// The tensor's elements, as an operand of a product.
    pub fn tiles(self) -> Self {
        self
    }

    /// The operand with its rows and columns exchanged.
    #[doc(alias = "transpose")]
    pub fn t(self) -> Sparse<T, S::With<S::Columns, S::Rows>> {
        Sparse(self.0.t())
    }

    /// The elements with their zeros, as an ordinary tile.
    pub fn expand(self) -> Tile<T, S> {
        self.0
    }
}

impl<T: Element, S: Shape> IntoTile for Sparse<T, S> {
    type Element = T;
    type Shape = S;

    fn into_tile(self) -> Tile<T, S> {
        self.0
    }
}

impl<T: Element, S: Shape> Matrix for Sparse<T, S> {
    type Shape = S;
    type Transposed = Sparse<T, S::With<S::Columns, S::Rows>>;

    fn transposed(self) -> Self::Transposed {
        self.t()
    }
}

impl<A: Product<Tile<T, S>>, T: Element, S: Shape> Product<Sparse<T, S>> for A
where
    Sparse<T, S>: PairsWith<A>,
{
    type Output = A::Output;

    fn product(self, right: Sparse<T, S>, mode: ProductMode) -> Self::Output {
        self.product(right.0, mode)
    }
}

/// A sparse operand, and the other one. It stands in for [`Dense`] so that rustc shows its message.
#[diagnostic::on_unimplemented(
    message = "`mma` takes one sparse operand at most, but both are `Sparse`",
    label = "the other operand is sparse too",
    note = "declare one of them `In`, or call `.expand()` on it"
)]
pub trait PairsWith<Other> {}

#[diagnostic::do_not_recommend]
impl<T, S, Other: Dense> PairsWith<Other> for Sparse<T, S> {}

/// An operand that a sparse one can be multiplied with.
pub trait Dense {}

#[diagnostic::do_not_recommend]
impl<T, S> Dense for Tile<T, S> {}
#[diagnostic::do_not_recommend]
impl<T, S: TensorShape> Dense for In<T, S> {}
#[diagnostic::do_not_recommend]
impl<T, S: TensorShape> Dense for InOut<T, S> {}
