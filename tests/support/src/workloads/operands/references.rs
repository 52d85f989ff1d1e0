//! What each of those workloads must give, in `f64`. An operand is rounded as its kernel says.

use tile_runtime::element::{ElementType, Number};
use tile_runtime::kernels::NF4;

use super::super::references::{RMS_EPSILON, normalised, zip};
use super::super::{Expected, Sample, Source};

/// The outputs that are checked in one run.
const WINDOW: usize = 64;

fn rounded(value: f64, element: ElementType) -> f64 {
    Number::from_f64(element, value).to_f64()
}

/// Some of one row of a product with so many `outputs`, whose weight at `n`, `k` is given.
fn linear(
    x: &[f64],
    row: usize,
    outputs: usize,
    sample: Sample,
    weight: impl Fn(usize, usize) -> f64,
) -> Vec<Expected> {
    let columns = sample.window(outputs, WINDOW);
    let sum = |n: usize| x.iter().enumerate().map(|(k, x)| x * weight(n, k)).sum();
    vec![Expected { output: 0, start: row * outputs + columns.start, values: columns.map(sum).collect() }]
}

/// The same for weights that are rounded to the type of `x`.
fn decoded(x: &Source, outputs: usize, sample: Sample, weight: impl Fn(usize, usize) -> f64) -> Vec<Expected> {
    let row = sample.of(x.rows());
    linear(&x.row(row), row, outputs, sample, |n, k| rounded(weight(n, k), x.operand.element))
}

impl Source {
    fn element(&self, row: usize, column: usize) -> f64 {
        self.at(row * self.columns() + column)
    }

    /// A row's code at `position`, among its fields of so many `bits`, lowest first.
    fn code(&self, row: usize, position: usize, bits: usize) -> f64 {
        let codes = 8 * self.operand.element.bytes() / bits;
        ((self.element(row, position / codes) as i64 >> (position % codes * bits)) & ((1 << bits) - 1)) as f64
    }
}

pub fn int4(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let weight = |n, k| (inputs[1].code(n, k, 4) - 8.0) * inputs[2].element(n, k / 128);
    decoded(&inputs[0], inputs[1].rows(), sample, weight)
}

pub fn gptq(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let code = |n, k: usize| ((inputs[1].element(k / 8, n) as i64 >> (k % 8 * 4)) & 15) as f64;
    let weight = |n, k| (code(n, k) - inputs[2].code(k / 128, n, 4) - 1.0) * inputs[3].element(k / 128, n);
    decoded(&inputs[0], inputs[3].columns(), sample, weight)
}

pub fn awq(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let code = |words: &Source, row, n: usize| words.code(row, n / 8 * 8 + [0, 4, 1, 5, 2, 6, 3, 7][n % 8], 4);
    let weight = |n, k| (code(&inputs[1], k, n) - code(&inputs[2], k / 128, n)) * inputs[3].element(k / 128, n);
    decoded(&inputs[0], inputs[3].columns(), sample, weight)
}

pub fn nf4(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let level = |n, k: usize| NF4[inputs[1].code(n, k ^ 1, 4) as usize];
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| (level(n, k) * inputs[2].element(n, k / 64) as f32).into())
}

fn four_bit_float(blocks: &Source, n: usize, k: usize) -> f64 {
    let code = blocks.code(n, k, 4) as usize;
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][code % 8] * if code < 8 { 1.0 } else { -1.0 }
}

fn microscaled(blocks: &Source, exponents: &Source, n: usize, k: usize) -> f64 {
    four_bit_float(blocks, n, k) * (exponents.element(n, k / 32) - 127.0).exp2()
}

pub fn nvfp4(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| {
        four_bit_float(&inputs[1], n, k) * inputs[2].element(n, k / 16)
    })
}

pub fn int8_blocks(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| inputs[1].element(n, k) * inputs[2].element(n, k / 32))
}

pub fn int4_minimum(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let weight = |n, k| inputs[1].code(n, k, 4) * inputs[2].element(n, k / 64) + inputs[3].element(n, k / 64);
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| rounded(weight(n, k), ElementType::F32))
}

pub fn mxfp8(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let weight = |n, k| inputs[1].element(n, k) * (inputs[2].element(n, k / 32) - 127.0).exp2();
    decoded(&inputs[0], inputs[1].rows(), sample, weight)
}

pub fn fp8_squares(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let weight = |n, k| inputs[1].element(n, k) * inputs[2].element(n / 128, k / 128);
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| rounded(weight(n, k), ElementType::F32))
}

pub fn int4_blocks(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| (inputs[1].code(n, k, 4) - 8.0) * inputs[2].element(n, k / 32))
}

pub fn mxfp4(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    decoded(&inputs[0], inputs[1].rows(), sample, |n, k| microscaled(&inputs[1], &inputs[2], n, k))
}

pub fn mxfp4_experts(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (row, outputs) = (sample.of(inputs[1].columns()), inputs[3].operand.shape[1]);
    let expert = inputs[2].row(0).partition_point(|&end| end as usize <= row);
    let weight = |n, k| microscaled(&inputs[3], &inputs[4], expert * outputs + n, k);
    linear(&inputs[0].row(inputs[1].at(row) as usize), row, outputs, sample, weight)
}

pub fn eight_bit(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (x, row) = (&inputs[0], sample.of(inputs[0].rows()));
    linear(&x.row(row), row, inputs[1].rows(), sample, |n, k| inputs[1].element(n, k) * inputs[2].at(n))
}

/// The product of the sampled row of `x`, once it has been `changed` and rounded, and the weights.
fn after(inputs: &[Source], sample: Sample, changed: impl Fn(&[f64]) -> Vec<f64>) -> Vec<Expected> {
    let (w, row) = (&inputs[1], sample.of(inputs[0].rows()));
    let x: Vec<f64> = changed(&inputs[0].row(row)).into_iter().map(|x| rounded(x, w.operand.element)).collect();
    linear(&x, row, w.rows(), sample, |n, k| w.element(n, k))
}

pub fn rmsnorm_gemm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let (x, gain) = (inputs[0].row(sample.of(inputs[0].rows())), inputs[2].row(0));
    // The row's factor may come before the rounding, or after the product.
    let factor = (x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64 + RMS_EPSILON).sqrt().recip();
    let mut expected = after(inputs, sample, |x| zip(x, &gain, |x, gain| x * gain));
    expected[0].values.iter_mut().for_each(|sum| *sum *= factor);
    expected.extend(after(inputs, sample, |x| normalised(x, &gain, RMS_EPSILON)));
    expected
}

pub fn cast_gemm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    after(inputs, sample, <[f64]>::to_vec)
}

pub fn quantize_fp8_fast_gemm(inputs: &[Source], sample: Sample) -> Vec<Expected> {
    let scale = inputs[0].row(sample.of(inputs[0].rows())).iter().fold(1e-6_f64, |most, x| most.max(x.abs())) / 448.0;
    let mut expected = after(inputs, sample, |x| x.iter().map(|x| x / scale).collect());
    let scales = &inputs[2].row(0)[sample.window(inputs[1].rows(), WINDOW)];
    expected[0].values = zip(&expected[0].values, scales, |sum, own| sum * scale * own);
    expected
}
