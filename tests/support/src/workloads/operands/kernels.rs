//! Kernels with a computed operand, as a user would first write them.

use tile_runtime::prelude::*;

#[tile_kernel]
pub fn rmsnorm_gemm<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    gain: In<T, (K,)>,
    epsilon: f32,
    y: Out<T, (M, N)>,
) {
    let normalised = x * ((x * x).row_mean() + epsilon).rsqrt() * gain;
    y.store(mma(normalised.cast::<T>(), w.t()).cast());
}

#[tile_kernel]
pub fn cast_gemm<T: Float, M: Dim, N: Dim, K: Dim>(x: In<f32, (M, K)>, w: In<T, (N, K)>, y: Out<T, (M, N)>) {
    y.store(mma(x.cast::<T>(), w.t()).cast());
}

#[tile_kernel]
pub fn quantize_fp8_fast_gemm<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<F8E4M3, (N, K)>,
    weight_scale: In<f32, (N,)>,
    y: Out<T, (M, N)>,
) {
    let scales = x.abs().row_max().maximum(1e-6) / 448.0;
    let narrow = (x / scales).cast::<F8E4M3>();
    y.store((mma_with(ProductMode::FastAccumulate, narrow, w.t()) * scales * weight_scale).cast());
}
