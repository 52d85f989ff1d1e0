//! The workloads that select, scan, draw and scatter, and layer norm's backward pass. Each has rows × columns.

use std::error::Error;
use std::sync::Arc;

use rand::Rng;
use rayon::prelude::*;
use tile_runtime::graph::Role;
use tile_runtime::plan::Problem;
use tile_runtime::prelude::*;
use tile_runtime::{Kernel, kernels};

use super::references::{LAYER_NORM_EPSILON, rows, zip};
use super::{Expected, Fill, Operand, Sample, Source, Workload};
use crate::{Random, philox};

const NUCLEUS: f64 = 0.9;
const DROPOUT_RATE: f64 = 0.1;
const SEED: i64 = 7;
/// The share of a skewed scatter's rows that go to one place.
const SKEW: f64 = 0.9;

/// The draws are an input, as they are for the peers.
#[tile_kernel]
fn top_p_sample<M: Dim, V: Dim>(
    logits: In<f32, (M, V)>,
    draws: In<f32, (M,)>,
    temperature: f32,
    top_p: f32,
    tokens: Out<i64, (M,)>,
) {
    tokens.store(kernels::drawn_tokens(
        logits.cast(),
        temperature.broadcast(),
        None,
        Some(top_p.broadcast()),
        draws.t(),
    ));
}

type Reference = fn(&[Source], Sample) -> Vec<Expected>;

/// A kind's kernel, the names of its columns and of any further axis, its numbers and its reference.
type Kind = (tile_runtime::Result<&'static Kernel>, [&'static str; 2], &'static [f64], Reference);

fn kind(name: &str) -> Option<Kind> {
    Some(match name {
        "top_50" => (kernels::top_k::kernel::<f32, 50>(), ["N", ""], &[], top),
        "router_top_8" => (kernels::top_experts::kernel::<f32, 8>(), ["E", ""], &[], router),
        "top_p_sample" => (top_p_sample::kernel(), ["V", ""], &[1.0, NUCLEUS], sampled),
        "cumsum" => (kernels::cumsum::kernel::<f32>(), ["N", ""], &[], cumsum),
        "dropout_residual" => {
            (kernels::dropout::kernel::<bf16>(true), ["N", ""], &[DROPOUT_RATE, SEED as f64], dropout)
        }
        "scatter_add" | "scatter_add_deterministic" | "scatter_add_skewed" => {
            (kernels::scatter_sum::kernel::<f32>(), ["N", "P"], &[], |_, _| Vec::new())
        }
        "layernorm_backward" => {
            (kernels::layernorm_backward::kernel::<bf16>(false), ["N", ""], &[LAYER_NORM_EPSILON], layernorm_backward)
        }
        _ => return None,
    })
}

/// The workload of such a kind, given the other words of its name. A scatter's go on with `into ROWS`.
pub(super) fn workload(
    name: &str,
    kind_name: &str,
    extents: &str,
    options: &[&str],
) -> Option<Result<Workload, Box<dyn Error>>> {
    let (kernel, [columns_axis, further], numbers, reference) = kind(kind_name)?;
    let (count, columns) = extents.split_once('x').filter(|(_, columns)| !columns.contains('x'))?;
    let made = || {
        let (kernel, count, columns) = (kernel?.clone(), count.parse()?, columns.parse()?);
        let targets = if let ["into", targets] = options { targets.parse()? } else { 1 };
        if [count, columns, targets].contains(&0) {
            Err("no extent may be 0")?;
        }
        let extents: Vec<_> = [("M", count), (columns_axis, columns), (further, targets)]
            .into_iter()
            .filter(|(axis, _)| !axis.is_empty())
            .collect();
        let (graph, mut inputs, mut outputs) = (kernel.graph(), Vec::new(), Vec::new());
        for (parameter, layout) in graph.tensors().zip(Problem::dense(graph, Target::Cpu, &extents)?.tensors) {
            let mut random = Random::new(2);
            let listed = |values: Vec<f64>| Fill::Listed(values.into_iter().map(f64::to_bits).collect());
            let fill = match parameter.name.as_str() {
                "x" | "logits" if kind_name.starts_with("top_") => {
                    listed(random.scaled::<f32>([(1 << 18) + 3], 3.0).values)
                }
                "draws" => listed((0..count).map(|_| random.0.random()).collect()),
                "offset" => listed(vec![0.0]),
                "rows" => {
                    let skew = if kind_name.ends_with("skewed") { SKEW } else { 0.0 };
                    let mut target = |_| if random.0.random_bool(skew) { 0 } else { random.0.random_range(0..targets) };
                    listed((0..count).map(|row| target(row) as f64).collect())
                }
                _ => Fill::Normal { fan_in: 1, pruned: false },
            };
            let operand =
                Operand { element: parameter.element, shape: layout.shape, transposed: false, strides: None, fill };
            if parameter.role == Role::Out { outputs.push(operand) } else { inputs.push(operand) }
        }
        let reference = Arc::new(move |inputs: &[_], sample: Sample| match further {
            "" => reference(inputs, sample),
            _ => scattered(inputs, sample.of(targets)),
        });
        let (name, numbers) = (name.into(), numbers.to_vec());
        Ok(Workload { name, kernel, inputs, outputs, product: None, least_work: None, numbers, reference, slack: 1e-4 })
    };
    Some(made())
}

