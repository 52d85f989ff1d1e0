//! What each workload must give, in `f64`. Each function takes the inputs in its kernel's order.

use super::{Expected, Sample, Source};

/// What the normalising workloads add to their variance.
pub const RMS_EPSILON: f64 = 1e-6;
pub const LAYER_NORM_EPSILON: f64 = 1e-5;
pub const RBF_GAMMA: f64 = 0.01;
/// The columns of an attention head, and those that share an FP8 scale.
pub const GROUP: usize = 128;
/// The most elements that are checked in one run, where a reference does not need a whole row.
const WINDOW: usize = 512;

/// The sampled row of `x · wᵀ`, and its position.
pub fn product(x: &Source, w: &Source, sample: Sample) -> (usize, Vec<f64>) {
    let row = sample.of(x.rows());
    (row, w.times(&x.row(row), 0..w.rows()))
}

/// The same row of each output in turn.
pub fn rows<const N: usize>(row: usize, outputs: [Vec<f64>; N]) -> Vec<Expected> {
    let expected = |(output, values): (usize, Vec<f64>)| Expected { output, start: row * values.len(), values };
    outputs.into_iter().enumerate().map(expected).collect()
}

pub fn zip(a: &[f64], b: &[f64], function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect()
}

pub fn sum_of_squares(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}

pub fn normalised(values: &[f64], gain: &[f64], epsilon: f64) -> Vec<f64> {
    let deviation = (sum_of_squares(values) / values.len() as f64 + epsilon).sqrt();
    zip(values, gain, |value, gain| value / deviation * gain)
}

/// `values`, with each group scaled to reach `largest` but not yet rounded, and the scales that undo that.
pub fn quantised(values: &[f64], largest: f64) -> [Vec<f64>; 2] {
    let scale = |group: &[f64]| group.iter().fold(1e-6_f64, |most, value| most.max(value.abs())) / largest;
    let scales: Vec<f64> = values.chunks(GROUP).map(scale).collect();
    [values.iter().enumerate().map(|(column, value)| value / scales[column / GROUP]).collect(), scales]
}

fn log_sum_exp(values: &[f64]) -> f64 {
    values.iter().map(|value| value.exp()).sum::<f64>().ln()
}

pub fn gelu_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

fn gating(gate: f64, up: f64) -> f64 {
    gate / (1.0 + (-gate).exp()) * up
}

fn gated(inputs: &[Source], sample: Sample) -> (usize, Vec<f64>) {
    let ((row, gate), (_, up)) = (product(&inputs[0], &inputs[1], sample), product(&inputs[0], &inputs[2], sample));
    (row, zip(&gate, &up, gating))
}

pub fn gemm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (x, w) = (&inputs[0], &inputs[1]);
    let (row, columns) = (sample.of(x.rows()), sample.window(w.rows(), WINDOW));
    vec![Expected { output: 0, start: row * w.rows() + columns.start, values: w.times(&x.row(row), columns) }]
}

pub fn bias_gelu(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    rows(row, [zip(&z, &inputs[2].row(0), |z, bias| gelu_tanh(z + bias))])
}

pub fn mlp(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    let hidden = zip(&z, &inputs[2].row(0), |z, bias| gelu_tanh(z + bias));
    rows(row, [zip(&inputs[3].times(&hidden, 0..inputs[3].rows()), &inputs[4].row(0), |z, bias| z + bias)])
}

pub fn low_rank(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let [(row, base), (_, narrow)] = [1, 2].map(|weights| product(&inputs[0], &inputs[weights], sample));
    rows(row, [zip(&base, &inputs[3].times(&narrow, 0..base.len()), |base, update| base + update)])
}

pub fn linear_gelu(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    rows(row, [zip(&z, &inputs[2].row(0), |z, bias| 0.5 * (z + bias) * (1.0 + libm::erf((z + bias) / 2_f64.sqrt())))])
}

pub fn swiglu(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, h) = gated(inputs, sample);
    rows(row, [h])
}

pub fn swiglu_fp8(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, h) = gated(inputs, sample);
    rows(row, quantised(&h, 448.0))
}

pub fn residual_rms(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    let h = zip(&z, &inputs[2].row(row), |z, residual| z + residual);
    let (scaled, squares) = (zip(&h, &inputs[3].row(0), |h, gain| h * gain), sum_of_squares(&h));
    rows(row, [h, scaled, vec![squares]])
}

pub fn residual_layernorm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    let h = zip(&zip(&z, &inputs[2].row(0), |z, bias| z + bias), &inputs[3].row(row), |z, residual| z + residual);
    let mean = h.iter().sum::<f64>() / h.len() as f64;
    let centred: Vec<f64> = h.iter().map(|h| h - mean).collect();
    let scaled = normalised(&centred, &inputs[4].row(0), LAYER_NORM_EPSILON);
    rows(row, [zip(&scaled, &inputs[5].row(0), |value, offset| value + offset)])
}

