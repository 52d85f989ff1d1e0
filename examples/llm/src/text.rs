//! From a conversation to tokens, and back.

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde_json::{Value, json};
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override, Tokenizer};

use crate::config::Config;
use crate::files::Files;

pub struct Text {
    tokenizer: Tokenizer,
    settings: Value,
    /// A model that has none only continues text.
    template: Option<String>,
    /// The tokens that end a reply.
    pub ends: Vec<u32>,
}

/// A special token, which is stored as its text or as an object that has it.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

impl Text {
    pub fn load(files: &Files, config: &Config) -> Result<Self> {
        let definition =
            files.text("tokenizer.json")?.with_context(|| format!("`{}` has no tokenizer.json", files.0))?;
        let tokenizer = tokenizers::from_bytes(definition.as_bytes());
        let tokenizer = tokenizer.map_err(|error| anyhow!(error)).context("cannot read tokenizer.json")?;
        let settings: Value = files.json("tokenizer_config.json")?.unwrap_or_default();
        let listed = &settings["chat_template"];
        let default = listed.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let listed = default.map_or(listed, |default| &default["template"]).as_str();
        let template = files.text("chat_template.jinja")?.or(listed.map(String::from));

        let generation: Value = files.json("generation_config.json")?.unwrap_or_default();
        let ends = [&generation["eos_token_id"], &config.eos_token_id].into_iter();
        let ends = ends.flat_map(|ends| ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice));
        let named = content(&settings["eos_token"]).and_then(|token| tokenizer.token_to_id(token));
        let ends = ends.filter_map(|end| u32::try_from(end.as_u64()?).ok()).chain(named).collect();
        Ok(Self { tokenizer, settings, template, ends })
    }

    /// The tokens that ask for the next reply. `turns` are the user's and the model's, by turns.
    pub fn encode(&self, turns: &[String]) -> Result<Vec<u32>> {
        let rendered = self.template.as_ref().map(|template| self.render(template, turns)).transpose();
        let text = rendered.context("the chat template failed")?.unwrap_or_else(|| turns.concat());
        let mut options = EncodeOptions::default().with_add_special_tokens(self.template.is_none());
        (options.padding, options.truncation) = (Override::Off, Override::Off);
        let encodings = self.tokenizer.encode(text.as_str(), &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings[0].ids().to_vec())
    }

    pub fn decoder(&self) -> DecodeStream {
        self.tokenizer.decode_stream(Vec::new(), DecodeOptions::default())
    }

    /// Renders a template with the settings and functions that transformers gives it.
    fn render(&self, template: &str, turns: &[String]) -> Result<String> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        let failure = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
        environment.add_function("raise_exception", move |message| Err::<(), _>(failure(message)));
        environment.add_function("strftime_now", move |format: String| {
            jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(|error| failure(error.to_string()))
        });
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages: Vec<_> = roles.zip(turns).map(|(role, turn)| json!({"role": role, "content": turn})).collect();
        let [bos, eos] = ["bos_token", "eos_token"].map(|name| content(&self.settings[name]).unwrap_or_default());
        let context = json!({"messages": messages, "add_generation_prompt": true, "bos_token": bos, "eos_token": eos});
        // These tags only mark what a model is trained on.
        let template =
            template.replace("{% generation %}", "{% if true %}").replace("{% endgeneration %}", "{% endif %}");
        Ok(environment.render_str(&template, Serde(&context))?)
    }
}
