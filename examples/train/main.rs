//! Trains a small transformer on the bytes of a text. Every tensor operation is a tile kernel, and a step is one recording.

mod kernels;
mod layers;
mod model;
mod parameter;

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use model::{Model, Sizes};
use parameter::{Initialiser, Trained};
use tile_runtime::prelude::*;

#[derive(Parser)]
#[command(about = "Trains a small transformer on the bytes of a text")]
struct Options {
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE-APACHE"), hide_default_value = true)]
    text: PathBuf,
    #[command(flatten)]
    sizes: Sizes,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Computes in f32, not in bf16
    #[arg(long)]
    f32: bool,
    /// Writes the first weights here, as one run of f32, for twin.py
    #[arg(long)]
    weights: Option<PathBuf>,
}

fn train<T: Trained>(options: &Options) -> Result<(), Box<dyn Error>> {
    let text = std::fs::read(&options.text).map_err(|error| format!("{}: {error}", options.text.display()))?;
    if text.is_empty() || !options.sizes.width.is_multiple_of(options.sizes.heads) {
        Err("the text must not be empty, and the width must be a multiple of the heads")?;
    }
    let device = Device::best()?;
    let mut init = Initialiser { device: &device, made: Vec::new() };
    let mut model = Model::<T>::new(options.sizes, &mut init)?;
    if let Some(path) = &options.weights {
        let weights = init.made.iter().map(|weights| weights.to_vec()).collect::<Result<Vec<_>, _>>()?;
        std::fs::write(path, bytemuck::cast_slice(&weights.concat()))?;
    }

    let (mut recording, mut seconds) = (device.capture(|| model.train())?, Vec::new());
    for step in 0..options.steps as usize {
        model.load(&text, step)?;
        let began = Instant::now();
        recording.replay()?;
        device.synchronize()?;
        seconds.push(began.elapsed().as_secs_f64());
        println!("step {step}: loss {:.5}", model.loss()?);
    }
    seconds.sort_by(f64::total_cmp);
    println!("the median step took {:.3} ms on {device}", 1e3 * seconds[seconds.len() / 2]);
    Ok(())
}

fn main() -> std::process::ExitCode {
    let options = Options::parse();
    let Err(error) = (if options.f32 { train::<f32>(&options) } else { train::<bf16>(&options) }) else {
        return std::process::ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    std::process::ExitCode::FAILURE
}
