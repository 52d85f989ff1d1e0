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
    y.store((Moments::of(x.cast::<T::Compute>(), epsilon).standardised() * gain + offset).cast());
}

/// What gives each row a mean of 0 and a variance of 1. Centring comes first, so that a large mean costs no precision.
pub(super) struct Moments<F, M, N> {
    pub centred: Tile<F, (M, N)>,
    /// What the rounded mean leaves. It is taken off too, or a tiny epsilon would blow it up in a constant row.
    pub rest: Tile<F, (M, One)>,
    pub scale: Tile<F, (M, One)>,
}

impl<F: Real, M: Dim, N: Dim> Moments<F, M, N> {
    pub fn of(x: Tile<F, (M, N)>, epsilon: Uniform<f32>) -> Self {
        let share = extent::<N>().cast::<F>().recip();
        let centred = x - x.row_sum() * share;
        let rest = centred.row_sum() * share;
        let variance = ((centred * centred).row_sum() * share - rest * rest).maximum(F::ZERO);
        Self { centred, rest, scale: (variance + epsilon.cast::<F>()).rsqrt() }
    }

    pub fn standardised(&self) -> Tile<F, (M, N)> {
        self.centred.mul_add(self.scale, -(self.rest * self.scale))
    }
}

/// `y = eˣ / sum(eˣ)`, over each row. A row that is all -inf gives zeros.
#[tile_kernel]
pub fn softmax<T: Float, M: Dim, N: Dim>(x: In<T, (M, N)>, y: Out<T, (M, N)>) {
    y.store(x.row_softmax().cast());
}
