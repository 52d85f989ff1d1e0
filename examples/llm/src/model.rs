//! A decoder's weights, on a device.

use anyhow::{Context, Result};
use tile_runtime::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::linear::{Format, Linear};

pub struct Model<T> {
    pub config: Config,
    pub frequencies: Tensor<f32>,
    pub embedding: Tensor<T>,
    pub layers: Vec<Layer<T>>,
    pub norm: Tensor<T>,
    /// The weights of the logits, unless they are the embedding.
    pub head: Option<Tensor<T>>,
}

pub struct Layer<T> {
    pub attention_norm: Tensor<T>,
    pub qkv: Linear<T>,
    pub q_norm: Option<Tensor<T>>,
    pub k_norm: Option<Tensor<T>>,
    pub rotates: bool,
    pub output: Linear<T>,
    pub mlp_norm: Tensor<T>,
    pub gate_up: Linear<T>,
    pub down: Linear<T>,
}

impl<T: Float<Compute = f32>> Model<T> {
    pub fn load(file: &Checkpoint, config: Config, format: Format) -> Result<Self> {
        let (table, frequencies) = ([config.vocab_size, config.hidden_size], config.frequencies()?);
        let layers = (0..config.num_hidden_layers).map(|number| Layer::load(file, &config, format, number));
        Ok(Self {
            frequencies: file.device.tensor(&frequencies, [frequencies.len()])?,
            embedding: file.load("model.embed_tokens.weight", &table)?,
            layers: layers.collect::<Result<_>>()?,
            norm: file.load("model.norm.weight", &[config.hidden_size])?,
            head: (!config.is_tied()).then(|| file.load("lm_head.weight", &table)).transpose()?,
            config,
        })
    }
}

impl<T: Float<Compute = f32>> Layer<T> {
    fn load(file: &Checkpoint, config: &Config, format: Format, number: usize) -> Result<Self> {
        let (width, inner, size) = (config.hidden_size, config.intermediate_size, config.head_size());
        let (queries, keys, family) =
            (config.num_attention_heads * size, config.key_heads() * size, &config.model_type);
        let norm = |name: &str, width| file.load(&format!("model.layers.{number}.{name}.weight"), &[width]);
        let head_norm = |name| (family == "qwen3").then(|| norm(name, size)).transpose();
        let linear = |layers: &[(&str, usize)], inputs, has_bias| {
            let named = layers.iter().map(|(name, outputs)| (format!("model.layers.{number}.{name}_proj"), *outputs));
            Linear::load(file, format, &named.collect::<Vec<_>>(), inputs, has_bias)
        };
        let qkv = [("self_attn.q", queries), ("self_attn.k", keys), ("self_attn.v", keys)];
        let rotates = config.no_rope_layers.as_ref().map_or(Some(&1), |layers| layers.get(number));
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            qkv: linear(&qkv, width, config.attention_bias || family == "qwen2")?,
            q_norm: head_norm("self_attn.q_norm")?,
            k_norm: head_norm("self_attn.k_norm")?,
            rotates: *rotates.context("no_rope_layers is too short")? != 0,
            output: linear(&[("self_attn.o", width)], queries, config.attention_bias && family != "qwen2")?,
            mlp_norm: norm("post_attention_layernorm", width)?,
            gate_up: linear(&[("mlp.gate", inner), ("mlp.up", inner)], width, config.mlp_bias)?,
            down: linear(&[("mlp.down", width)], inner, config.mlp_bias)?,
        })
    }
}
