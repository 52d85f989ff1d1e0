//! Kernels that normalise each row.

use crate::prelude::*;

/// `y = x / sqrt(mean(x²) + epsilon) * gain`, over each row.
#[tile_kernel]
pub fn rmsnorm<T: Float, M: Dim, N: Dim>(x: In<T, (M, N)>, gain: In<T, (N,)>, epsilon: f32, y: Out<T, (M, N)>) {
    y.store((x * ((x * x).row_mean() + epsilon.cast::<T::Compute>()).rsqrt() * gain).cast());
}

/// `y = (x - mean) / sqrt(variance + epsilon) * gain + offset`, over each row.
#[tile_kernel]
pub fn layernorm<T: Float, M: Dim, N: Dim>(
    x: In<T, (M, N)>,
    gain: In<T, (N,)>,
    offset: In<T, (N,)>,
    epsilon: f32,
    y: Out<T, (M, N)>,
) {
    y.store((standardised(x.cast::<T::Compute>(), epsilon) * gain + offset).cast());
}

/// Each row with a mean of 0 and a variance of 1. Centring comes first, so that a large mean costs no precision.
pub(super) fn standardised<F: Real, M: Dim, N: Dim>(x: Tile<F, (M, N)>, epsilon: Uniform<f32>) -> Tile<F, (M, N)> {
    let centred = x - x.row_mean();
    centred * ((centred * centred).row_mean() + epsilon.cast::<F>()).rsqrt()
}

/// `y = eˣ / sum(eˣ)`, over each row.
#[tile_kernel]
pub fn softmax<T: Float, M: Dim, N: Dim>(x: In<T, (M, N)>, y: Out<T, (M, N)>) {
    let weights = (x - x.row_max()).exp();
    y.store((weights * weights.row_sum().recip()).cast());
}
