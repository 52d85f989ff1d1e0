//! Every ready-made kernel, at a size for which the planner takes its largest tiles.

use tile_runtime::plan::{Plan, Problem};
use tile_runtime::prelude::{bf16, f16};
use tile_runtime::target::Limits;
use tile_runtime::{Kernel, Result, Target, kernels};

/// A kernel, by a function that records it.
pub type Recorded = fn() -> Result<&'static Kernel>;

macro_rules! listed {
    ($($name:ident<$($type:tt),+>($($variant:expr),*)),* $(,)?) => {
        &[$((stringify!($name), || kernels::$name::kernel::<$($type),+>($($variant),*))),*]
    };
}

pub const READY_MADE: &[(&str, Recorded)] = listed![
    add<bf16, f32, bf16>(),
    attention_backward<bf16, true>(),
    attention_forward<bf16, true>(),
    batched_matmul<f16>(),
    bias_gelu<bf16>(),
    cached_attention<f16>(),
    causal_attention<bf16>(),
    cross_entropy<bf16>(),
    cumsum<f32>(),
    dgelu_dbias<bf16>(),
    dropout<bf16>(true),
    embedding_backward<bf16, f32>(),
    experts<bf16>(),
    experts_mxfp4<bf16>(),
    fp8_block_scaled<bf16>(),
    fp8_rowwise<bf16>(),
    fp8_rowwise_fast<bf16>(),
    full_attention<f16>(),
    gemm<bf16>(),
    grouped_gemm_backward<bf16>(),
    int8_dequant<bf16>(),
    layernorm<bf16>(),
    layernorm_backward<bf16>(true),
    linear<f16>(true),
    linear_8bit<bf16, i8>(),
    linear_awq<f16, 128>(),
    linear_gelu<f16>(),
    linear_gptq<f16, 128>(true, false),
    linear_int4<bf16, 128>(true),
    linear_mxfp4<bf16>(),
    linear_nf4<bf16>(),
    matmul<f32>(),
    moe_swiglu<bf16>(),
    nearest_centroid<bf16>(),
    packed_attention<bf16>(),
    padded_attention<bf16>(),
    paged_attention<bf16, 16>(),
    qknorm_rope<bf16>(),
    rbf<bf16>(),
    residual_layernorm<bf16>(),
    residual_rms<bf16>(),
    rmsnorm<bf16>(),
    route<f32, 8>(),
    sample<f32>(true, true),
    softmax<bf16>(),
    sparse_gemm<f16>(),
    swiglu<bf16>(),
    swiglu_fp8<bf16>(),
    top_k<f32, 50>(),
    transpose<f16>(),
    window_attention<bf16>(),
];

pub fn large_plan(kernel: &Kernel, target: Target, limits: Limits) -> Result<Plan> {
    // A short row lets one tile hold it, which takes the most registers.
    let columns = if kernel.graph().name == "residual_layernorm" { 768 } else { 4096 };
    let is_attention = kernel.graph().name.contains("attention");
    let extent = |axis: &str| match axis {
        "D" | "E" if is_attention => 128,
        "H" | "G" if is_attention => 4,
        "B" | "E" => 8,
        "N" => columns,
        _ => 4096,
    };
    let extents: Vec<_> = kernel.graph().axis_names.iter().map(|axis| (axis.as_str(), extent(axis))).collect();
    kernel.plan_with(&Problem { limits, ..Problem::dense(kernel.graph(), target, &extents)? })
}
