//! A linear layer, in any format that checkpoints store it in.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tile_runtime::kernels::{
    linear, linear_awq, linear_gptq, linear_int4, linear_mxfp4, linear_nf4, nf4_absmax, swiglu,
};
use tile_runtime::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::kernels::{add_bias, gate, quantise, with_const};

/// The inputs that share a scale, in weights that are quantised as they load.
const LOADED_GROUP: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Dense,
    /// Stored dense, and made into `Int4`.
    Quantised,
    Int4 {
        group: usize,
        is_symmetric: bool,
    },
    Gptq {
        group: usize,
        is_v2: bool,
        is_reordered: bool,
    },
    Awq {
        group: usize,
    },
    Nf4,
    Mxfp4,
}

impl Format {
    /// The format that a `quantization_config` describes.
    pub fn of(config: &Value) -> Result<Self> {
        let groups = config["config_groups"].as_object().filter(|groups| groups.len() == 1);
        let scheme = groups.and_then(|groups| groups.values().next()).unwrap_or(&Value::Null);
        let (weights, text) = (&scheme["weights"], |key: &str| config[key].as_str().map(str::to_lowercase));
        let group = |of: &Value| {
            let size = of["group_size"].as_u64().filter(|size| [32, 64, 128].contains(size));
            size.map(|size| size as usize)
                .with_context(|| format!("the group_size {} is not 32, 64 or 128", of["group_size"]))
        };
        let variant = ["checkpoint_format", "format", "version", "bnb_4bit_quant_type"].into_iter().find_map(text);
        let is_weight_only = weights["num_bits"] == 4 && scheme["input_activations"].is_null();
        Ok(match (text("quant_method").unwrap_or_default().as_str(), variant.as_deref()) {
            ("gptq", None | Some("gptq" | "gptq_v2")) if config["bits"] == 4 => Self::Gptq {
                group: group(config)?,
                is_v2: variant.is_some_and(|name| name == "gptq_v2"),
                is_reordered: config["desc_act"] != false,
            },
            ("awq", None | Some("gemm")) if config["bits"] == 4 => Self::Awq { group: group(config)? },
            ("compressed-tensors", Some("pack-quantized")) if is_weight_only && weights["actorder"] != "group" => {
                Self::Int4 { group: group(weights)?, is_symmetric: weights["symmetric"] != false }
            }
            ("compressed-tensors", Some("mxfp4-pack-quantized")) if is_weight_only => Self::Mxfp4,
            ("bitsandbytes", Some("nf4")) if config["load_in_4bit"] == true => Self::Nf4,
            _ => bail!("this example does not read the quantization_config {config}"),
        })
    }
}

enum Weights<T> {
    Dense(Tensor<T>),
    Int4 {
        group: usize,
        codes: Tensor<i32>,
        scales: Tensor<T>,
        zeros: Option<Tensor<i32>>,
    },
    Gptq {
        group: usize,
        codes: Tensor<i32>,
        scales: Tensor<T>,
        zeros: Tensor<i32>,
        order: Option<Tensor<i32>>,
        is_v2: bool,
    },
    Awq {
        group: usize,
        codes: Tensor<i32>,
        scales: Tensor<T>,
        zeros: Tensor<i32>,
    },
    Nf4 {
        codes: Tensor<u8>,
        scales: Tensor<f32>,
    },
    Mxfp4 {
        codes: Tensor<u8>,
        scales: Tensor<u8>,
    },
}

pub struct Linear<T> {
    weights: Weights<T>,
    bias: Option<Tensor<T>>,
}

/// Layers with the same input, which become one. Each has its name and its number of outputs.
struct Stack<'a>(&'a Checkpoint, &'a [(String, usize)]);

impl Stack<'_> {
    /// The tensor `name` of each layer, joined along the `axis` of its outputs. `shape` is given their number.
    fn load<T: Element, const RANK: usize>(
        &self,
        name: &str,
        axis: usize,
        shape: impl Fn(usize) -> [usize; RANK],
    ) -> Result<Tensor<T>> {
        self.0
            .join(axis, self.1.iter().map(|(layer, outputs)| self.0.load(&format!("{layer}.{name}"), &shape(*outputs))))
    }

    /// GPTQ's group for each input.
    fn order(&self, inputs: usize, groups: usize) -> Result<Tensor<i32>> {
        let load = |(layer, _): &(String, usize)| self.0.load::<i32>(&format!("{layer}.g_idx"), &[inputs]);
        let (order, first) = (load(&self.1[0])?, &self.1[0].0);
        let listed = order.to_vec()?;
        ensure!(listed.iter().all(|&group| (0..groups as i32).contains(&group)), "`{first}.g_idx` names no group");
        for other in &self.1[1..] {
            ensure!(load(other)?.to_vec()? == listed, "`{first}` and `{}` differ in their g_idx", other.0);
        }
        Ok(order)
    }

    /// The scales of one NF4 layer, which bitsandbytes may have quantised in their turn.
    fn absmax(&self, layer: &str, blocks: usize) -> Result<Tensor<f32>> {
        let (file, name) = (self.0, |part: &str| format!("{layer}.weight.{part}"));
        let state = name("quant_state.bitsandbytes__nf4");
        let state: Value =
            serde_json::from_slice(file.find(&state)?.1).with_context(|| format!("`{state}` is damaged"))?;
        let Some(offset) = state["nested_offset"].as_f64() else { return file.load(&name("absmax"), &[blocks]) };
        let (codes, levels) = (file.load(&name("absmax"), &[blocks])?, file.load(&name("nested_quant_map"), &[256])?);
        let (scales, mut absmax) =
            (file.load(&name("nested_absmax"), &[blocks.div_ceil(256)])?, file.device.zeros([blocks])?);
        nf4_absmax(&file.device, &codes, &levels, &scales, offset as f32, &mut absmax)?;
        Ok(absmax)
    }
}

