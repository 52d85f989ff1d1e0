//! The kernels that the model needs beside the ready-made ones.

use tile_runtime::prelude::*;

/// Normal numbers round `mean`. Each `stream` has its own.
#[tile_kernel]
pub fn initialise<T: Float, N: Dim>(
    mean: f32,
    deviation: f32,
    stream: i64,
    master: Out<f32, (N,)>,
    value: Out<T, (N,)>,
) {
    let drawn = Philox::new(1, stream).normal::<(One, N)>() * deviation + mean;
    master.store(drawn);
    value.store(drawn.cast());
}

/// Each token's row of `table`, plus that of its place in the sequence.
#[tile_kernel]
pub fn embed<T: Float, V: Dim, B: Dim, L: Dim, N: Dim>(
    table: In<T, (V, N)>,
    places: In<T, (L, N)>,
    tokens: In<i64, (B, L, One)>,
    x: Out<T, (B, L, N)>,
) {
    x.store((table.broadcast::<(B, V, N)>().gather(tokens) + places).cast());
}

/// The gradient of what was added to every sequence.
#[tile_kernel]
pub fn sum_sequences<T: Float, B: Dim, L: Dim, N: Dim>(dx: In<T, (B, L, N)>, dplaces: Out<T, (L, N)>) {
    dplaces.store(dx.sum_to::<(L, N)>().cast());
}

/// `y = residual + x · wᵀ`.
#[tile_kernel]
pub fn project<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    residual: In<T, (M, N)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x, w.t()) + residual).cast());
}

/// `z = x · wᵀ + bias`, which the backward pass needs, and `y = gelu_tanh(z)`.
#[tile_kernel]
pub fn expand<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: In<T, (N,)>,
    z: Out<T, (M, N)>,
    y: Out<T, (M, N)>,
) {
    mma(x, w.t()).then(epilogue_chain![Add(bias), Store(z), GeluTanh, Store(y)]);
}

/// One step of AdamW, on weights in `f32` whose rounded copy the model uses. `step` counts from 1.
#[tile_kernel]
pub fn adamw<T: Float, G: Float<Compute = f32>, N: Dim>(
    gradient: In<G, (N,)>,
    step: In<f32, (One,)>,
    mean: InOut<f32, (N,)>,
    square: InOut<f32, (N,)>,
    master: InOut<f32, (N,)>,
    value: Out<T, (N,)>,
) {
    const RATE: f32 = 1e-3;
    const DECAY: f32 = 0.1;
    let average = |old: InOut<f32, (N,)>, new: Tile<f32, (One, N)>, kept: f32| {
        let moved = old * kept + new * (1.0 - kept);
        old.store(moved);
        moved * (1.0 - (step * kept.ln()).exp()).recip()
    };
    let direction = average(mean, gradient.cast(), 0.9) / (average(square, gradient * gradient, 0.95).sqrt() + 1e-8);
    let updated = master * (1.0 - RATE * DECAY) - direction * RATE;
    master.store(updated);
    value.store(updated.cast());
}
