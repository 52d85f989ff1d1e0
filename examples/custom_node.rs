//! A node of your own: dropout, whose mask is a hash of each element's position and so is never stored.

use tile_runtime::prelude::*;

/// Zeroes a share `rate` of the elements, and scales up the rest.
#[epilogue_node]
pub fn dropout(x: f32, position: i64, seed: u32, rate: f32) -> f32 {
    let mut state = position as u32 ^ seed;
    for multiplier in [0x85EB_CA6B, 0xC2B2_AE35] {
        state = (state ^ (state >> 15)).wrapping_mul(multiplier);
    }
    let chance = (state >> 8) as f32 / (1 << 24) as f32;
    if chance < rate { 0.0 } else { x * (1.0 - rate).recip() }
}

/// `y = dropout(relu(x · wᵀ))`.
#[tile_kernel]
pub fn linear_dropout<M: Dim, N: Dim, K: Dim>(
    x: In<f16, (M, K)>,
    w: In<f16, (N, K)>,
    seed: u32,
    rate: f32,
    y: Out<f16, (M, N)>,
) {
    let product = mma(x, w.t());
    let position = product.row_index() * extent::<N>() + product.column_index();
    product.then(epilogue_chain![Relu, Dropout(position, seed, rate), Store(y)]);
}

fn main() -> Result<(), tile_runtime::Error> {
    let device = Device::best()?;
    let x = device.tensor(&[f16::ONE; 40 * 24], [40, 24])?;
    let w = device.tensor(&[f16::ONE; 50 * 24], [50, 24])?;
    let mut y = device.zeros([40, 50])?;
    linear_dropout(&device, &x, &w, 7, 0.25, &mut y)?;

    // The node is still an ordinary function, and so is its own reference.
    let y = y.to_vec()?;
    let expected: Vec<f16> = (0..40 * 50).map(|position| f16::from_f32(dropout(24.0, position, 7, 0.25))).collect();
    assert_eq!(y, expected);
    let dropped = y.iter().filter(|&&value| value == f16::ZERO).count();
    println!("{device} dropped the same {dropped} of {} elements as plain Rust.", y.len());
    Ok(())
}
