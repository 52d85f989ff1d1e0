//! Kernels with a computed operand, as a user would first write them.

use tile_runtime::kernels::{E2M1, E8m0};
use tile_runtime::prelude::*;

/// The weight formats that have no ready-made kernel.
pub const FORMATS: [&str; 6] = ["nvfp4", "int8_blocks", "int4_minimum", "mxfp8", "fp8_squares", "int4_blocks"];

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

/// 4-bit floats, with an FP8 scale for each 16.
#[tile_kernel]
pub fn nvfp4<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    blocks: In<u8, (N, Groups<K, 2>)>,
    block_scales: In<F8E4M3, (N, Groups<K, 16>)>,
    y: Out<T, (M, N)>,
) {
    let weights = blocks.unpack().elementwise(|code| E2M1[code as usize]) * block_scales;
    y.store(mma(x, weights.cast::<T>().t()).cast());
}

/// Bytes, with a scale for each 32.
#[tile_kernel]
pub fn int8_blocks<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<i8, (N, K)>,
    scales: In<T, (N, Groups<K, 32>)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, (weight.cast::<f32>() * scales).cast::<T>().t()).cast());
}

/// 4-bit steps up from a minimum, with both for each 64.
#[tile_kernel]
pub fn int4_minimum<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<u8, (N, Groups<K, 2>)>,
    scales: In<T, (N, Groups<K, 64>)>,
    minimum: In<T, (N, Groups<K, 64>)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, (weight.unpack().cast::<f32>() * scales + minimum).cast::<T>().t()).cast());
}

/// FP8, with a power of two for each 32.
#[tile_kernel]
pub fn mxfp8<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<F8E4M3, (N, K)>,
    scales: In<u8, (N, Groups<K, 32>)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, (weight * scales.then(E8m0)).cast::<T>().t()).cast());
}

/// FP8, with a scale for each block of 128 by 128.
#[tile_kernel]
pub fn fp8_squares<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<F8E4M3, (N, K)>,
    scales: In<f32, (Groups<N, 128>, Groups<K, 128>)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, (weight * scales).cast::<T>().t()).cast());
}

/// 4-bit codes in bytes, about a zero point of 8, with a scale for each 32.
#[tile_kernel]
pub fn int4_blocks<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<u8, (N, Groups<K, 2>)>,
    scales: In<T, (N, Groups<K, 32>)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, ((weight.unpack().cast::<f32>() - 8.0) * scales).cast::<T>().t()).cast());
}
