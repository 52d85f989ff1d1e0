//! Dropout. The same seed and offset drop the same elements again, so it is its own backward pass.

use crate::lang::Covers;
use crate::prelude::*;

/// The factors of a dropout: 0 for a share `rate` of the elements, and `1 / (1 - rate)` for the others.
#[derive(Clone, Copy)]
pub struct Dropout {
    random: Philox<(One, One)>,
    rate: Uniform<f32>,
}

impl Dropout {
    /// `offset` is on the device, so that a captured graph can advance it.
    pub fn new(rate: Uniform<f32>, seed: Uniform<i64>, offset: In<i64, (One,)>) -> Self {
        Self { random: Philox::new(seed, offset), rate }
    }

    /// `x` times the factors of its shape. What is dropped is 0, even if it was not finite.
    pub fn apply<S: Shape + Covers<(One, One)>>(self, x: Tile<f32, S>) -> Tile<f32, S> {
        self.keeps::<S>().select(x * self.scale(), 0.0)
    }

    /// Where elements are kept.
    pub fn keeps<S: Shape + Covers<(One, One)>>(self) -> Tile<bool, S> {
        self.random.bits::<S>().ge((self.rate * 2_f32.powi(32)).cast::<u32>())
    }

    /// The factor of those.
    pub fn scale(self) -> Uniform<f32> {
        self.rate.lt(1.0).select((1.0 - self.rate).recip(), 0.0)
    }
}

/// `y = dropout(x)`, plus any `residual`. Add 1 to `offset` to drop other elements.
#[tile_kernel]
pub fn dropout<T: Float<Compute = f32>, M: Dim, N: Dim>(
    x: In<T, (M, N)>,
    residual: Option<In<T, (M, N)>>,
    rate: f32,
    seed: i64,
    offset: In<i64, (One,)>,
    y: Out<T, (M, N)>,
) {
    Dropout::new(rate, seed, offset).apply(x.cast()).then(epilogue_chain![residual.map(Add), Store(y)]);
}
