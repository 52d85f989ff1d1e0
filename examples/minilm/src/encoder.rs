//! The forward pass: a sequence of kernels over views of a few buffers.

use tile_runtime::Result;
use tile_runtime::kernels::{linear, linear_gelu, residual_layernorm};
use tile_runtime::prelude::*;

use crate::kernels::{attend, embed, pool};
use crate::weights::{Affine, Weights};

/// Sentences that are padded to one length, and the buffers that encoding them needs.
pub struct Batch<T> {
    tokens: Tensor<i32>,
    lengths: Tensor<i64>,
    hidden: Tensor<T>,
    projected: Tensor<T>,
    context: Tensor<T>,
    attended: Tensor<T>,
    expanded: Tensor<T>,
    /// A unit vector for each sentence, once they are encoded.
    pub embeddings: Tensor<f32>,
}

impl<T: Float<Compute = f32>> Batch<T> {
    pub fn new(device: &Device, weights: &Weights<T>, sentences: &[Vec<i32>]) -> Result<Self> {
        let (count, longest) = (sentences.len(), sentences.iter().map(Vec::len).max().unwrap_or(0));
        // Rows of attention scores that are a multiple of 16 bytes load fastest.
        let length = longest.next_multiple_of(8).min(weights.config.max_position_embeddings).max(longest);
        let padded = |sentence: &Vec<i32>| [&sentence[..], &vec![-1; length - sentence.len()]].concat();
        let tokens: Vec<i32> = sentences.iter().flat_map(padded).collect();
        let lengths: Vec<i64> = sentences.iter().map(|sentence| sentence.len() as i64).collect();
        let (rows, width) = (count * length, weights.config.hidden_size);
        Ok(Self {
            tokens: device.tensor(&tokens, [count, length, 1])?,
            lengths: device.tensor(&lengths, [count, 1, 1])?,
            hidden: device.zeros([rows, width])?,
            projected: device.zeros([rows, 3 * width])?,
            context: device.zeros([rows, width])?,
            attended: device.zeros([rows, width])?,
            expanded: device.zeros([rows, weights.config.intermediate_size])?,
            embeddings: device.zeros([count, width])?,
        })
    }

    /// Queues the whole model.
    pub fn encode(&mut self, device: &Device, weights: &Weights<T>) -> Result<()> {
        let Self { tokens, lengths, hidden, projected, context, attended, expanded, embeddings } = self;
        let (config, epsilon) = (&weights.config, weights.config.layer_norm_eps);
        let (count, length, width) = (tokens.shape()[0], tokens.shape()[1], config.hidden_size);
        let (heads, head_width) = (config.num_attention_heads, width / config.num_attention_heads);

        let positions = weights.positions.view().narrow(0, 0, length)?;
        let segment = weights.segments.view().narrow(0, 0, 1)?.reshape([width])?;
        let Affine { weight: gain, bias: offset } = &weights.embedding_norm;
        let mut sentences = hidden.view_mut().reshape([count, length, width])?;
        embed(device, tokens, &weights.words, &positions, &segment, gain, offset, epsilon, &mut sentences)?;

        let head_lengths = lengths.view().reshape([count, 1, 1, 1])?;
        let add_and_normalise =
            |x: &Tensor<T>, dense: &Affine<T>, norm: &Affine<T>, skip: &Tensor<T>, y: &mut Tensor<T>| {
                residual_layernorm(device, x, &dense.weight, &dense.bias, skip, &norm.weight, &norm.bias, epsilon, y)
            };
        for layer in &weights.layers {
            linear(device, hidden, &layer.projections.weight, Some(&layer.projections.bias), projected)?;
            let by_head = projected.view().reshape([count, length, 3 * heads, head_width])?.transpose(1, 2)?;
            let [queries, keys, values] = [0, 1, 2].map(|part| by_head.narrow(1, part * heads, heads));
            let mut context_by_head =
                context.view_mut().reshape([count, length, heads, head_width])?.transpose(1, 2)?;
            attend(device, &queries?, &keys?, &values?, &head_lengths, &mut context_by_head)?;
            add_and_normalise(context, &layer.attention_output, &layer.attention_norm, hidden, attended)?;
            linear_gelu(device, attended, &layer.expansion.weight, &layer.expansion.bias, expanded)?;
            add_and_normalise(expanded, &layer.contraction, &layer.output_norm, attended, hidden)?;
        }

        let sentences = hidden.view().reshape([count, length, width])?;
        pool(device, &sentences, lengths, &mut embeddings.view_mut().reshape([count, 1, width])?)
    }
}
