//! One pass of some tokens through the model, in buffers that every pass shares.

use anyhow::Result;
use tile_runtime::ViewMut;
use tile_runtime::kernels::paged_attention;
use tile_runtime::prelude::*;

use crate::kernels::{add_and_norm, embed, logits, place_heads, rotation, with_const};
use crate::model::Model;

/// The tokens in a page of the cache.
pub const PAGE: usize = 16;

/// All that a pass's launches depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub sequences: usize,
    /// The new tokens of each.
    pub tokens: usize,
    /// The entries in each row of the table of pages.
    pub pages: usize,
}

/// What the host says of a pass.
#[derive(Default)]
pub struct Inputs<List> {
    /// For each new token: itself, its position in its sequence, and its place in the cache.
    pub tokens: List,
    pub positions: List,
    pub slots: List,
    /// For each sequence: its tokens with the new ones, and its pages.
    pub lengths: List,
    pub table: List,
}

pub struct Buffers<T> {
    inputs: Inputs<Tensor<i32>>,
    /// Each layer's keys and values, as (heads, slots, size).
    cache: Vec<[Tensor<T>; 2]>,
    turns: [Tensor<f32>; 2],
    stream: Tensor<f32>,
    normed: Tensor<T>,
    /// The outputs of the widest layers.
    wide: Tensor<T>,
    inner: Tensor<T>,
    update: Tensor<T>,
    /// Those of each sequence's last token.
    pub logits: Tensor<f32>,
}

/// The first elements of `buffer`, with this shape.
fn first<T, const RANK: usize>(buffer: &mut Tensor<T>, shape: [usize; RANK]) -> tile_runtime::Result<ViewMut<'_, T>> {
    let length = buffer.len();
    buffer.view_mut().reshape([length])?.narrow(0, 0, shape.iter().product())?.reshape(shape)
}

impl<T: Float<Compute = f32>> Buffers<T> {
    /// For passes of up to `most`, and a cache of `pages`.
    pub fn new(device: &Device, Model { config, layers, .. }: &Model<T>, most: Sizes, pages: usize) -> Result<Self> {
        let (rows, size, heads) = (most.tokens.max(most.sequences), config.head_size(), config.num_attention_heads);
        let half = || device.zeros([config.key_heads(), pages * PAGE, size]);
        let (list, per_row) = (|| device.zeros([rows]), |width: usize| device.zeros([rows, width]));
        let table = device.zeros([most.sequences, most.pages])?;
        Ok(Self {
            inputs: Inputs { tokens: list()?, positions: list()?, slots: list()?, lengths: list()?, table },
            cache: layers.iter().map(|_| Ok([half()?, half()?])).collect::<Result<_>>()?,
            turns: [device.zeros([rows, size])?, device.zeros([rows, size])?],
            stream: device.zeros([rows, config.hidden_size])?,
            normed: per_row(config.hidden_size)?,
            wide: per_row((2 * config.intermediate_size).max((heads + 2 * config.key_heads()) * size))?,
            inner: per_row(config.intermediate_size.max(heads * size))?,
            update: per_row(config.hidden_size)?,
            logits: device.zeros([most.sequences, config.vocab_size])?,
        })
    }

    pub fn upload(&mut self, new: &Inputs<Vec<i32>>) -> Result<()> {
        let Inputs { tokens, positions, slots, lengths, table } = &mut self.inputs;
        let lists = [&new.tokens, &new.positions, &new.slots, &new.lengths, &new.table];
        for (buffer, list) in [tokens, positions, slots, lengths, table].into_iter().zip(lists) {
            first(buffer, [list.len()])?.copy_from(list)?;
        }
        Ok(())
    }

    /// Queues a pass of the uploaded inputs.
    pub fn pass(&mut self, device: &Device, model: &Model<T>, Sizes { sequences, tokens, pages }: Sizes) -> Result<()> {
        let (config, rows, inputs) = (&model.config, sequences * tokens, &mut self.inputs);
        let (width, inner, epsilon) = (config.hidden_size, config.intermediate_size, config.rms_norm_eps);
        let (heads, shared, size) = (config.num_attention_heads, config.key_heads(), config.head_size());
        let (slots, lengths) =
            (first(&mut inputs.slots, [rows])?, first(&mut inputs.lengths, [sequences, 1, 1, 1, 1])?);
        let table = first(&mut inputs.table, [sequences, 1, 1, 1, pages])?;
        let [cos, sin] = &mut self.turns;
        let (mut cos, mut sin) = (first(cos, [rows, size])?, first(sin, [rows, size])?);
        let (mut stream, mut normed) =
            (first(&mut self.stream, [rows, width])?, first(&mut self.normed, [rows, width])?);
        let mut update = first(&mut self.update, [rows, width])?;

        embed(device, &model.embedding, &first(&mut inputs.tokens, [rows])?, &mut stream)?;
        rotation(device, &first(&mut inputs.positions, [rows])?, &model.frequencies, &mut cos, &mut sin)?;
        for (number, (layer, [keys, values])) in model.layers.iter().zip(&mut self.cache).enumerate() {
            add_and_norm(
                device,
                (number > 0).then_some(&update),
                &mut stream,
                &layer.attention_norm,
                epsilon,
                &mut normed,
            )?;
            let mut qkv = first(&mut self.wide, [rows, (heads + 2 * shared) * size])?;
            layer.qkv.apply(device, &normed, &mut qkv)?;
            let (mut q, kv) = qkv.reshape([rows, heads + 2 * shared, size])?.transpose(0, 1)?.split_at(0, heads)?;
            let ((k, v), q_gain, k_gain) = (kv.split_at(0, shared)?, layer.q_norm.as_deref(), layer.k_norm.as_deref());
            with_const!("the size of a head", size, [32, 64, 96, 128, 256], SIZE => place_heads::<T, { SIZE / 2 }>(
                device, &mut q, &k, &v, q_gain, k_gain, epsilon, layer.rotates, &cos, &sin, &slots, keys, values,
            )?);

            let grouped = [sequences, tokens, shared, heads / shared, size];
            let q = q.transpose(0, 1)?.reshape(grouped)?.permute([0, 2, 3, 1, 4])?;
            let mut attended = first(&mut self.inner, [rows, heads * size])?;
            let [keys, values] = [keys, values].map(|cache| cache.view().reshape([shared, 1, cache.shape()[1], size]));
            let mut y = attended.view_mut().reshape(grouped)?.permute([0, 2, 3, 1, 4])?;
            paged_attention::<T, PAGE>(device, &q, &*keys?, &*values?, &table, &lengths, &mut y)?;
            layer.output.apply(device, &attended, &mut update)?;

            add_and_norm(device, Some(&update), &mut stream, &layer.mlp_norm, epsilon, &mut normed)?;
            let (mut halves, mut gated) =
                (first(&mut self.wide, [rows, 2 * inner])?, first(&mut self.inner, [rows, inner])?);
            layer.gate_up.gated(device, &normed, &mut halves, &mut gated)?;
            layer.down.apply(device, &gated, &mut update)?;
        }
        add_and_norm(device, Some(&update), &mut stream, &model.norm, epsilon, &mut normed)?;
        let last = normed.reshape([sequences, tokens, width])?.narrow(1, tokens - 1, 1)?.reshape([sequences, width])?;
        let mut y = first(&mut self.logits, [sequences, config.vocab_size])?;
        Ok(logits(device, &last, model.head.as_ref().unwrap_or(&model.embedding), &mut y)?)
    }
}
