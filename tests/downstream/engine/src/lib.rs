//! Kernels made from another crate's nodes, with `tile-runtime` under the name `tiles`.

use layers::{Activation, SquaredRelu, capped_relu, softcap as cap};
use tiles::prelude::*;

/// `softcap(x, 4) + relu(x)²`, from the other crate's functions under a new name and by their path.
#[epilogue_node]
pub fn blend(x: f32) -> f32 {
    cap(x, 4.0) + layers::squared_relu(x)
}

/// [`Blend`], as an activation of the other crate's kernel.
pub struct Blended;

impl Activation for Blended {
    fn activate<S: Shape>(x: Tile<f32, S>) -> Tile<f32, S> {
        x.then(Blend)
    }
}

/// `y += capped_relu(x · wᵀ)²`.
#[tile_kernel]
pub fn accumulate<M: Dim, N: Dim, K: Dim>(x: In<f32, (M, K)>, w: In<f32, (N, K)>, y: InOut<f32, (M, N)>) {
    #[pipeline(Gfx942, stages = 2)]
    let product = mma(x, w.t());
    product.then(epilogue_chain![capped_relu(), SquaredRelu, Add(y), Store(y)]);
}
