//! Sequences of any lengths, in one paged cache.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result, ensure};
use tile_runtime::kernels::sample;
use tile_runtime::prelude::*;
use tile_runtime::{Recording, View};

use crate::model::Model;
use crate::pass::{Buffers, Inputs, PAGE, Sizes};

/// The most tokens of a prompt in one pass, which bounds the buffers.
const CHUNK: usize = 4096;

/// How a token is chosen.
#[derive(clap::Args)]
pub struct Sampling {
    /// 0 takes the likeliest token.
    #[arg(long, default_value_t = 0.6)]
    temperature: f32,
    /// Draw only from so many of the likeliest tokens.
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    top_k: Option<i64>,
    /// Draw only from the likeliest tokens that have this share of the probability.
    #[arg(long, default_value_t = 0.9)]
    top_p: f32,
    /// The same seed gives the same text.
    #[arg(long, default_value_t = 0)]
    seed: i64,
}

#[derive(Default)]
pub struct Sequence {
    pub tokens: Vec<u32>,
    /// How many of them are in the cache.
    cached: usize,
    pages: Vec<i32>,
}

impl Sequence {
    /// Replaces the tokens, and keeps the cache of those that stay. The last is always passed again, for its logits.
    pub fn set(&mut self, tokens: Vec<u32>) {
        let same = self.tokens.iter().zip(&tokens).take_while(|(old, new)| old == new).count();
        (self.cached, self.tokens) = (self.cached.min(same).min(tokens.len().saturating_sub(1)), tokens);
    }
}

pub struct Engine<T> {
    device: Device,
    model: Model<T>,
    buffers: Buffers<T>,
    /// The most tokens of a sequence.
    pub context: usize,
    free_pages: Vec<i32>,
    /// The passes of one token for each sequence. Tables are rounded up to a power of two, so that there are few.
    recordings: HashMap<Sizes, Recording>,
    draws: i64,
}

impl<T: Float<Compute = f32>> Engine<T> {
    pub fn new(device: &Device, model: Model<T>, sequences: usize, context: usize) -> Result<Self> {
        let context = context.min(model.config.max_position_embeddings);
        let (each, tokens) = (context.div_ceil(PAGE), context.min(CHUNK));
        let pages = i32::try_from(sequences * each * PAGE).context("the cache would be too long")? / PAGE as i32;
        let most = Sizes { sequences, tokens, pages: each.next_power_of_two() };
        let (buffers, recordings) = (Buffers::new(device, &model, most, pages as usize)?, HashMap::new());
        Ok(Self {
            device: device.clone(),
            model,
            buffers,
            context,
            free_pages: (0..pages).collect(),
            recordings,
            draws: 0,
        })
    }

    /// Passes all the tokens of a prompt that the cache lacks.
    pub fn prefill(&mut self, sequence: &mut Sequence) -> Result<()> {
        let (length, context) = (sequence.tokens.len(), self.context);
        ensure!(
            (1..=context).contains(&length),
            "the prompt has {length} tokens, and the context takes 1 to {context}"
        );
        while sequence.cached < length {
            let tokens = CHUNK.min(length - sequence.cached);
            let sizes = self.upload(&mut [sequence], tokens, |pages| pages)?;
            self.buffers.pass(&self.device, &self.model, sizes)?;
        }
        Ok(())
    }

    /// Passes the one new token of each sequence.
    pub fn decode(&mut self, sequences: &mut [&mut Sequence]) -> Result<()> {
        let sizes = self.upload(sequences, 1, usize::next_power_of_two)?;
        let recording = match self.recordings.entry(sizes) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut queued = Ok(());
                let recording = self.device.capture(|| {
                    queued = self.buffers.pass(&self.device, &self.model, sizes);
                    Ok(())
                });
                place.insert(queued.and(recording.map_err(Into::into))?)
            }
        };
        Ok(recording.replay()?)
    }

    /// Finds pages for the next `tokens` of each sequence, and tells the device of them.
    fn upload(&mut self, sequences: &mut [&mut Sequence], tokens: usize, round: fn(usize) -> usize) -> Result<Sizes> {
        let longest = sequences.iter().map(|sequence| sequence.cached + tokens).max().unwrap_or(0);
        let (mut inputs, pages) = (Inputs::<Vec<i32>>::default(), round(longest.div_ceil(PAGE)));
        for sequence in sequences.iter_mut() {
            for position in sequence.cached..sequence.cached + tokens {
                let (token, known) = (sequence.tokens[position], self.model.config.vocab_size);
                ensure!((token as usize) < known, "the tokenizer gave token {token}, but the model has only {known}");
                if position == sequence.pages.len() * PAGE {
                    sequence.pages.push(self.free_pages.pop().context("the cache is full")?);
                }
                inputs.tokens.push(token as i32);
                inputs.positions.push(position as i32);
                inputs.slots.push(sequence.pages[position / PAGE] * PAGE as i32 + (position % PAGE) as i32);
            }
            sequence.cached += tokens;
            inputs.lengths.push(sequence.cached as i32);
            inputs.table.extend((0..pages).map(|page| sequence.pages.get(page).unwrap_or(&0)));
        }
        self.buffers.upload(&inputs)?;
        Ok(Sizes { sequences: sequences.len(), tokens, pages })
    }

    /// The logits of the last pass, which had so many `sequences`.
    pub fn logits(&self, sequences: usize) -> Result<View<'_, f32>> {
        Ok(self.buffers.logits.view().narrow(0, 0, sequences)?)
    }

    /// Draws the next token of each of those sequences.
    pub fn draw(
        &mut self,
        sequences: usize,
        &Sampling { temperature, top_k, top_p, seed }: &Sampling,
    ) -> Result<Vec<u32>> {
        self.draws += 1;
        let (offset, mut tokens) = (self.device.tensor(&[self.draws], [1])?, self.device.zeros([sequences])?);
        sample(&self.device, &*self.logits(sequences)?, temperature, top_k, Some(top_p), seed, &offset, &mut tokens)?;
        let token =
            |token| u32::try_from(token).ok().context("the logits are NaN: a weight is damaged, or a value overflowed");
        tokens.to_vec()?.into_iter().map(token).collect()
    }
}
