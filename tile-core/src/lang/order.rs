//! Operations that put the elements of a row in order.

use super::{Axis, Const, Covers, Operand, Shape, Tile};
use crate::element::{Arithmetic, Element, Integer, Real};

/// A tile with the batch axes and rows of `S`, and the columns `C`.
type WithColumns<T, S, C> = Tile<T, <S as Shape>::With<<S as Shape>::Rows, C>>;
type Top<T, S, const K: usize> = WithColumns<T, S, Const<K>>;

impl<T: Element<Compute: Arithmetic>, S: Shape> Tile<T, S> {
    /// The `K` largest values of each row, largest first, and their positions. `K` is from 1 to 1,024.
    ///
    /// NaN comes first, and equals are in the order of their positions. A row of fewer than `K` ends in the lowest value,
    /// at position -1.
    #[doc(alias = "topk", alias = "top_k")]
    pub fn row_top<const K: usize>(self) -> (Top<T::Compute, S, K>, Top<i64, S, K>) {
        let [values, positions] = self.handle.top(K);
        (Tile::new(values), Tile::new(positions))
    }

    /// Going through each row in [`row_top`](Self::row_top)'s order, the position at which `weights` first add up to
    /// `target`. With weights of 1 that is the `target`th largest, and with probabilities the end of a nucleus.
    ///
    /// Only positive weights count, and the position is always one of theirs. It is the last such if they fall short,
    /// and -1 if there is none.
    #[doc(alias = "quantile", alias = "kthvalue", alias = "top_p")]
    pub fn row_cutoff<F: Real, W: Operand<F>, G: Operand<F>>(self, weights: W, target: G) -> Tile<i64, S::PerRow>
    where
        S: Covers<W::Shape>,
        S::PerRow: Covers<G::Shape>,
    {
        Tile::new(self.handle.cutoff(weights.scalar().handle, target.scalar().handle))
    }
}

impl<T: Integer, S: Shape> Tile<T, S> {
    /// Sorts each row of keys, which are positions along `E`: the positions that put it in ascending order, with equal keys
    /// as they were, and where each key's run ends in that order.
    ///
    /// A negative key means "none", and comes after the last end. A key past `E` is a bad index.
    #[doc(alias = "argsort", alias = "bincount")]
    pub fn row_sort<E: Axis>(self) -> (Tile<i64, S>, WithColumns<i64, S, E>) {
        let [order, ends] = self.handle.sort(E::axis());
        (Tile::new(order), Tile::new(ends))
    }
}
