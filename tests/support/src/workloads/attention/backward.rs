//! What attention's backward pass must give, in `f64`, for whatever output and logsumexp it is handed.

use rayon::prelude::*;

use super::Attention;
use crate::workloads::{Expected, Sample, Source};

/// The multiplications that one sample of an output may take.
const BUDGET: usize = 1 << 21;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn weighted_sum(terms: impl Iterator<Item = (f64, Vec<f64>)>, length: usize) -> Vec<f64> {
    let mut sums = vec![0.0; length];
    terms.for_each(|(weight, line)| sums.iter_mut().zip(line).for_each(|(sum, value)| *sum += weight * value));
    sums
}

impl Attention {
    pub(super) fn gradients(&self, inputs: &[Source], sample: Sample) -> Vec<Expected> {
        let [q, k, v, y, logsumexp, dy] = inputs else { unreachable!("it has six inputs") };
        let (group, scale) = (self.heads / self.key_heads, (self.sizes[0] as f64).sqrt().recip());
        // The weight and the score's gradient, for a row of `q` and one of `k`, by their positions in memory.
        let pair = |row: usize, line: usize| {
            let (sequence, query, head) =
                (row / self.heads / self.queries, row / self.heads % self.queries, row % self.heads);
            let is_seen = self.run(sequence, query).contains(&(line / self.key_heads % self.keys));
            let total = logsumexp.at((sequence * self.heads + head) * self.queries + query);
            let weight = if is_seen { (dot(&q.row(row), &k.row(line)) * scale - total).exp() } else { 0.0 };
            [weight, weight * scale * (dot(&dy.row(row), &v.row(line)) - dot(&dy.row(row), &y.row(row)))]
        };
        let lines_of = |row: usize| {
            let (first, head) = (row / self.heads / self.queries * self.keys, row % self.heads / group);
            (first..first + self.keys).map(move |token| token * self.key_heads + head)
        };
        let rows_of = |line: usize| {
            let (first, head) = (line / self.key_heads / self.keys * self.queries, line % self.key_heads * group);
            (first..first + self.queries)
                .flat_map(move |token| (head..head + group).map(move |head| token * self.heads + head))
        };
        let gradient = |output: usize, at: usize| match output {
            0 => weighted_sum(lines_of(at).map(|line| (pair(at, line)[1], k.row(line))), self.sizes[0]),
            1 => weighted_sum(rows_of(at).map(|row| (pair(row, at)[1], q.row(row))), self.sizes[0]),
            _ => weighted_sum(rows_of(at).map(|row| (pair(row, at)[0], dy.row(row))), self.sizes[1]),
        };
        let expected = |(output, like): (usize, &Source)| {
            let places =
                sample.window(like.rows(), (BUDGET / (group * self.keys.max(self.queries) * self.sizes[0])).max(1));
            let start = places.start * like.columns();
            Expected {
                output,
                start,
                values: places.into_par_iter().flat_map_iter(|at| gradient(output, at)).collect(),
            }
        };
        [q, k, v].into_iter().enumerate().map(expected).collect()
    }
}
