//! Matrix products with the epilogues of transformer layers and of classic kernel methods.

use super::rows::Moments;
use crate::prelude::*;

/// `y = gelu_tanh(x · wᵀ + bias)`.
#[tile_kernel]
pub fn bias_gelu<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: In<T, (N,)>,
    y: Out<T, (M, N)>,
) {
    mma(x, w.t()).then(epilogue_chain![Add(bias), GeluTanh, Store(y)]);
}

/// `y = silu(x · gateᵀ) * (x · upᵀ)`.
#[tile_kernel]
pub fn swiglu<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    gate: In<T, (N, K)>,
    up: In<T, (N, K)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x, gate.t()).then(Silu) * mma(x, up.t())).cast());
}

/// [`swiglu()`] with 2:4 sparse weights.
#[tile_kernel]
pub fn sparse_swiglu<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    gate: Sparse<T, (N, K)>,
    up: Sparse<T, (N, K)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x.tiles(), gate.tiles().t()).then(Silu) * mma(x.tiles(), up.tiles().t())).cast());
}

/// [`swiglu()`], quantised to FP8 with one scale for each 128 columns: the result is `y * scales`.
#[tile_kernel]
pub fn swiglu_fp8<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    gate: In<T, (N, K)>,
    up: In<T, (N, K)>,
    y: Out<F8E4M3, (M, N)>,
    scales: Out<f32, (M, Groups<N, 128>)>,
) {
    let h = mma(x, gate.t()).then(Silu) * mma(x, up.t());
    let scale = h.abs().group_max::<128>().maximum(1e-6) / 448.0;
    scales.store(scale);
    y.store((h * scale.recip()).cast());
}

/// `h = x · wᵀ + residual`, with what a following RMSNorm needs: `scaled = h * gain`, and each row's sum of `h²`.
#[tile_kernel]
pub fn residual_rms<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    residual: In<T, (M, N)>,
    gain: In<T, (N,)>,
    h: Out<T, (M, N)>,
    scaled: Out<T, (M, N)>,
    squares: Out<T::Compute, (M,)>,
) {
    let sum = mma(x, w.t()).then(epilogue_chain![Add(residual), Store(h)]);
    scaled.store((sum * gain).cast());
    squares.store((sum * sum).row_sum());
}

/// `y = layernorm(x · wᵀ + bias + residual)`.
#[tile_kernel]
pub fn residual_layernorm<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: In<T, (N,)>,
    residual: In<T, (M, N)>,
    gain: In<T, (N,)>,
    offset: In<T, (N,)>,
    epsilon: f32,
    y: Out<T, (M, N)>,
) {
    y.store((Moments::of(mma(x, w.t()) + bias + residual, epsilon).standardised() * gain + offset).cast());
}

/// `x · wᵀ` as heads of 128 columns, each RMS-normalised and then rotated by its row's angles. Column `i` of a head
/// pairs with column `i + 64`.
#[tile_kernel]
pub fn qknorm_rope<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    gain: In<T, (Const<128>,)>,
    cos: In<f32, (M, Const<64>)>,
    sin: In<f32, (M, Const<64>)>,
    epsilon: f32,
    y: Out<T, (M, N)>,
) {
    let h = mma(x, w.t());
    let h = h * ((h * h).group_mean::<128>() + epsilon).rsqrt() * gain.repeat::<N>();
    let partner = h.swap_columns::<64>();
    let partner = (h.column_index() & 64).eq(0).select(-partner, partner);
    y.store((h * cos.repeat::<N>() + partner * sin.repeat::<N>()).cast());
}

/// The backward pass through a layer and the tanh GELU before it: `dz = (dy · wᵀ) * gelu_tanh'(z)`, and each column's
/// sum of `dz`.
#[tile_kernel]
pub fn dgelu_dbias<T: Float, M: Dim, N: Dim, K: Dim>(
    dy: In<T, (M, K)>,
    w: In<T, (N, K)>,
    z: In<T, (M, N)>,
    dz: Out<T, (M, N)>,
    dbias: Out<T::Compute, (N,)>,
) {
    dbias.store(mma(dy, w.t()).then(epilogue_chain![GeluTanhGrad(z), Store(dz)]).column_sum());
}

/// The cross-entropy of each row of logits `x · wᵀ`, which never reach memory. A negative target has a loss of 0.
#[tile_kernel]
pub fn cross_entropy<T: Float, M: Dim, V: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (V, K)>,
    target: In<i64, (M,)>,
    loss: Out<T::Compute, (M,)>,
) {
    let (logits, target) = (mma(x, w.t()), target.t());
    loss.store(target.lt(0).select(T::Compute::ZERO, logits.row_logsumexp() - logits.pick(target)));
}

/// For each row of `x`, the first of the centroids that are nearest to it. `norms` holds their squared lengths.
#[tile_kernel]
pub fn nearest_centroid<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    centroids: In<T, (N, K)>,
    norms: In<T::Compute, (N,)>,
    nearest: Out<i64, (M,)>,
) {
    // Half the distance has the same order, and takes one instruction for each element.
    nearest.store(norms.mul_add(T::Compute::from_f64(0.5), -mma(x, centroids.t())).row_argmin());
}

/// The Gaussian kernel `exp(-gamma * |x[m] - y[n]|²)`, given the squared lengths of the rows of `x` and of `y`.
#[tile_kernel]
pub fn rbf<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    y: In<T, (N, K)>,
    x_norms: In<f32, (M,)>,
    y_norms: In<f32, (N,)>,
    gamma: f32,
    similarity: Out<T, (M, N)>,
) {
    // Scaling the norms rather than the distance leaves two multiply-adds and `exp2` for each element.
    let rate = gamma * -std::f32::consts::LOG2_E;
    similarity.store((mma(x, y.t()) * (-2.0 * rate) + y_norms.mul_add(rate, x_norms.t() * rate)).exp2().cast());
}
