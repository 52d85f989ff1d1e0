//! Attention: `y = softmax(q · kᵀ / √D) · v`, over the keys that each query sees. A query that sees none gives zeros.
//!
//! There are `B` sequences of `L` queries and `S` keys. Each of `H` heads of keys and values serves `G` heads of queries.
//! Tensors may be views with any strides, so token-major ones need no copy.

use crate::prelude::*;

/// `1 / √D`.
pub(super) fn scale<D: Dim>() -> Uniform<f32> {
    extent::<D>().cast::<f32>().rsqrt()
}

/// Each query's position counted from the end, so that the last is at -1.
pub(super) fn from_end<L: Dim>() -> Tile<i64, (L, One)> {
    positions::<L>().t() - extent::<L>()
}

/// Every query sees every key.
#[tile_kernel]
pub fn full_attention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let scores = mma(q, k.t()) * scale::<D>();
    y.store(mma(scores.row_softmax().cast::<T>(), v).cast());
}

/// The queries are the last `L` tokens, and each sees the keys up to its own.
#[tile_kernel]
pub fn causal_attention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let sees = positions::<S>().le(from_end::<L>() + extent::<S>());
    let scores = sees.select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), v).cast());
}

/// As [`causal_attention()`], but each query sees only the last `window` of those keys.
#[tile_kernel]
pub fn window_attention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    window: i64,
    y: Out<T, (B, H, G, L, E)>,
) {
    let age = from_end::<L>() + extent::<S>() - positions::<S>();
    let scores = (age.ge(0) & age.lt(window)).select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), v).cast());
}

/// The first `lengths` tokens of each sequence all see each other. The rest are padding, which may hold anything and
/// gives zeros.
#[tile_kernel]
pub fn padded_attention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    lengths: In<i32, (B, One, One, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let is_token = positions::<L>().lt(lengths.cast::<i64>());
    let scores = (is_token & is_token.t()).select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), is_token.t().select(v, T::from_f64(0.0))).cast());
}

/// Causal attention within sequences that lie end to end. `starts` has, for each token, the first of its sequence.
#[tile_kernel]
pub fn packed_attention<T: Float<Compute = f32>, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (H, G, L, D)>,
    k: In<T, (H, One, L, D)>,
    v: In<T, (H, One, L, E)>,
    starts: In<i32, (L,)>,
    y: Out<T, (H, G, L, E)>,
) {
    let key = positions::<L>();
    let sees = key.le(key.t()) & key.ge(starts.t().cast::<i64>());
    let scores = sees.select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), v).cast());
}

/// Causal attention over a cache of which each sequence fills `lengths`. The queries are its last `L` tokens, and the
/// rest of the cache may hold anything.
#[tile_kernel]
pub fn cached_attention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, S, D)>,
    v: In<T, (B, H, One, S, E)>,
    lengths: In<i32, (B, One, One, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let (key, length) = (positions::<S>(), lengths.cast::<i64>());
    let scores = key.le(from_end::<L>() + length).select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), key.t().lt(length).select(v, T::from_f64(0.0))).cast());
}

/// As [`cached_attention()`], for a cache in pages of `PAGE` keys. `k` and `v` have the `P` slots of all pages, and `table`
/// lists each sequence's pages. Entries past a sequence's end are never followed.
#[tile_kernel]
pub fn paged_attention<
    T: Float<Compute = f32>,
    const PAGE: usize,
    B: Dim,
    H: Dim,
    G: Dim,
    L: Dim,
    S: Dim,
    P: Dim,
    D: Dim,
    E: Dim,
>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (H, One, P, D)>,
    v: In<T, (H, One, P, E)>,
    table: In<i32, (B, One, One, One, Groups<S, PAGE>)>,
    lengths: In<i32, (B, One, One, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let (key, length) = (positions::<S>(), lengths.cast::<i64>());
    let slot = key.lt(length).select(table.cast::<i64>() * PAGE as i64 + key % PAGE as i64, -1).t();
    let scores = key.le(from_end::<L>() + length).select(mma(q, k.gather(slot).t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), v.gather(slot)).cast());
}
