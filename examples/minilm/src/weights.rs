//! A BERT checkpoint, loaded onto a device.

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tile_runtime::prelude::*;

use crate::kernels::convert;

/// What the encoder needs from `config.json`.
#[derive(Deserialize)]
pub struct Config {
    pub model_type: String,
    pub hidden_act: String,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    pub layer_norm_eps: f32,
}

/// The weight and bias of a linear layer or of a layer norm.
pub struct Affine<T> {
    pub weight: Tensor<T>,
    pub bias: Tensor<T>,
}

pub struct Layer<T> {
    /// The query, key and value projections, stacked so that they are one product.
    pub projections: Affine<T>,
    pub attention_output: Affine<T>,
    pub attention_norm: Affine<T>,
    pub expansion: Affine<T>,
    pub contraction: Affine<T>,
    pub output_norm: Affine<T>,
}

pub struct Weights<T> {
    pub config: Config,
    pub words: Tensor<T>,
    pub positions: Tensor<T>,
    pub segments: Tensor<T>,
    pub embedding_norm: Affine<T>,
    pub layers: Vec<Layer<T>>,
}

impl<T: Float> Weights<T> {
    pub fn load(device: &Device, config: Config, checkpoint: &[u8]) -> Result<Self> {
        let Config { model_type, hidden_act, hidden_size, num_attention_heads: heads, .. } = &config;
        ensure!(
            model_type == "bert" && hidden_act == "gelu",
            "this is `{model_type}` with `{hidden_act}`, not BERT with GELU"
        );
        ensure!(hidden_size.checked_rem(*heads) == Some(0), "{heads} heads do not divide {hidden_size} features");

        let file = Checkpoint { device, tensors: SafeTensors::deserialize(checkpoint)? };
        let layer = |number| {
            let affine = |names: &[&str]| file.affine(&format!("encoder.layer.{number}"), names);
            Ok(Layer {
                projections: affine(&["attention.self.query", "attention.self.key", "attention.self.value"])?,
                attention_output: affine(&["attention.output.dense"])?,
                attention_norm: affine(&["attention.output.LayerNorm"])?,
                expansion: affine(&["intermediate.dense"])?,
                contraction: affine(&["output.dense"])?,
                output_norm: affine(&["output.LayerNorm"])?,
            })
        };
        Ok(Self {
            words: file.stacked("embeddings", &["word_embeddings"], "weight")?,
            positions: file.stacked("embeddings", &["position_embeddings"], "weight")?,
            segments: file.stacked("embeddings", &["token_type_embeddings"], "weight")?,
            embedding_norm: file.affine("embeddings", &["LayerNorm"])?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            config,
        })
    }
}

struct Checkpoint<'a> {
    device: &'a Device,
    tensors: SafeTensors<'a>,
}

impl Checkpoint<'_> {
    fn affine<T: Float>(&self, parent: &str, modules: &[&str]) -> Result<Affine<T>> {
        Ok(Affine { weight: self.stacked(parent, modules, "weight")?, bias: self.stacked(parent, modules, "bias")? })
    }

    /// One parameter of each of these modules, joined along the first axis.
    fn stacked<T: Float>(&self, parent: &str, modules: &[&str], parameter: &str) -> Result<Tensor<T>> {
        let find = |module| {
            let name = format!("{parent}.{module}.{parameter}");
            self.tensors.tensor(&name).with_context(|| format!("the checkpoint has no `{name}`"))
        };
        let parts = modules.iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut shape = parts[0].shape().to_vec();
        *shape.first_mut().context("a parameter has no axes")? *= parts.len();
        let mut joined = self.device.zeros::<T>(&shape)?;
        let length = joined.len() / parts.len();
        for (position, part) in parts.iter().enumerate() {
            let mut place = joined.view_mut().reshape([parts.len(), length])?.narrow(0, position, 1)?;
            match part.dtype() {
                Dtype::F32 => self.upload::<f32, T>(part.data(), &mut place)?,
                Dtype::F16 => self.upload::<f16, T>(part.data(), &mut place)?,
                Dtype::BF16 => self.upload::<bf16, T>(part.data(), &mut place)?,
                other => bail!("the checkpoint holds {other:?}, which is not a float that this example reads"),
            }
        }
        Ok(joined)
    }

    fn upload<Stored: Float + bytemuck::Pod, T: Float>(&self, bytes: &[u8], place: &mut TensorSlice<T>) -> Result<()> {
        let stored = self.device.tensor::<Stored>(&bytemuck::pod_collect_to_vec(bytes), place.shape())?;
        Ok(convert(self.device, &stored, place)?)
    }
}
