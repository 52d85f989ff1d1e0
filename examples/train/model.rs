//! A decoder in the style of GPT-2, whose table of tokens is also its last layer.

use std::num::NonZero;

use tile_runtime::Result;
use tile_runtime::kernels::{cross_entropy, cross_entropy_backward, embedding_backward};
use tile_runtime::prelude::*;

use super::kernels::{embed, sum_sequences};
use super::layers::{Block, Norm, Scratch};
use super::parameter::{Initialiser, Parameter, Trained};

fn positive(text: &str) -> std::result::Result<usize, std::num::ParseIntError> {
    text.parse().map(NonZero::get)
}

#[derive(Clone, Copy, clap::Args)]
pub struct Sizes {
    #[arg(long, default_value_t = 2, value_parser = positive)]
    pub layers: usize,
    #[arg(long, default_value_t = 32, value_parser = positive)]
    pub width: usize,
    #[arg(long, default_value_t = 2, value_parser = positive)]
    pub heads: usize,
    /// The rows of the table. Tokens are bytes, so any beyond 256 only add work
    #[arg(long, default_value_t = 256, value_parser = positive)]
    pub vocabulary: usize,
    /// The sequences of a step
    #[arg(long, default_value_t = 4, value_parser = positive)]
    pub batch: usize,
    /// The tokens of a sequence
    #[arg(long, default_value_t = 24, value_parser = positive)]
    pub length: usize,
}

impl Sizes {
    /// A row for each token of a step, so many `widths` wide.
    pub fn rows<T: Trained>(self, device: &Device, widths: usize) -> Result<Tensor<T>> {
        device.zeros([self.batch * self.length, widths * self.width])
    }
}

pub struct Model<T> {
    sizes: Sizes,
    table: Parameter<T>,
    places: Parameter<T>,
    blocks: Vec<Block<T>>,
    norm: Norm<T>,
    /// What each block takes, and what the last one gives.
    states: Vec<Tensor<T>>,
    gradient: Tensor<T>,
    scratch: Scratch<T>,
    tokens: Tensor<i64>,
    targets: Tensor<i64>,
    step: Tensor<f32>,
    losses: Tensor<f32>,
    /// The gradient of the mean loss.
    dlosses: Tensor<f32>,
}

impl<T: Trained> Model<T> {
    pub fn new(sizes: Sizes, init: &mut Initialiser) -> Result<Self> {
        let (device, count) = (init.device, sizes.batch * sizes.length);
        Ok(Self {
            sizes,
            table: init.parameter(&[sizes.vocabulary, sizes.width], 0.0)?,
            places: init.parameter(&[sizes.length, sizes.width], 0.0)?,
            blocks: (0..sizes.layers).map(|_| Block::new(sizes, init)).collect::<Result<_>>()?,
            norm: Norm::new(sizes, init)?,
            states: (0..=sizes.layers).map(|_| sizes.rows(device, 1)).collect::<Result<_>>()?,
            gradient: sizes.rows(device, 1)?,
            scratch: Scratch::new(sizes, device)?,
            tokens: device.zeros([count])?,
            targets: device.zeros([count])?,
            step: device.zeros([1])?,
            losses: device.zeros([count])?,
            dlosses: device.tensor(&vec![(count as f32).recip(); count], [count])?,
        })
    }

    /// Puts the sequences of a step on the device. They follow each other through `text`, and wrap round at its end.
    pub fn load(&mut self, text: &[u8], step: usize) -> Result<()> {
        let count = self.tokens.len();
        let bytes: Vec<_> = (step * count..=(step + 1) * count).map(|at| i64::from(text[at % text.len()])).collect();
        self.tokens.copy_from(&bytes[..count])?;
        self.targets.copy_from(&bytes[1..])?;
        self.step.copy_from(&[(step + 1) as f32])
    }

    /// Queues both passes and the update.
    pub fn train(&mut self) -> Result<()> {
        let Self { sizes, table, places, blocks, norm, states, gradient, scratch, tokens, targets, step, .. } = self;
        let (device, sequences) = (step.device(), [sizes.batch, sizes.length, sizes.width]);

        let each = tokens.view().reshape([sizes.batch, sizes.length, 1])?;
        embed(device, &table.value, &places.value, &each, &mut states[0].view_mut().reshape(sequences)?)?;
        for (layer, block) in blocks.iter_mut().enumerate() {
            let (earlier, later) = states.split_at_mut(layer + 1);
            block.forward(&earlier[layer], &mut later[0])?;
        }
        norm.forward(&states[sizes.layers])?;
        cross_entropy(device, &norm.y, &table.value, targets, &mut self.losses)?;

        let (losses, dlosses) = (&self.losses, &self.dlosses);
        cross_entropy_backward(
            device,
            &norm.y,
            &table.value,
            targets,
            losses,
            dlosses,
            &mut norm.dy,
            &mut table.gradient,
        )?;
        norm.backward(&states[sizes.layers], None, gradient, step)?;
        for (block, x) in blocks.iter_mut().zip(&*states).rev() {
            block.backward(x, gradient, scratch, step)?;
        }
        embedding_backward(device, tokens, gradient, &mut table.gradient)?;
        sum_sequences(device, &gradient.view().reshape(sequences)?, &mut places.gradient)?;
        table.update(step)?;
        places.update(step)
    }

    /// The last step's mean loss.
    pub fn loss(&self) -> Result<f64> {
        Ok(self.losses.to_vec()?.into_iter().map(f64::from).sum::<f64>() / self.losses.len() as f64)
    }
}
