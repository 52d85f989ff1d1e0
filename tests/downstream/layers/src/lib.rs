//! Nodes, a chain and a generic kernel, for other crates to build on.

use tile_runtime::prelude::*;

/// Limits `x` smoothly to `±cap`.
#[epilogue_node]
pub fn softcap(x: f32, cap: f32) -> f32 {
    cap * (x / cap).tanh()
}

/// `relu(x)²`.
#[epilogue_node]
pub fn squared_relu<F: Real>(x: F) -> F {
    relu(x) * relu(x)
}

/// [`Softcap`] at 6, then [`Relu`].
pub fn capped_relu<S: Shape>() -> impl EpilogueNode<Tile<f32, S>, Output = Tile<f32, S>> {
    epilogue_chain![Softcap(6.0), Relu]
}

/// The activation of [`dense()`], which its caller chooses by type.
pub trait Activation {
    /// Applies it to a tile.
    fn activate<S: Shape>(x: Tile<f32, S>) -> Tile<f32, S>;
}

/// `y = A::activate(x · wᵀ)`.
#[tile_kernel]
pub fn dense<T: Float<Compute = f32>, A: Activation, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    y: Out<T, (M, N)>,
) {
    y.store(A::activate(mma(x, w.t())).cast());
}
