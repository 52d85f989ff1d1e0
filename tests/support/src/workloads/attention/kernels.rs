//! Variants of attention, and a small MLP, as a user would write them.

use tile_runtime::prelude::*;

pub const FURTHER: [&str; 6] = ["prefix", "chunked", "streaming", "nearby", "forgetting", "squared_relu"];
/// The tokens that `streaming` always sees.
pub const FIRST_TOKENS: usize = 4;

fn scale<D: Dim>() -> Uniform<f32> {
    extent::<D>().cast::<f32>().rsqrt()
}

/// How many tokens before each query each key is.
fn ages<L: Dim>() -> Tile<i64, (L, L)> {
    positions::<L>().t() - positions::<L>()
}

#[tile_kernel]
pub fn softcap<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    cap: f32,
    y: Out<T, (B, H, G, L, E)>,
) {
    let capped = (mma(q, k.t()) * (scale::<D>() / cap)).tanh() * cap;
    y.store(mma(ages::<L>().ge(0).select(capped, f32::NEG_INFINITY).row_softmax().cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn alibi<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    slopes: In<f32, (H, G, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let scores = mma(q, k.t()) * scale::<D>() - slopes * ages::<L>().cast::<f32>();
    y.store(mma(ages::<L>().ge(0).select(scores, f32::NEG_INFINITY).row_softmax().cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn bias<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    bias: In<T, (H, G, L, L)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    y.store(mma((mma(q, k.t()) * scale::<D>() + bias).row_softmax().cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn documents<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    documents: In<i32, (L,)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let sees = ages::<L>().ge(0) & documents.t().eq(documents);
    let scores = sees.select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    y.store(mma(scores.row_softmax().cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn sinks<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    sinks: In<f32, (H, G, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let scores = ages::<L>().ge(0).select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    let largest = scores.row_max().maximum(sinks);
    let weights = (scores - largest).exp();
    y.store(mma((weights / (weights.row_sum() + (sinks - largest).exp())).cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn sigmoid<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let weights = (mma(q, k.t()) * scale::<D>() - extent::<L>().cast::<f32>().ln()).then(Sigmoid);
    y.store(mma(ages::<L>().ge(0).select(weights, 0.0).cast::<T>(), v).cast());
}

#[tile_kernel]
pub fn retention<T: Float<Compute = f32>, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    log_decays: In<T, (H, G, One, One)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let weights = mma(q, k.t()) * scale::<D>() * (log_decays * ages::<L>().cast::<f32>()).exp();
    y.store(mma(ages::<L>().ge(0).select(weights, 0.0).cast::<T>(), v).cast());
}

/// Variants that were written once the loop was tuned. `span` is the length of the prefix, a chunk or a window, and `gates`
/// has a running sum of logarithms for each token.
#[tile_kernel]
pub fn further<T: Float<Compute = f32>, const KIND: usize, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    gates: In<f32, (L,)>,
    span: i64,
    y: Out<T, (B, H, G, L, E)>,
) {
    let (scores, key, age) = (mma(q, k.t()) * scale::<D>(), positions::<L>(), ages::<L>());
    let softmax = |sees: Tile<bool, (L, L)>, scores| sees.select(scores, f32::NEG_INFINITY).row_softmax();
    let weights = match FURTHER[KIND] {
        "prefix" => softmax(age.ge(0) | key.lt(span), scores),
        "chunked" => softmax(age.ge(0) & key.ge(key.t() / span * span), scores),
        "streaming" => softmax(age.ge(0) & (age.lt(span) | key.lt(FIRST_TOKENS as i64)), scores),
        "nearby" => softmax(age.abs().lt(span), scores),
        "forgetting" => softmax(age.ge(0), scores + (gates.t() - gates)),
        _ => {
            let positive = age.ge(0).select(scores.maximum(0.0), 0.0);
            positive * positive
        }
    };
    y.store(mma(weights.cast::<T>(), v).cast());
}

/// Causal attention with the other usual spellings of softmax.
#[tile_kernel]
pub fn spelled<T: Float<Compute = f32>, const WAY: usize, B: Dim, H: Dim, G: Dim, L: Dim, D: Dim, E: Dim>(
    q: In<T, (B, H, G, L, D)>,
    k: In<T, (B, H, One, L, D)>,
    v: In<T, (B, H, One, L, E)>,
    y: Out<T, (B, H, G, L, E)>,
) {
    let scores = ages::<L>().ge(0).select(mma(q, k.t()) * scale::<D>(), f32::NEG_INFINITY);
    let weights = (scores - scores.row_max()).exp();
    let sums = match WAY {
        0 => mma((weights / weights.row_sum()).cast::<T>(), v),
        1 => mma((weights * weights.row_sum().recip()).cast::<T>(), v),
        2 => mma(weights.cast::<T>(), v) / weights.row_sum(),
        _ => mma((scores - scores.row_logsumexp()).exp().cast::<T>(), v),
    };
    y.store(sums.cast());
}

#[tile_kernel]
pub fn low_rank<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    narrow: In<T, (Const<16>, K)>,
    widen: In<T, (N, Const<16>)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x, w.t()) + mma(mma(x, narrow.t()).cast::<T>(), widen.t())).cast());
}

#[tile_kernel]
pub fn mlp<T: Float, M: Dim, K: Dim, N: Dim>(
    x: In<T, (M, K)>,
    up: In<T, (N, K)>,
    up_bias: In<T, (N,)>,
    down: In<T, (K, N)>,
    down_bias: In<T, (K,)>,
    y: Out<T, (M, K)>,
) {
    let hidden = mma(x, up.t()).then(epilogue_chain![Add(up_bias), GeluTanh]);
    y.store((mma(hidden.cast::<T>(), down.t()) + down_bias).cast());
}
