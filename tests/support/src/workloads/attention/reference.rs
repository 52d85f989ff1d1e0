//! What attention must give, in `f64`.

use std::ops::Range;

use rayon::prelude::*;

use super::kernels::FIRST_TOKENS;
use super::{Attention, CAP, PAGE};
use crate::workloads::{Expected, Sample, Source};

/// The multiplications that one sample may take. The samples of a small workload cover all its rows.
const BUDGET: usize = 1 << 24;

impl Attention {
    /// The keys that a query sees.
    pub(super) fn seen(&self, sequence: usize, query: usize) -> impl Iterator<Item = usize> + Clone {
        let run = self.run(sequence, query);
        (0..if self.kind == "streaming" { run.start.min(FIRST_TOKENS) } else { 0 }).chain(run)
    }

    /// The last run of them.
    pub(super) fn run(&self, sequence: usize, query: usize) -> Range<usize> {
        let after_own = |length: usize| (query + 1 + length).saturating_sub(self.queries);
        match self.kind.as_str() {
            "full" | "decode" | "bias" => 0..self.keys,
            "prefix" => 0..self.keys.min(self.window.max(query + 1)),
            "chunked" => query - query % self.window..query + 1,
            "nearby" => (query + 1).saturating_sub(self.window)..self.keys.min(query + self.window),
            "window" | "streaming" => after_own(self.keys).saturating_sub(self.window)..after_own(self.keys),
            "padded" => 0..if query < self.lengths[sequence] { self.lengths[sequence] } else { 0 },
            "packed" | "documents" => {
                let ends = self.lengths.iter().scan(0, |end, length| {
                    *end += length;
                    Some(*end)
                });
                ends.take_while(|&end| end <= query).last().unwrap_or(0)..query + 1
            }
            _ => 0..after_own(self.lengths[sequence]),
        }
    }

    pub(super) fn expected(&self, inputs: &[Source], sample: Sample) -> Vec<Expected> {
        let rows = sample.window(self.batch * self.queries * self.heads, (BUDGET / (self.keys * self.sizes[0])).max(1));
        let start = rows.start * self.sizes[1];
        vec![Expected {
            output: 0,
            start,
            values: rows.into_par_iter().flat_map_iter(|row| self.row(inputs, row)).collect(),
        }]
    }

    /// The output's row at this position in memory.
    fn row(&self, inputs: &[Source], row: usize) -> Vec<f64> {
        let (sequence, query, head) =
            (row / self.heads / self.queries, row / self.heads % self.queries, row % self.heads);
        let line = |key: usize| {
            let paged = || self.page(sequence * self.keys.div_ceil(PAGE) + key / PAGE).unwrap() * PAGE + key % PAGE;
            let token = if self.kind == "paged" { paged() } else { sequence * self.keys + key };
            token * self.key_heads + head / (self.heads / self.key_heads)
        };
        let (q, seen) = (inputs[0].row(row), self.seen(sequence, query));
        let weight = |key: usize| {
            let score =
                inputs[1].row(line(key)).iter().zip(&q).map(|(k, q)| k * q).sum::<f64>() / (q.len() as f64).sqrt();
            let age = query as f64 - key as f64;
            match self.kind.as_str() {
                "softcap" => (CAP * (score / CAP).tanh()).exp(),
                "alibi" => (score - inputs[3].at(head) * age).exp(),
                "bias" => (score + inputs[3].at((head * self.keys + query) * self.keys + key)).exp(),
                "sigmoid" => 1.0 / (1.0 + self.keys as f64 * (-score).exp()),
                "retention" => score * (inputs[3].at(head) * age).exp(),
                "forgetting" => (score + inputs[3].at(query) - inputs[3].at(key)).exp(),
                "squared_relu" => score.max(0.0).powi(2),
                _ => score.exp(),
            }
        };
        let weights: Vec<f64> = seen.clone().map(weight).collect();
        let total = match self.kind.as_str() {
            "sigmoid" | "retention" | "squared_relu" => 1.0,
            "sinks" => weights.iter().sum::<f64>() + inputs[3].at(head).exp(),
            _ => weights.iter().sum(),
        };
        let mut sums = vec![0.0; self.sizes[1]];
        for (key, weight) in seen.zip(weights) {
            sums.iter_mut().zip(inputs[2].row(line(key))).for_each(|(sum, value)| *sum += weight / total * value);
        }
        sums
    }
}
