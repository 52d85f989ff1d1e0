//! The host's time for a call from candle, beside a plain launch and candle's allocation of the output.

use std::hint::black_box;
use std::time::Instant;

use candle_core::{DType, Tensor};
use tile_runtime::kernels::add;

/// The least of several means, in microseconds.
fn time<T>(mut call: impl FnMut() -> tile_runtime::Result<T>) -> tile_runtime::Result<f64> {
    (0..50).try_fold(f64::INFINITY, |least, _| {
        let began = Instant::now();
        (0..500).try_for_each(|_| call().map(|result| drop(black_box(result))))?;
        Ok(least.min(began.elapsed().as_secs_f64() * 1e6 / 500.0))
    })
}

fn main() -> tile_runtime::Result<()> {
    let home = candle_core::Device::cuda_if_available(0)?;
    let (device, theirs) = (tile_runtime::candle::device(&home)?, Tensor::ones(64, DType::F32, &home)?);
    let (x, mut y) = (device.zeros::<f32>([64])?, device.zeros::<f32>([64])?);
    let plain = time(|| add(&device, &x, &x, &mut y))?;
    let allocating = time(|| Ok(Tensor::zeros(64, DType::F32, &home)?))?;
    let adapted = time(|| add::candle::<f32, f32, f32>(&theirs, &theirs))?;
    println!("on {device}: plain {plain:.2} µs, from candle {adapted:.2}, of which its output takes {allocating:.2}");
    Ok(())
}
