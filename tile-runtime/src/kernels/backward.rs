//! Backward passes. Each takes `dy`, the gradient of its forward kernel's output, and gives those of its inputs.

use crate::prelude::*;

/// The gradients of [`rmsnorm`](super::rmsnorm()), in one pass. Any `dresidual` is added to `dx`.
#[tile_kernel]
pub fn rmsnorm_backward<T: Float, M: Dim, N: Dim>(
    x: In<T, (M, N)>,
    gain: In<T, (N,)>,
    epsilon: f32,
    dy: In<T, (M, N)>,
    dresidual: Option<In<T, (M, N)>>,
    dx: Out<T, (M, N)>,
    dgain: Out<T::Compute, (N,)>,
) {
    let scale = ((x * x).row_mean() + epsilon.cast::<T::Compute>()).rsqrt();
    let along = (dy * gain * x).row_mean() * scale * scale;
    ((dy * gain - x * along) * scale).then(epilogue_chain![dresidual.map(Add), Store(dx)]);
    dgain.store((dy * x * scale).column_sum());
}

/// The gradients of [`layernorm`](super::layernorm()), in one pass. Any `dresidual` is added to `dx`.
#[tile_kernel]
pub fn layernorm_backward<T: Float, M: Dim, N: Dim>(
    x: In<T, (M, N)>,
    gain: In<T, (N,)>,
    epsilon: f32,
    dy: In<T, (M, N)>,
    dresidual: Option<In<T, (M, N)>>,
    dx: Out<T, (M, N)>,
    dgain: Out<T::Compute, (N,)>,
    doffset: Out<T::Compute, (N,)>,
) {
    let moments = super::rows::Moments::of(x.cast::<T::Compute>(), epsilon);
    let (standard, scaled) = (moments.standardised(), dy * gain);
    let mean = scaled.row_mean();
    // The mean of `scaled * standard`, from sums that need not wait for the variance.
    let along = ((scaled * moments.centred).row_mean() - mean * moments.rest) * moments.scale;
    ((scaled - mean - standard * along) * moments.scale).then(epilogue_chain![dresidual.map(Add), Store(dx)]);
    dgain.store((dy * standard).column_sum());
    doffset.store(dy.column_sum());
}

/// The gradients of [`cross_entropy`](super::cross_entropy()), given the `loss` that it stored. The gradient of the logits
/// passes through the workspace, in `T`.
#[tile_kernel]
pub fn cross_entropy_backward<T: Float, M: Dim, V: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (V, K)>,
    target: In<i64, (M,)>,
    loss: In<T::Compute, (M,)>,
    dloss: In<T::Compute, (M,)>,
    dx: Out<T, (M, K)>,
    dw: Out<T, (V, K)>,
) {
    let (target, loss) = (target.t(), loss.t());
    let logsumexp = loss + (x * w.gather(target)).row_sum();
    // The target's own chance is nearly 1 where the loss is small, so its distance from 1 is taken from the loss.
    let chances = positions::<V>().eq(target).select((-loss).exp_m1(), (mma(x, w.t()) - logsumexp).exp());
    let dlogits = target.lt(0).select(T::Compute::ZERO, chances * dloss.t()).cast::<T>();
    dx.store(mma(dlogits, w).cast());
    dw.store(mma(dlogits.t(), x).cast());
}

/// `y = table[tokens]`. A negative token gives zeros.
#[tile_kernel]
pub fn embedding<T: Element, V: Dim, M: Dim, N: Dim>(table: In<T, (V, N)>, tokens: In<i64, (M,)>, y: Out<T, (M, N)>) {
    y.store(table.gather(tokens));
}

/// Adds the gradient of [`embedding`](embedding()) to `dtable`, of which it touches only the tokens' rows.
#[tile_kernel]
pub fn embedding_backward<T: Float, G: Float<Compute = T::Compute>, V: Dim, M: Dim, N: Dim>(
    tokens: In<i64, (M,)>,
    dy: In<T, (M, N)>,
    dtable: InOut<G, (V, N)>,
) {
    dtable.scatter(tokens).accumulate(dy);
}

/// The gradients of [`grouped_gemm`](super::grouped_gemm()). Rows past the last end have none.
#[tile_kernel]
pub fn grouped_gemm_backward<T: Float, M: Dim, E: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (E, N, K)>,
    ends: In<i32, (E,)>,
    dy: In<T, (M, N)>,
    dx: Out<T, (M, K)>,
    dw: Out<T, (E, N, K)>,
) {
    dx.store(mma(dy, w.by_group(ends)).cast());
    dw.store(mma_by_group(dy.t(), x, ends).cast());
}
