//! Chats with a Llama, Qwen or SmolLM checkpoint. Every tensor operation is a tile kernel.

mod checkpoint;
mod config;
mod engine;
mod files;
mod kernels;
mod linear;
mod model;
mod pass;
mod text;

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, ValueEnum};
use tile_runtime::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::engine::{Engine, Sampling, Sequence};
use crate::files::Files;
use crate::linear::Format;
use crate::model::Model;
use crate::text::Text;

/// Answers each prompt, all in one batch. With none, it chats on the terminal.
#[derive(Parser)]
struct Options {
    prompts: Vec<String>,
    /// A model's name on the Hugging Face Hub, or a folder that holds its files.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The type of weights and activations. By default it is the checkpoint's, or f32 for dense weights on the CPU.
    #[arg(long)]
    dtype: Option<Dtype>,
    /// Quantise the layers to 4 bits as they load.
    #[arg(long)]
    int4: bool,
    /// The most tokens of a conversation.
    #[arg(long, default_value_t = 4096)]
    context: usize,
    /// The most tokens of a reply.
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..))]
    reply: u32,
    #[command(flatten)]
    sampling: Sampling,
    /// In place of a reply's text, print all its sequence's tokens and the logits of each new one, as a line of JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dtype {
    F32,
    F16,
    Bf16,
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(), Device::best()?);
    let files = Files(options.model.clone());
    let config = Config::load(&files)?;
    ensure!(!options.int4 || config.quantization_config.is_none(), "this checkpoint is already quantised");
    let unquantised = if options.int4 { Format::Quantised } else { Format::Dense };
    let format = config.quantization_config.as_ref().map_or(Ok(unquantised), Format::of)?;
    let stored = if config.is_f16() { Dtype::F16 } else { Dtype::Bf16 };
    let default = if device.target() == Target::Cpu && format == Format::Dense { Dtype::F32 } else { stored };
    let run = match options.dtype.unwrap_or(default) {
        Dtype::F32 => run::<f32>,
        Dtype::F16 => run::<f16>,
        Dtype::Bf16 => run::<bf16>,
    };
    run(&options, &device, &files, config, format)
}

fn run<T: Float<Compute = f32>>(
    options: &Options,
    device: &Device,
    files: &Files,
    config: Config,
    format: Format,
) -> Result<()> {
    let text = Text::load(files, &config)?;
    let model = Model::<T>::load(&Checkpoint::open(device, files)?, config, format)?;
    let mut sequences: Vec<_> = (0..options.prompts.len().max(1)).map(|_| Sequence::default()).collect();
    let mut engine = Engine::new(device, model, sequences.len(), options.context)?;
    if !options.prompts.is_empty() {
        for (sequence, prompt) in sequences.iter_mut().zip(&options.prompts) {
            sequence.set(text.encode(std::slice::from_ref(prompt))?);
        }
        return answer(options, &text, &mut engine, &mut sequences).map(drop);
    }
    let mut turns = Vec::new();
    eprint!("> ");
    for line in io::stdin().lines() {
        turns.push(line?);
        sequences[0].set(text.encode(&turns)?);
        turns.extend(answer(options, &text, &mut engine, &mut sequences)?);
        eprint!("> ");
    }
    Ok(())
}

/// Prints and returns a reply to each sequence. A single one is printed as it comes.
fn answer<T: Float<Compute = f32>>(
    options: &Options,
    text: &Text,
    engine: &mut Engine<T>,
    sequences: &mut [Sequence],
) -> Result<Vec<String>> {
    let (count, began, mut output) = (sequences.len(), Instant::now(), io::stdout());
    let (is_streamed, prompts) =
        (count == 1 && !options.json, Vec::from_iter(sequences.iter().map(|s| s.tokens.len())));
    let (mut replies, mut logits) = (vec![String::new(); count], vec![Vec::new(); count]);
    let mut decoders = Vec::from_iter((0..count).map(|_| text.decoder()));
    // Draws a token for each of the last pass's sequences, and returns those that go on.
    let mut extend = |engine: &mut Engine<T>, sequences: &mut [Sequence], passed: &[usize]| {
        let mut unfinished = Vec::new();
        for (row, (&at, token)) in passed.iter().zip(engine.draw(passed.len(), &options.sampling)?).enumerate() {
            if options.json {
                logits[at].push(engine.logits(passed.len())?.narrow(0, row, 1)?.to_vec()?);
            }
            sequences[at].tokens.push(token);
            if text.ends.contains(&token) {
                continue;
            }
            let piece = decoders[at].step(&[token]).map_err(|error| anyhow!(error))?.unwrap_or_default();
            if is_streamed {
                write!(output, "{piece}").and_then(|()| output.flush())?;
            }
            replies[at] += &piece;
            let length = sequences[at].tokens.len();
            unfinished
                .extend((length <= engine.context && length - prompts[at] < options.reply as usize).then_some(at));
        }
        anyhow::Ok(unfinished)
    };

    let mut active = Vec::new();
    for at in 0..count {
        engine.prefill(&mut sequences[at])?;
        active.extend(extend(engine, sequences, &[at])?);
    }
    let (prefilled, mut decoded) = (began.elapsed(), 0);
    while !active.is_empty() {
        let batch = sequences.iter_mut().enumerate().filter(|(at, _)| active.contains(at));
        engine.decode(&mut batch.map(|(_, sequence)| sequence).collect::<Vec<_>>())?;
        decoded += active.len();
        active = extend(engine, sequences, &active)?;
    }
    let rate = decoded as f64 / (began.elapsed() - prefilled).as_secs_f64();

    for ((reply, logits), sequence) in replies.iter().zip(logits).zip(sequences) {
        match options.json {
            true => {
                writeln!(output, "{}", serde_json::json!({"tokens": sequence.tokens, "text": reply, "logits": logits}))?
            }
            false => writeln!(output, "{}", if is_streamed { "" } else { reply })?,
        }
    }
    eprintln!(
        "[{} tokens of prompt in {prefilled:.2?}, then {decoded} at {rate:.1} a second]",
        prompts.iter().sum::<usize>()
    );
    Ok(replies)
}