pub fn qknorm_rope(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    let (gain, cos, sin) = (inputs[2].row(0), inputs[3].row(row), inputs[4].row(row));
    let rotate = |head: &[f64]| {
        let (head, half) = (normalised(head, &gain, RMS_EPSILON), GROUP / 2);
        let low = (0..half).map(|at| head[at] * cos[at] - head[half + at] * sin[at]);
        low.chain((0..half).map(|at| head[half + at] * cos[at] + head[at] * sin[at])).collect::<Vec<_>>()
    };
    rows(row, [z.chunks(GROUP).flat_map(rotate).collect()])
}

pub fn dgelu_dbias(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (dy, w, z) = (&inputs[0], &inputs[1], &inputs[2]);
    let backward = |gradient: f64, z: f64| gradient * (gelu_tanh(z + 1e-5) - gelu_tanh(z - 1e-5)) / 2e-5;
    let ((row, across), (column, down)) = (product(dy, w, sample), product(w, dy, sample));
    let sum = down.iter().enumerate().map(|(row, &gradient)| backward(gradient, z.at(row * w.rows() + column))).sum();
    let mut expected = rows(row, [zip(&across, &z.row(row), backward)]);
    expected.push(Expected { output: 1, start: column, values: vec![sum] });
    expected
}

pub fn cross_entropy(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, logits) = product(&inputs[0], &inputs[1], sample);
    rows(row, [vec![log_sum_exp(&logits) - logits[inputs[2].at(row) as usize]]])
}

pub fn nearest_centroid(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    let distances = zip(&inputs[2].row(0), &z, |norm, z| norm - 2.0 * z);
    let nearest = (0..distances.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    rows(row, [vec![nearest.map_or(-1.0, |at| at as f64)]])
}

pub fn rbf(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    rows(row, [zip(&inputs[3].row(0), &z, |yy, z| (-RBF_GAMMA * (inputs[2].at(row) + yy - 2.0 * z)).exp())])
}

pub fn row_scaled(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, z) = product(&inputs[0], &inputs[1], sample);
    rows(row, [zip(&z, &inputs[3].row(0), |z, scale| z * inputs[2].at(row) * scale)])
}

pub fn fp8_block_scaled(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (w, row) = (&inputs[1], sample.of(inputs[0].rows()));
    let (x, x_scales) = (inputs[0].row(row), inputs[2].row(row));
    let block = |block: usize| {
        let scales = zip(&x_scales, &inputs[3].row(block), |x, w| x * w);
        let scaled: Vec<f64> = x.iter().enumerate().map(|(k, x)| x * scales[k / GROUP]).collect();
        w.times(&scaled, block * GROUP..w.rows().min((block + 1) * GROUP))
    };
    rows(row, [(0..inputs[3].rows()).flat_map(block).collect()])
}

/// `x` times the weights of the group that `row` is in; zeros past the last group.
fn grouped(x: &[f64], w: &Source, ends: &Source, row: usize) -> Vec<f64> {
    let n = w.operand.shape[1];
    let group = ends.row(0).iter().position(|&end| row < end as usize);
    group.map_or(vec![0.0; n], |group| w.times(x, group * n..(group + 1) * n))
}

pub fn grouped_gemm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[0].rows());
    rows(row, [grouped(&inputs[0].row(row), &inputs[1], &inputs[2], row)])
}

pub fn experts(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[1].columns());
    rows(row, [grouped(&inputs[0].row(inputs[1].at(row) as usize), &inputs[3], &inputs[2], row)])
}

pub fn moe_swiglu(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[0].rows());
    let [gate, up] = [1, 2].map(|weights| grouped(&inputs[0].row(row), &inputs[weights], &inputs[3], row));
    rows(row, [zip(&gate, &up, gating)])
}

pub fn transpose(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let x = &inputs[0];
    let (m, n) = (x.operand.shape[1], x.operand.shape[2]);
    let window = sample.window(x.operand.elements(), 16 * WINDOW);
    let element = |at: usize| x.at(at / (m * n) * (m * n) + at % m * n + at / m % n);
    vec![Expected { output: 0, start: window.start, values: window.map(element).collect() }]
}

pub fn add(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let window = sample.window(inputs[0].operand.elements(), 16 * WINDOW);
    let wraps = !inputs[1].operand.element.is_float();
    let sum = |at| match inputs[0].at(at) + inputs[1].at(at) {
        sum if wraps => f64::from(sum as i32 as i8),
        sum => sum,
    };
    vec![Expected { output: 0, start: window.start, values: window.map(sum).collect() }]
}

pub fn rmsnorm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[0].rows());
    rows(row, [normalised(&inputs[0].row(row), &inputs[1].row(0), RMS_EPSILON)])
}

pub fn softmax(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let row = sample.of(inputs[0].rows());
    let x = inputs[0].row(row);
    let total = log_sum_exp(&x);
    rows(row, [x.iter().map(|x| (x - total).exp()).collect()])
}
