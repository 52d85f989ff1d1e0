//! The kernels that are not ready-made.

use tile_runtime::prelude::*;

/// Evaluates `$body` with `$NAME` as a constant that equals `$value`, which must be one of `$known`.
macro_rules! with_const {
    ($what:literal, $value:expr, [$($known:literal),*], $NAME:ident => $body:expr) => {
        match $value {
            $($known => {
                const $NAME: usize = $known;
                $body
            })*
            other => anyhow::bail!("{} is {other}, and not one of {:?}", $what, [$($known),*]),
        }
    };
}
pub(crate) use with_const;

#[tile_kernel]
pub fn convert<Stored: Element, T: Element, N: Dim>(x: In<Stored, (N,)>, y: Out<T, (N,)>) {
    y.store(x.cast());
}

/// Rounds weights to the nearest of 16 even levels in each group, packed as `linear_int4` takes them.
#[tile_kernel]
pub fn quantise<T: Float<Compute = f32>, const GROUP: usize, N: Dim, K: Dim>(
    w: In<T, (N, K)>,
    packed: Out<i32, (N, Groups<K, 8>)>,
    scales: Out<T, (N, Groups<K, GROUP>)>,
) {
    let scale = (w.abs().group_max::<GROUP>() / 7.5).cast::<T>();
    let level = scale.gt(0.0).select(w / scale, 0.0).round_ties_even().maximum(-8.0).minimum(7.0);
    scales.store(scale);
    packed.store(((level.cast::<i32>() + 8) << ((positions::<K>().cast::<i32>() & 7) * 4)).group_sum::<8>());
}

#[tile_kernel]
pub fn embed<T: Float, V: Dim, M: Dim, N: Dim>(table: In<T, (V, N)>, tokens: In<i32, (M,)>, y: Out<f32, (M, N)>) {
    y.store(table.gather(tokens).cast());
}

/// The ready-made `gemm` would round these to `T`.
#[tile_kernel]
pub fn logits<T: Float<Compute = f32>, M: Dim, V: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (V, K)>,
    y: Out<f32, (M, V)>,
) {
    y.store(mma(x, w.t()));
}

#[tile_kernel]
pub fn add_bias<T: Float<Compute = f32>, M: Dim, N: Dim>(bias: In<T, (N,)>, y: InOut<T, (M, N)>) {
    y.store((y + bias).cast());
}

#[tile_kernel]
pub fn gate<T: Float<Compute = f32>, M: Dim, N: Dim>(gate: In<T, (M, N)>, up: In<T, (M, N)>, y: Out<T, (M, N)>) {
    y.store((gate.then(Silu) * up).cast());
}

/// Adds any `update` to the residual stream, and gives the stream's RMSNorm.
#[tile_kernel]
pub fn add_and_norm<T: Float<Compute = f32>, M: Dim, N: Dim>(
    update: Option<In<T, (M, N)>>,
    stream: InOut<f32, (M, N)>,
    gain: In<T, (N,)>,
    epsilon: f32,
    y: Out<T, (M, N)>,
) {
    let sum = stream.then(epilogue_chain![update.map(Add), update.map(|_| Store(stream))]);
    y.store((sum * ((sum * sum).row_mean() + epsilon).rsqrt() * gain).cast());
}

/// The rotation of each token's columns, which all heads and layers share.
#[tile_kernel]
pub fn rotation<M: Dim, D: Dim>(
    positions: In<i32, (M,)>,
    frequencies: In<f32, (D,)>,
    cos: Out<f32, (M, D)>,
    sin: Out<f32, (M, D)>,
) {
    let angles = positions.t().cast::<f32>() * frequencies;
    cos.store(angles.cos());
    sin.store(angles.sin());
}

/// Norms and rotates queries and keys, where the model does, and puts keys and values in their `slots` of the cache.
/// Column `i` of a head turns with column `i + HALF`.
#[tile_kernel]
pub fn place_heads<T: Float<Compute = f32>, const HALF: usize, Q: Dim, H: Dim, M: Dim, P: Dim, D: Dim>(
    q: InOut<T, (Q, M, D)>,
    k: In<T, (H, M, D)>,
    v: In<T, (H, M, D)>,
    q_gain: Option<In<T, (D,)>>,
    k_gain: Option<In<T, (D,)>>,
    epsilon: f32,
    rotates: bool,
    cos: In<f32, (M, D)>,
    sin: In<f32, (M, D)>,
    slots: In<i32, (M,)>,
    keys: Out<T, (H, P, D)>,
    values: Out<T, (H, P, D)>,
) {
    let turn = rotates.then_some((cos, sin));
    q.store(prepared::<T, HALF, _, _, _>(q.cast(), q_gain, epsilon, turn).cast());
    keys.scatter(slots).store(prepared::<T, HALF, _, _, _>(k.cast(), k_gain, epsilon, turn).cast());
    values.scatter(slots).store(v);
}

/// A tensor with a value for each token and each column of a head.
type PerToken<M, D> = In<f32, (M, D)>;

fn prepared<T: Float<Compute = f32>, const HALF: usize, H: Dim, M: Dim, D: Dim>(
    x: Tile<f32, (H, M, D)>,
    gain: Option<In<T, (D,)>>,
    epsilon: Uniform<f32>,
    turn: Option<(PerToken<M, D>, PerToken<M, D>)>,
) -> Tile<f32, (H, M, D)> {
    let x = gain.map_or(x, |gain| x * ((x * x).row_mean() + epsilon).rsqrt() * gain);
    turn.map_or(x, |(cos, sin)| x * cos + x.swap_columns::<HALF>() * sin)
}
