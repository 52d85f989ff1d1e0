//! A linear layer, its bias and its activation in one launch, on the best device present.

use tile_runtime::prelude::*;

/// `y = gelu(x · wᵀ + bias)`.
#[tile_kernel]
pub fn linear_gelu<M: Dim, N: Dim, K: Dim>(
    x: In<bf16, (M, K)>,
    w: In<bf16, (N, K)>,
    bias: In<bf16, (N,)>,
    y: Out<bf16, (M, N)>,
) {
    mma(x.tiles(), w.tiles().t()).then(epilogue_chain![Add(bias), Gelu, Store(y)]);
}

fn main() -> Result<(), tile_runtime::Error> {
    let device = Device::best()?;
    let x = device.tensor(&[bf16::ONE; 8 * 64], [8, 64])?;
    let w = device.tensor(&[bf16::ONE; 32 * 64], [32, 64])?;
    let bias = device.zeros::<bf16>([32])?;
    let mut y = device.zeros::<bf16>([8, 32])?;
    linear_gelu(&device, &x, &w, &bias, &mut y)?;
    assert_eq!(y.to_vec()?, [bf16::from_f32(64.0); 8 * 32]);
    println!("linear_gelu gave the right result on {device}.\n");

    // Planning needs no GPU. `plan.source()` has the generated CUDA.
    let plan = linear_gelu::plan(Target::Sm90, &[("M", 8192), ("N", 3072), ("K", 768)])?;
    println!("On an H100, a layer of GPT-2 runs as:\n{plan}");
    Ok(())
}