impl<T: Float<Compute = f32>> Linear<T> {
    /// The `layers`, which each have a name and a number of outputs, as one layer with `k` inputs.
    pub fn load(
        file: &Checkpoint,
        format: Format,
        layers: &[(String, usize)],
        k: usize,
        has_bias: bool,
    ) -> Result<Self> {
        let (stack, device, n) = (Stack(file, layers), &file.device, layers.iter().map(|layer| layer.1).sum::<usize>());
        let words = k.div_ceil(8);
        let weights = match format {
            Format::Dense => Weights::Dense(stack.load("weight", 0, |n| [n, k])?),
            Format::Quantised => {
                let (mut codes, mut scales) = (device.zeros([n, words])?, device.zeros([n, k.div_ceil(LOADED_GROUP)])?);
                quantise::<T, LOADED_GROUP>(device, &*stack.load("weight", 0, |n| [n, k])?, &mut codes, &mut scales)?;
                Weights::Int4 { group: LOADED_GROUP, codes, scales, zeros: None }
            }
            Format::Int4 { group, is_symmetric } => {
                let zeros = || stack.load("weight_zero_point", 0, |n| [n / 8, k.div_ceil(group)]);
                Weights::Int4 {
                    group,
                    codes: stack.load("weight_packed", 0, |n| [n, words])?,
                    scales: stack.load("weight_scale", 0, |n| [n, k.div_ceil(group)])?,
                    zeros: (!is_symmetric).then(zeros).transpose()?,
                }
            }
            Format::Gptq { group, is_v2, is_reordered } => Weights::Gptq {
                group,
                codes: stack.load("qweight", 1, |n| [words, n])?,
                scales: stack.load("scales", 1, |n| [k.div_ceil(group), n])?,
                zeros: stack.load("qzeros", 1, |n| [k.div_ceil(group), n / 8])?,
                order: is_reordered.then(|| stack.order(k, k.div_ceil(group))).transpose()?,
                is_v2,
            },
            Format::Awq { group } => Weights::Awq {
                group,
                codes: stack.load("qweight", 1, |n| [k, n / 8])?,
                scales: stack.load("scales", 1, |n| [k.div_ceil(group), n])?,
                zeros: stack.load("qzeros", 1, |n| [k.div_ceil(group), n / 8])?,
            },
            Format::Nf4 => {
                ensure!(k.is_multiple_of(64), "NF4's blocks of 64 would cross the rows of `{}`", layers[0].0);
                let codes = stack.load("weight", 0, |n| [n * k / 2, 1])?.view().reshape([n, k / 2])?.to_tensor()?;
                let scales = file.join(0, layers.iter().map(|(layer, n)| stack.absmax(layer, n * k / 64)))?;
                Weights::Nf4 { codes, scales: scales.view().reshape([n, k / 64])?.to_tensor()? }
            }
            Format::Mxfp4 => Weights::Mxfp4 {
                codes: stack.load("weight_packed", 0, |n| [n, k.div_ceil(2)])?,
                scales: stack.load("weight_scale", 0, |n| [n, k.div_ceil(32)])?,
            },
        };
        Ok(Self { weights, bias: has_bias.then(|| stack.load("bias", 0, |n| [n])).transpose()? })
    }

    pub fn apply(&self, device: &Device, x: &TensorSlice<T>, y: &mut TensorSlice<T>) -> Result<()> {
        macro_rules! grouped {
            ($kernel:ident, $group:ident, $($weights:expr),*) => {
                with_const!("a group", *$group, [32, 64, 128], GROUP => $kernel::<T, GROUP>(device, x, $($weights,)* y)?)
            };
        }
        match &self.weights {
            Weights::Dense(w) => return Ok(linear(device, x, w, self.bias.as_deref(), y)?),
            Weights::Int4 { group, codes, scales, zeros } => {
                grouped!(linear_int4, group, codes, scales, zeros.as_deref())
            }
            Weights::Gptq { group, codes, scales, zeros, order, is_v2 } => {
                grouped!(linear_gptq, group, codes, zeros, scales, order.as_deref(), *is_v2);
            }
            Weights::Awq { group, codes, scales, zeros } => grouped!(linear_awq, group, codes, zeros, scales),
            Weights::Nf4 { codes, scales } => linear_nf4(device, x, codes, scales, y)?,
            Weights::Mxfp4 { codes, scales } => linear_mxfp4(device, x, codes, scales, y)?,
        }
        Ok(self.bias.iter().try_for_each(|bias| add_bias(device, bias, y))?)
    }

    /// The SiLU of the first half of its outputs, times the second half. `halves` has room for both.
    pub fn gated(
        &self,
        device: &Device,
        x: &TensorSlice<T>,
        halves: &mut TensorSlice<T>,
        y: &mut TensorSlice<T>,
    ) -> Result<()> {
        if let (Weights::Dense(w), None) = (&self.weights, &self.bias) {
            let (gates, ups) = w.view().split_at(0, y.shape()[1])?;
            return Ok(swiglu(device, x, &gates, &ups, y)?);
        }
        self.apply(device, x, halves)?;
        let (gates, ups) = halves.view().split_at(1, y.shape()[1])?;
        Ok(gate(device, &gates, &ups, y)?)
    }
}
