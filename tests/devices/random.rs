//! Philox, dropout and the sampler.

use tile_runtime::Result;
use tile_runtime::element::ElementType;
use tile_runtime::kernels::{dropout, sample};
use tile_runtime::prelude::*;
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests, philox, tests};

use crate::selection::descending;

device_tests![
    it_gives_the_published_vectors,
    numbers_depend_on_their_position_and_not_on_the_layout,
    a_recording_advances_its_offset,
    the_sampler_draws_from_the_right_distribution,
    the_sampler_at_its_limits,
];
tests![the_reference_gives_the_published_vectors];

/// Random123's known answers for Philox4x32-10: the counter, the key and the words.
const PUBLISHED: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        [0xa409_3822, 0x299f_31d0],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

fn the_reference_gives_the_published_vectors() {
    PUBLISHED.into_iter().for_each(|(counter, key, words)| assert_eq!(philox::block(counter, key), words));
}

#[tile_kernel]
fn words_at<N: Dim>(seed: i64, offset: i64, places: In<i64, (N,)>, words: Out<u32, (N,)>) {
    words.store(Philox::new(seed, offset).bits_at(places));
}

fn it_gives_the_published_vectors(device: &Device) -> Result<()> {
    for (counter, key, expected) in PUBLISHED {
        let ([offset, high], mut words): ([i64; 2], _) = (bytemuck::cast(counter), device.zeros([4])?);
        words_at(
            device,
            bytemuck::cast(key),
            offset,
            &device.tensor(&[0, 1, 2, 3].map(|word| high << 2 | word), [4])?,
            &mut words,
        )?;
        assert_eq!(words.to_vec()?, expected);
    }
    Ok(())
}

#[tile_kernel]
fn draw<B: Dim, M: Dim, N: Dim>(
    seed: i64,
    offset: i64,
    bits: Out<u32, (B, M, N)>,
    uniform: Out<f32, (B, M, N)>,
    normal: Out<f32, (B, M, N)>,
) {
    let random = Philox::new(seed, offset);
    bits.store(random.bits::<(B, M, N)>());
    uniform.store(random.uniform::<(B, M, N)>());
    normal.store(random.normal::<(B, M, N)>());
}

fn numbers_depend_on_their_position_and_not_on_the_layout(device: &Device) -> Result<()> {
    let (shape, whole) = ([2, 19, 70], philox::words(-5, 1 << 40, &[2, 19, 72]));
    let fraction = |at: &[usize], column: usize| (whole.at(&[at[0], at[1], column]) / 256.0).floor() / 2_f64.powi(24);
    let box_muller = |at: &[usize]| {
        let (radius, angle) =
            ((-2.0 * (1.0 - fraction(at, at[2] & !1)).ln()).sqrt(), fraction(at, at[2] | 1) * std::f64::consts::TAU);
        radius * if at[2].is_multiple_of(2) { angle.cos() } else { angle.sin() }
    };
    for placement in [Placement::DENSE, Placement::TRANSPOSED] {
        let output = || Guarded::output(device, shape, placement);
        let (mut bits, mut uniform, mut normal) = (Guarded::output(device, shape, placement)?, output()?, output()?);
        draw(device, -5, 1 << 40, &mut bits.view_mut(), &mut uniform.view_mut(), &mut normal.view_mut())?;
        assert_close(&bits.read()?, &Array::from_fn(shape, |at| whole.at(at)), Tolerance::EXACT, "bits");
        assert_close(&uniform.read()?, &Array::from_fn(shape, |at| fraction(at, at[2])), Tolerance::EXACT, "uniform");
        assert_close(&normal.read()?, &Array::from_fn(shape, box_muller), Tolerance::EXACT.plus(1e-4), "normal");
    }
    Ok(())
}

#[tile_kernel]
fn advance(offset: InOut<i64, (One,)>) {
    offset.store(offset + 1);
}