/// The sampled row, with its values and their positions from the largest down.
fn descending(logits: &Source, sample: Sample) -> (usize, Vec<f64>, Vec<f64>) {
    let row = sample.of(logits.rows());
    let mut pairs: Vec<_> = logits.row(row).into_iter().zip(0_u32..).collect();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    (row, pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1.into()).collect())
}

fn running_sums(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, value| {
        *sum += value;
        Some(*sum)
    };
    values.into_iter().scan(0.0, add).collect()
}

fn top(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, values, positions) = descending(&inputs[0], sample);
    rows(row, [values[..50].into(), positions[..50].into()])
}

fn router(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, values, positions) = descending(&inputs[0], sample);
    let total: f64 = values[..8].iter().map(|value| value.exp()).sum();
    rows(row, [values[..8].iter().map(|value| value.exp() / total).collect(), positions[..8].into()])
}

/// Any token will do that a draw would pick if it were off by as much as the sums may be.
fn sampled(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, values, positions) = descending(&inputs[0], sample);
    let totals = running_sums(values.iter().map(|value| (value - values[0]).exp()));
    let reaching = |target: f64| totals.partition_point(|&total| total < target).min(totals.len() - 1);
    let drawn =
        |error: f64| reaching(totals[reaching(NUCLEUS * error * totals[totals.len() - 1])] * inputs[1].at(row) * error);
    (drawn(1.0 - 1e-5)..=drawn(1.0 + 1e-5)).flat_map(|place| rows(row, [vec![positions[place]]])).collect()
}

fn cumsum(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[0].rows());
    rows(row, [running_sums(inputs[0].row(row))])
}

fn dropout(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, columns) = (sample.of(inputs[0].rows()), inputs[0].columns());
    let word = |column: usize| philox::word(SEED, 0, (row * columns.next_multiple_of(4) + column) as i64);
    let is_kept = |column| f64::from(word(column)) >= f64::from(DROPOUT_RATE as f32) * 2_f64.powi(32);
    let factors: Vec<_> =
        (0..columns).map(|column| f64::from(u8::from(is_kept(column))) / (1.0 - DROPOUT_RATE)).collect();
    rows(
        row,
        [zip(&zip(&inputs[0].row(row), &factors, |x, factor| x * factor), &inputs[1].row(row), |x, residual| {
            x + residual
        })],
    )
}

fn scattered(inputs: &[Source], target: usize) -> Vec<Expected> {
    let own = (0..inputs[0].rows()).filter(|&row| inputs[1].at(row) == target as f64);
    rows(target, [own.fold(vec![0.0; inputs[0].columns()], |sums, row| zip(&sums, &inputs[0].row(row), |a, b| a + b))])
}

fn layernorm_backward(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let [x, gain, dy] = inputs else { unreachable!("it has three inputs") };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let standardised = |row: usize| {
        let values = x.row(row);
        let centre = mean(&values);
        let scale = (mean(&zip(&values, &values, |a, _| (a - centre).powi(2))) + LAYER_NORM_EPSILON).sqrt().recip();
        (zip(&values, &values, |a, _| (a - centre) * scale), scale)
    };
    let (row, column) = (sample.of(x.rows()), sample.of(x.columns()));
    let ((standard, scale), scaled) = (standardised(row), zip(&dy.row(row), &gain.row(0), |dy, gain| dy * gain));
    let (offset, slope) = (mean(&scaled), mean(&zip(&scaled, &standard, |a, b| a * b)));
    let mut expected =
        rows(row, [zip(&scaled, &standard, |scaled, standard| (scaled - offset - standard * slope) * scale)]);
    let down = |row: usize| dy.at(row * x.columns() + column);
    let dgain = (0..x.rows()).into_par_iter().map(|row| down(row) * standardised(row).0[column]).sum();
    let sums = [dgain, (0..x.rows()).map(down).sum()].into_iter().zip(1..);
    expected.extend(sums.map(|(sum, output)| Expected { output, start: column, values: vec![sum] }));
    expected
}
