//! `y = x · wᵀ` for quantised weights, in the tensors that checkpoints store. Each weight is decoded in `f32`, and rounded
//! once to the type of `x`.

use crate::lang::EightBit;
use crate::prelude::*;

/// The values of bitsandbytes' NF4 codes.
pub const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// The values of the 4-bit float of the OCP's microscaling formats.
pub const E2M1: [f32; 16] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0];

/// The value of a microscaling format's scale: 2 to the power of `code - 127`, or NaN for 255.
#[epilogue_node]
pub fn e8m0(code: u8) -> f32 {
    // The least is subnormal in `f32`. The most comes out infinite, and zero times that is NaN.
    let power = f32::from_bits(((code as u32) << 23).max(1 << 22));
    power.mul_add(0.0, power)
}

/// 8-bit weights, such as `i8` or FP8, with a scale for each output. They convert exactly, so the scale follows the sum.
#[tile_kernel]
pub fn linear_8bit<T: Float<Compute = f32>, W: EightBit, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<W, (N, K)>,
    weight_scale: In<T, (N, One)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x, weight.cast::<T>().t()) * weight_scale.t()).cast());
}

/// The `pack-quantized` format of compressed-tensors, with 4 bits. Only asymmetric files have zero points.
#[tile_kernel]
pub fn linear_int4<T: Float<Compute = f32>, const GROUP: usize, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight_packed: In<i32, (N, Groups<K, 8>)>,
    weight_scale: In<T, (N, Groups<K, GROUP>)>,
    weight_zero_point: Option<In<i32, (Groups<N, 8>, Groups<K, GROUP>)>>,
    y: Out<T, (M, N)>,
) {
    let codes = weight_packed.unpack().cast::<f32>();
    let levels = weight_zero_point.map_or(codes - 8.0, |zeros| codes - zeros.t().unpack().t().cast::<f32>());
    y.store(mma(x, (levels * weight_scale).cast::<T>().t()).cast());
}

/// GPTQ with 4 bits. With act-order, `g_idx` gives each input's group. Format `gptq_v2` stores each zero point, and `gptq`
/// one less, so that its 15 means 16, as in AutoGPTQ.
#[tile_kernel]
pub fn linear_gptq<T: Float<Compute = f32>, const GROUP: usize, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    qweight: In<i32, (Groups<K, 8>, N)>,
    qzeros: In<i32, (Groups<K, GROUP>, Groups<N, 8>)>,
    scales: In<T, (Groups<K, GROUP>, N)>,
    g_idx: Option<In<i32, (K,)>>,
    is_v2: bool,
    y: Out<T, (M, N)>,
) {
    let codes = qweight.t().unpack().t().cast::<f32>();
    let zeros = (qzeros.unpack() + u8::from(!is_v2)).cast::<f32>();
    let weights = match g_idx {
        Some(groups) => (codes - zeros.gather(groups)) * scales.gather(groups),
        None => (codes - zeros) * scales,
    };
    y.store(mma(x, weights.cast::<T>()).cast());
}

/// The codes of AWQ's words, whose low half has the even columns and whose high half the odd.
fn unpack_awq<R: Axis, N: Dim>(words: Tile<i32, (R, Groups<N, 8>)>) -> Tile<f32, (R, N)> {
    let column = positions::<N>().cast::<i32>();
    ((words >> ((column & 1) * 16 + (column & 6) * 2)) & 15).cast()
}

/// AWQ's `GEMM` format.
#[tile_kernel]
pub fn linear_awq<T: Float<Compute = f32>, const GROUP: usize, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    qweight: In<i32, (K, Groups<N, 8>)>,
    qzeros: In<i32, (Groups<K, GROUP>, Groups<N, 8>)>,
    scales: In<T, (Groups<K, GROUP>, N)>,
    y: Out<T, (M, N)>,
) {
    let weights = (unpack_awq(qweight.tiles()) - unpack_awq(qzeros.tiles())) * scales;
    y.store(mma(x, weights.cast::<T>()).cast());
}

/// NF4 from bitsandbytes, whose flat tensors are reshaped to rows. A byte has its first code in the high bits.
#[tile_kernel]
pub fn linear_nf4<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    weight: In<u8, (N, Groups<K, 2>)>,
    absmax: In<f32, (N, Groups<K, 64>)>,
    y: Out<T, (M, N)>,
) {
    let levels = weight.unpack().swap_columns::<1>().elementwise(|code| NF4[code as usize]);
    y.store(mma(x, (levels * absmax).cast::<T>().t()).cast());
}

/// The `absmax` that [`linear_nf4()`] takes, from one that bitsandbytes has quantised in its turn.
#[tile_kernel]
pub fn nf4_absmax<B: Dim>(
    absmax: In<u8, (B,)>,
    nested_quant_map: In<f32, (Const<256>,)>,
    nested_absmax: In<f32, (Groups<B, 256>,)>,
    nested_offset: f32,
    y: Out<f32, (B,)>,
) {
    y.store(nested_quant_map.t().gather(absmax).t() * nested_absmax + nested_offset);
}

/// MXFP4 as gpt-oss and compressed-tensors store it, with neighbours in a byte and the scales apart.
#[tile_kernel]
pub fn linear_mxfp4<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    blocks: In<u8, (N, Groups<K, 2>)>,
    scales: In<u8, (N, Groups<K, 32>)>,
    y: Out<T, (M, N)>,
) {
    let weights = blocks.unpack().elementwise(|code| E2M1[code as usize]) * scales.then(E8m0);
    y.store(mma(x, weights.cast::<T>().t()).cast());
}

/// [`experts`](super::experts()) with such weights.
#[tile_kernel]
pub fn experts_mxfp4<T: Float<Compute = f32>, Tokens: Dim, M: Dim, E: Dim, N: Dim, K: Dim>(
    tokens: In<T, (Tokens, K)>,
    rows: In<i32, (M,)>,
    ends: In<i32, (E,)>,
    blocks: In<u8, (E, N, Groups<K, 2>)>,
    scales: In<u8, (E, N, Groups<K, 32>)>,
    y: Out<T, (M, N)>,
) {
    let weights = blocks.unpack().elementwise(|code| E2M1[code as usize]) * scales.then(E8m0);
    y.store(mma(tokens.gather(rows), weights.cast::<T>().by_group(ends).t()).cast());
}
