//! Weights, with what the optimiser keeps for them.

use tile_runtime::Result;
use tile_runtime::prelude::*;

use super::kernels::{adamw, initialise};

/// The element types that the model trains in.
pub trait Trained: Float<Compute = f32> {}

impl<T: Float<Compute = f32>> Trained for T {}

/// Weights in `T`, whose gradient is in `G`.
pub struct Parameter<T, G = T> {
    pub value: Tensor<T>,
    pub gradient: Tensor<G>,
    /// The gradient's two moving averages, and the weights in `f32`.
    state: [Tensor<f32>; 3],
}

/// Makes parameters, each from random numbers of its own.
pub struct Initialiser<'a> {
    pub device: &'a Device,
    /// The first weights of each, in the order of their making.
    pub made: Vec<Tensor<f32>>,
}

impl Initialiser<'_> {
    pub fn parameter<T: Trained, G: Trained>(&mut self, shape: &[usize], mean: f32) -> Result<Parameter<T, G>> {
        let (device, count) = (self.device, [shape.iter().product()]);
        let (mut value, mut master) = (device.zeros(shape)?, device.zeros(count)?);
        initialise(device, mean, 0.02, self.made.len() as i64, &mut master, &mut value.view_mut().reshape(count)?)?;
        self.made.push(master.to_tensor()?);
        Ok(Parameter {
            value,
            gradient: device.zeros(shape)?,
            state: [device.zeros(count)?, device.zeros(count)?, master],
        })
    }
}

impl<T: Trained, G: Trained> Parameter<T, G> {
    pub fn update(&mut self, step: &Tensor<f32>) -> Result<()> {
        let ([mean, square, master], count) = (&mut self.state, [self.value.len()]);
        let (gradient, mut value) = (self.gradient.view().reshape(count)?, self.value.view_mut().reshape(count)?);
        adamw(step.device(), &gradient, step, mean, square, master, &mut value)
    }
}
