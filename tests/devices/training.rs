//! The training example, against PyTorch.

#[path = "../../examples/train"]
#[allow(dead_code, reason = "its command line is not wanted")]
mod train {
    pub mod kernels;
    pub mod layers;
    pub mod model;
    pub mod parameter;
}

use tile_runtime::Result;
use tile_runtime::prelude::*;
use tile_support::device_tests;
use train::model::{Model, Sizes};
use train::parameter::{Initialiser, Trained};

device_tests![Hardware => the_losses_are_pytorchs_in_f32, the_losses_are_near_them_in_bf16];

/// What `examples/train/twin.py --f32` prints, with PyTorch on a CPU.
const LOSSES: [f64; 20] = [
    5.36605, 5.39865, 5.44461, 5.38004, 5.29601, 5.26254, 5.18396, 5.15532, 5.11617, 5.07073, 5.07429, 4.98121,
    4.95985, 4.91242, 4.85986, 4.80884, 4.80048, 4.71657, 4.67922, 4.69503,
];

fn check<T: Trained>(device: &Device, tolerance: f64) -> Result<()> {
    let sizes = Sizes { layers: 2, width: 32, heads: 2, vocabulary: 256, batch: 4, length: 24 };
    let mut model = Model::<T>::new(sizes, &mut Initialiser { device, made: Vec::new() })?;
    let mut recording = device.capture(|| model.train())?;
    for (step, expected) in LOSSES.into_iter().enumerate() {
        model.load(include_bytes!("../../LICENSE-APACHE"), step)?;
        recording.replay()?;
        let loss = model.loss()?;
        assert!((loss - expected).abs() < tolerance, "step {step} has a loss of {loss}, not {expected}");
    }
    Ok(())
}

fn the_losses_are_pytorchs_in_f32(device: &Device) -> Result<()> {
    check::<f32>(device, 5e-5)
}

fn the_losses_are_near_them_in_bf16(device: &Device) -> Result<()> {
    check::<bf16>(device, 1e-2)
}
