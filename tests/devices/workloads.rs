//! Each kind of workload that the benchmark times, at a small and ragged size.

use tile_runtime::Device;
use tile_support::device_tests;
use tile_support::workloads::Workload;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

macro_rules! workloads {
    ($($test:ident = $name:literal,)*) => {
        device_tests![$($test),*];
        $(fn $test(device: &Device) -> Result<()> {
            run(device, &Workload::named($name)?)
        })*
    };
}

workloads! {
    gemm = "gemm 136x200x72 float16 x_transposed w_transposed",
    bias_gelu = "bias_gelu 300x264x136",
    linear_gelu = "linear_gelu 70x130x50 float32",
    swiglu = "swiglu 200x528x136",
    swiglu_fp8 = "swiglu_fp8 200x768x136",
    residual_rms = "residual_rms 200x520x136",
    residual_layernorm = "residual_layernorm 200x768x72",
    qknorm_rope = "qknorm_rope 200x384x136",
    dgelu_dbias = "dgelu_dbias 300x264x72",
    cross_entropy = "cross_entropy 140x777x72",
    nearest_centroid = "nearest_centroid 300x520x64",
    rbf = "rbf 200x328x64",
    geglu = "geglu 201x530x136",
    lora = "lora 201x264x136",
    softcap = "softcap 141x777x72",
    dropout_residual = "dropout_residual 197x272x136",
    int8_groups = "int8_groups 201x400x136",
    batch_moments = "batch_moments 301x264x72",
    interleaved_rope = "interleaved_rope 201x320x136",
    top_score = "top_score 141x777x72",
    sparse = "sparse 72x264x256",
    sparse_swiglu = "sparse_swiglu 72x400x128",
    fp8_rowwise = "fp8_rowwise 136x200x400",
    fp8_rowwise_fast = "fp8_rowwise_fast 136x200x400",
    fp8_block_scaled = "fp8_block_scaled 136x200x400",
    int8_dequant = "int8_dequant 136x200x400",
    moe_swiglu = "moe_swiglu 5e 333x272x72",
    grouped_gemm = "grouped_gemm 3e 200x136x72",
    experts = "experts 3e 200x136x72",
    int4 = "int4 5x136x520",
    gptq = "gptq 17x264x384",
    awq = "awq 3x136x264",
    nf4 = "nf4 9x130x640",
    mxfp4 = "mxfp4 1x200x288",
    mxfp4_experts = "mxfp4_experts 9e 22x136x288",
    int8 = "int8 33x136x272",
    fp8 = "fp8 8x72x528",
    nvfp4 = "nvfp4 3x72x304",
    int8_blocks = "int8_blocks 3x72x304",
    int4_minimum = "int4_minimum 3x72x304",
    mxfp8 = "mxfp8 3x72x304",
    fp8_squares = "fp8_squares 3x136x304",
    int4_blocks = "int4_blocks 3x72x304",
    rmsnorm_gemm = "rmsnorm_gemm 5x136x264",
    cast_gemm = "cast_gemm 140x72x264",
    quantize_fp8_fast_gemm = "quantize_fp8_fast_gemm 9x136x272",
    transpose = "transpose 3x49x130 float16",
    add = "add 10001 int8+int8",
    rmsnorm = "rmsnorm 37x1000",
    top = "top_50 3x5001",
    router = "router_top_8 70x200",
    top_p_sample = "top_p_sample 5x3001",
    cumsum = "cumsum 5x9001",
    dropout = "dropout_residual 37x1001",
    scatter = "scatter_add_skewed 700x40 into 97",
    layernorm_backward = "layernorm_backward 150x264",
    softmax = "softmax 9x5001",
}

pub fn run(device: &Device, workload: &Workload) -> Result<()> {
    let mut tensors = workload.tensors(device)?;
    assert!(tensors.fault()?.is_some(), "outputs that were not written pass the check");
    tensors.launch(device)?;
    Ok(tensors.fault()?.map_or(Ok(()), Err)?)
}
