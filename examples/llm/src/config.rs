//! What `config.json` says of a model.

use std::f32::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::files::Files;

#[derive(Deserialize)]
pub struct Config {
    pub model_type: String,
    hidden_act: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
    tie_word_embeddings: Option<bool>,
    #[serde(default)]
    use_sliding_window: bool,
    /// Despite its name, it has 1 for each layer that rotates its queries and keys.
    pub no_rope_layers: Option<Vec<u8>>,
    // Each of these pairs is one setting, as transformers 4 and 5 write it.
    rope_theta: Option<f32>,
    rope_scaling: Option<Value>,
    rope_parameters: Option<Value>,
    torch_dtype: Option<String>,
    dtype: Option<String>,
    pub quantization_config: Option<Value>,
    #[serde(default)]
    pub eos_token_id: Value,
}

impl Config {
    pub fn load(files: &Files) -> Result<Self> {
        let json: Value = files.json("config.json")?.with_context(|| format!("`{}` has no config.json", files.0))?;
        let family = json["model_type"].as_str().unwrap_or_default();
        let known = ["llama", "qwen2", "qwen3", "smollm3"];
        ensure!(known.contains(&family), "the model_type is `{family}`, and not one of {known:?}");
        let config = Self::deserialize(json).context("cannot read config.json")?;
        let (heads, shared) = (config.num_attention_heads, config.key_heads());
        ensure!(config.hidden_act == "silu", "the hidden_act is `{}`, and not `silu`", config.hidden_act);
        ensure!(!config.use_sliding_window, "this example has no sliding window");
        ensure!(heads > 0 && heads.checked_rem(shared) == Some(0), "{heads} heads cannot share {shared} heads of keys");
        let sizes = [config.vocab_size, config.hidden_size, config.intermediate_size, heads, config.head_size()];
        ensure!(sizes.iter().all(|size| (1..1 << 24).contains(size)), "no model has the sizes {sizes:?}");
        Ok(config)
    }

    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// Whether the embedding table also gives the logits.
    pub fn is_tied(&self) -> bool {
        self.tie_word_embeddings.unwrap_or(self.model_type == "smollm3")
    }

    pub fn is_f16(&self) -> bool {
        self.dtype.as_ref().or(self.torch_dtype.as_ref()).is_some_and(|name| name == "float16")
    }

    /// The angle by which each column of a head turns for each position. Those of the first half are negative, which
    /// gives their sines the sign that a rotation needs.
    pub fn frequencies(&self) -> Result<Vec<f32>> {
        let rope = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref()).unwrap_or(&Value::Null);
        let setting =
            |name: &str| rope[name].as_f64().map(|x| x as f32).with_context(|| format!("RoPE needs a {name}"));
        ensure!(setting("partial_rotary_factor").unwrap_or(1.0) == 1.0, "this example rotates only whole heads");
        let (theta, half) = (setting("rope_theta").ok().or(self.rope_theta).unwrap_or(10_000.0), self.head_size() / 2);
        let scaled = |frequency: f32| match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => Ok(frequency),
            Some("linear") => Ok(frequency / setting("factor")?),
            Some("llama3") => {
                let (low, high) = (setting("low_freq_factor")?, setting("high_freq_factor")?);
                let turns = setting("original_max_position_embeddings")? * frequency / TAU;
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                Ok((1.0 - kept) * frequency / setting("factor")? + kept * frequency)
            }
            Some(other) => bail!("this example has no RoPE of the type `{other}`"),
        };
        let of_pairs = (0..half).map(|pair| scaled(1.0 / theta.powf(pair as f32 / half as f32)));
        let of_pairs = of_pairs.collect::<Result<Vec<_>>>()?;
        Ok(of_pairs.iter().map(|frequency| -frequency).chain(of_pairs.iter().copied()).collect())
    }
}
