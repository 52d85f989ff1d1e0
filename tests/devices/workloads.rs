//! Each kind of workload that the benchmark times, at a small and ragged size.

use tile_runtime::Device;
use tile_suite::device_tests;
use tile_suite::workloads::{Operand, Source, Workload};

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
    swiglu = "swiglu 200x528x136",
    swiglu_fp8 = "swiglu_fp8 200x768x136",
    residual_rms = "residual_rms 200x520x136",
    residual_layernorm = "residual_layernorm 200x768x72",
    qknorm_rope = "qknorm_rope 200x384x136",
    dgelu_dbias = "dgelu_dbias 300x264x72",
    cross_entropy = "cross_entropy 140x777x72",
    nearest_centroid = "nearest_centroid 300x520x64",
    rbf = "rbf 200x328x64",
    transpose = "transpose 3x49x130 float16",
    add = "add 10001 int8+int8",
    rmsnorm = "rmsnorm 37x1000",
    softmax = "softmax 9x5001",
}

pub fn run(device: &Device, workload: &Workload) -> Result<()> {
    let filled = |operand: &Operand, source: Option<&Source>| {
        let mut buffer = operand.allocate(device)?;
        buffer.write(source).map(|()| buffer)
    };
    let mut inputs = Vec::new();
    for source in workload.sources(0) {
        inputs.push(filled(&source.operand, Some(&source))?);
    }
    let mut outputs =
        workload.outputs.iter().map(|output| filled(output, None)).collect::<tile_runtime::Result<Vec<_>>>()?;
    let expected = workload.expected(0);
    assert!(workload.check(&outputs, &expected)?.is_some(), "outputs that were not written pass the check");
    workload.with_arguments(&mut inputs, &mut outputs, |arguments| workload.kernel.launch(device, arguments))?;
    Ok(workload.check(&outputs, &expected)?.map_or(Ok(()), Err)?)
}