fn a_recording_advances_its_offset(device: &Device) -> Result<()> {
    let x = Random::new(1).normal::<f32>([9, 131]);
    let (input, mut offset, mut y) = (x.to_device(device)?, device.tensor(&[3], [1])?, device.zeros(&x.shape)?);
    let mut recording = device.capture(|| {
        dropout::<f32>(device, &input, None, 0.25, 11, &offset, &mut y)?;
        advance(device, &mut offset)
    })?;
    for offset in 3..5 {
        recording.replay()?;
        let expected =
            x.zip(&philox::words(11, offset, &x.shape), |x, word| if word < 2_f64.powi(30) { 0.0 } else { x / 0.75 });
        assert_close(
            &Array::read(&y)?,
            &expected,
            Tolerance::ulp(ElementType::F32).plus(1e-6),
            format!("offset {offset}"),
        );
    }
    Ok(())
}

/// The chance of each token.
fn chances(logits: &[f64], temperature: f32, top_k: Option<i64>, top_p: Option<f32>) -> Vec<f64> {
    let (order, weight) = (descending(logits), |token: usize| (logits[token] / f64::from(temperature)).exp());
    let likeliest = &order[..top_k.map_or(order.len(), |count| count as usize)];
    let target = likeliest.iter().map(|&token| weight(token)).sum::<f64>() * f64::from(top_p.unwrap_or(1.0));
    let (mut chances, mut total) = (vec![0.0; logits.len()], 0.0);
    for &token in likeliest {
        if total < target {
            (chances[token], total) = (weight(token), total + weight(token));
        }
    }
    chances.into_iter().map(|weight| weight / total).collect()
}

fn the_sampler_draws_from_the_right_distribution(device: &Device) -> Result<()> {
    const DRAWS: usize = 1200;
    // Equal logits lie across each bound, and one token is forbidden.
    let logits = [0.5, 2.0, -1.0, 0.5, f64::NEG_INFINITY, 1.25, 0.5, -0.5, 0.0, 2.0, -1.0];
    let row = Array::new([logits.len()], logits).to_device(device)?;
    let (rows, offset) = (row.view().with_strides([DRAWS, logits.len()], [0, 1])?, device.tensor(&[0], [1])?);
    for (temperature, top_k, top_p) in
        [(1.5, None, None), (0.8, Some(5), None), (1.0, None, Some(0.8)), (2.0, Some(7), Some(0.7))]
    {
        let (mut tokens, mut counts) = (device.zeros([DRAWS])?, vec![0.0; logits.len()]);
        sample::<f32>(device, &rows, temperature, top_k, top_p, 2027, &offset, &mut tokens)?;
        tokens.to_vec()?.into_iter().for_each(|token| counts[token as usize] += 1.0);
        let expected = chances(&logits, temperature, top_k, top_p).into_iter().map(|chance| chance * DRAWS as f64);
        let (allowed, excluded): (Vec<_>, Vec<_>) =
            counts.iter().zip(expected).partition(|(_, expected)| *expected > 0.0);
        assert!(excluded.iter().all(|(count, _)| **count == 0.0), "{top_k:?}, {top_p:?}: {counts:?}");
        // Wilson and Hilferty's form of the value that chi-squared passes once in a thousand times.
        let freedom = (allowed.len() - 1) as f64;
        let limit = freedom * (1.0 - 2.0 / (9.0 * freedom) + 3.09 * (2.0 / (9.0 * freedom)).sqrt()).powi(3);
        let statistic: f64 = allowed.iter().map(|(count, expected)| (*count - expected).powi(2) / expected).sum();
        assert!(statistic < limit, "{top_k:?}, {top_p:?}: chi-squared is {statistic} for {counts:?}");
    }
    Ok(())
}

fn the_sampler_at_its_limits(device: &Device) -> Result<()> {
    let none = f32::NEG_INFINITY;
    let rows = [
        [1.0, 3.0, 3.0, 2.0],
        [none; 4],
        [none, none, -1e30, none],
        [0.0, f32::NAN, 1.0, 2.0],
        [0.0, 1e30, 0.0, -1e30],
    ];
    let (logits, offset, mut tokens) =
        (device.tensor(rows.as_flattened(), [5, 4])?, device.tensor(&[9], [1])?, device.zeros([5])?);
    for (temperature, top_k, top_p) in [(0.0, 4, 1.0), (1.0, 1, 1.0), (1.0, 100, 0.0)] {
        sample::<f32>(device, &logits, temperature, Some(top_k), Some(top_p), 1, &offset, &mut tokens)?;
        assert_eq!(tokens.to_vec()?, [1, -1, 2, -1, 1], "{temperature}, {top_k}, {top_p}");
    }
    Ok(())
}
