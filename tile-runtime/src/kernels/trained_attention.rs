//! Attention for training. The forward pass keeps each row's logsumexp, and the backward pass computes the scores again.

use super::Dropout;
use super::attention::{from_end, scale};
use crate::prelude::*;

type Mask<B, H, G, L, S> = Tile<bool, (B, H, G, L, S)>;

/// One attention, from which a kernel with any mask takes either pass.
pub struct Attention<T: Float, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim> {
    /// The queries, of which `G` heads share one of keys and values.
    pub q: In<T, (B, H, G, L, D)>,
    /// The keys.
    pub k: In<T, (B, H, One, S, D)>,
    /// The values.
    pub v: In<T, (B, H, One, S, E)>,
    /// Which keys each query sees, unless it sees them all.
    pub sees: Option<Mask<B, H, G, L, S>>,
    /// What drops weights after the softmax.
    pub dropout: Option<Dropout>,
}

impl<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim>
    Attention<T, B, H, G, L, S, D, E>
{
    /// Stores the output, and what the backward pass needs beside it.
    pub fn forward(&self, y: Out<T, (B, H, G, L, E)>, logsumexp: Out<f32, (B, H, G, L, One)>) {
        let scores = self.seen(self.scores(), f32::NEG_INFINITY);
        y.store(self.scaled_up(mma(self.kept(scores.row_softmax()).cast::<T>(), self.v)).cast());
        logsumexp.store(scores.row_logsumexp());
    }

    /// Stores the gradients, given what [`forward`](Self::forward) stored.
    pub fn backward(
        &self,
        y: In<T, (B, H, G, L, E)>,
        logsumexp: In<f32, (B, H, G, L, One)>,
        dy: In<T, (B, H, G, L, E)>,
        dq: Out<T, (B, H, G, L, D)>,
        dk: Out<T, (B, H, One, S, D)>,
        dv: Out<T, (B, H, One, S, E)>,
    ) {
        let weights = self.seen((self.scores() - logsumexp).exp(), 0.0);
        let dweights = self.kept(self.scaled_up(mma(dy, self.v.t())));
        let dscores = (weights * (dweights - (dy * y).row_sum())).cast::<T>();
        dq.store((mma(dscores, self.k) * scale::<D>()).cast());
        dk.store((mma(dscores.t(), self.q).sum_to::<(B, H, One, S, D)>() * scale::<D>()).cast());
        dv.store(self.scaled_up(mma(self.kept(weights).cast::<T>().t(), dy).sum_to::<(B, H, One, S, E)>()).cast());
    }

    fn scores(&self) -> Tile<f32, (B, H, G, L, S)> {
        mma(self.q, self.k.t()) * scale::<D>()
    }

    fn seen(&self, tile: Tile<f32, (B, H, G, L, S)>, otherwise: f32) -> Tile<f32, (B, H, G, L, S)> {
        self.sees.map_or(tile, |sees| sees.select(tile, otherwise))
    }

    fn kept(&self, tile: Tile<f32, (B, H, G, L, S)>) -> Tile<f32, (B, H, G, L, S)> {
        self.dropout.map_or(tile, |dropout| dropout.keeps::<(B, H, G, L, S)>().select(tile, 0.0))
    }

    fn scaled_up<A: Axis, M: Dim, N: Dim>(&self, tile: Tile<f32, (B, H, A, M, N)>) -> Tile<f32, (B, H, A, M, N)> {
        self.dropout.map_or(tile, |dropout| tile * dropout.scale())
    }
}

fn mask<const CAUSAL: bool, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim>() -> Option<Mask<B, H, G, L, S>> {
    CAUSAL.then(|| positions::<S>().le(from_end::<L>() + extent::<S>()).broadcast())
}

/// [`full_attention`](super::full_attention()) or [`causal_attention`](super::causal_attention()), with each row's logsumexp.
#[tile_kernel]
pub fn attention_forward<
    T: Float<Compute = f32>,
    const CAUSAL: bool,
    B: Dim,
    H: Dim,
    G: Dim,
    L: Dim,
    S: Dim,
    D: Dim,
    E: Dim,
>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    y: Out<T, (B, H, G, L, E)>,
    logsumexp: Out<f32, (B, H, G, L, One)>,
) {
    Attention { q, k, v, sees: mask::<CAUSAL, B, H, G, L, S>(), dropout: None }.forward(y, logsumexp);
}

/// The gradients of [`attention_forward`](attention_forward()). The same call gives the same bits each time.
#[tile_kernel]
pub fn attention_backward<
    T: Float<Compute = f32>,
    const CAUSAL: bool,
    B: Dim,
    H: Dim,
    G: Dim,
    L: Dim,
    S: Dim,
    D: Dim,
    E: Dim,
>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    y: In<T, (B, H, G, L, E)>,
    logsumexp: In<f32, (B, H, G, L, One)>,
    dy: In<T, (B, H, G, L, E)>,
    dq: Out<T, (B, H, G, L, D)>,
    dk: Out<T, (B, H, One, S, D)>,
    dv: Out<T, (B, H, One, S, E)>,
) {
    Attention { q, k, v, sees: mask::<CAUSAL, B, H, G, L, S>(), dropout: None }.backward(y, logsumexp, dy, dq, dk, dv);
}

/// As [`attention_forward`](attention_forward()), with a share `rate` of the weights dropped.
#[tile_kernel]
pub fn dropout_attention_forward<
    T: Float<Compute = f32>,
    const CAUSAL: bool,
    B: Dim,
    H: Dim,
    G: Dim,
    L: Dim,
    S: Dim,
    D: Dim,
    E: Dim,
>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    rate: f32,
    seed: i64,
    offset: In<i64, (One,)>,
    y: Out<T, (B, H, G, L, E)>,
    logsumexp: Out<f32, (B, H, G, L, One)>,
) {
    let (sees, dropout) = (mask::<CAUSAL, B, H, G, L, S>(), Some(Dropout::new(rate, seed, offset)));
    Attention { q, k, v, sees, dropout }.forward(y, logsumexp);
}

/// The gradients of [`dropout_attention_forward`](dropout_attention_forward()), given the same `seed` and `offset`.
#[tile_kernel]
pub fn dropout_attention_backward<
    T: Float<Compute = f32>,
    const CAUSAL: bool,
    B: Dim,
    H: Dim,
    G: Dim,
    L: Dim,
    S: Dim,
    D: Dim,
    E: Dim,
>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    rate: f32,
    seed: i64,
    offset: In<i64, (One,)>,
    y: In<T, (B, H, G, L, E)>,
    logsumexp: In<f32, (B, H, G, L, One)>,
    dy: In<T, (B, H, G, L, E)>,
    dq: Out<T, (B, H, G, L, D)>,
    dk: Out<T, (B, H, One, S, D)>,
    dv: Out<T, (B, H, One, S, E)>,
) {
    let (sees, dropout) = (mask::<CAUSAL, B, H, G, L, S>(), Some(Dropout::new(rate, seed, offset)));
    Attention { q, k, v, sees, dropout }.backward(y, logsumexp, dy, dq, dk, dv);
}
