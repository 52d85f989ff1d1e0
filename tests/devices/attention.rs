//! The ready-made attention kernels and their variants: small workloads, and cases with known results.

use tile_runtime::Error;
use tile_runtime::kernels::{cached_attention, causal_attention, full_attention, paged_attention, window_attention};
use tile_runtime::prelude::*;
use tile_support::workloads::Workload;
use tile_support::{Array, Tolerance, assert_close, device_tests};

use crate::needs;
use crate::workloads::{Result, run};

/// Each case gives the SMs or threads that it has, its workload, and words that Hopper's plan must have.
macro_rules! cases {
    ($on:ident => $($test:ident = $processors:literal, $workload:literal, $planned:literal;)*) => {
        device_tests![$on => $($test),*];
        $(fn $test(device: &Device) -> Result<()> {
            let (device, workload) = (device.with_processors($processors), Workload::named($workload)?);
            let plan = workload.kernel.plan_with(&workload.problem(device.target(), device.limits()))?.to_string();
            assert!(device.target() != Target::Sm90 || plan.contains($planned), "{plan}");
            assert!(device.target() == Target::Cpu || plan.contains("chained") != ($planned == "for each of"), "{plan}");
            run(&device, &workload)
        })*
    };
}

cases! {
    Every =>
    causal = 2, "causal 2x150x4/2x32 queries=70", "shares keys";
    paged = 3, "paged 5x304x4/1x40 queries=2 values=72", "over 1x1";
    unaligned_heads = 2, "cached 2x150x2/1x20 values=13", "multiples of 16 bytes";
    backward = 2, "causal_backward 1x150x4/2x64 queries=100", "sums entries";
}

cases! {
    HardwareAndSm90 =>
    full_with_odd_sizes = 2, "full 2x197x2/2x72 values=40 float16", "1 launch";
    wide_blocks = 1, "causal 1x2100x1/1x16 queries=300", "192 rows by 128 keys";
    long_heads = 1, "causal 1x200x2/1x256", "64 keys";
    unequal_heads = 2, "causal 1x260x1/1x192 values=128 queries=140", "keys of 192";
    window = 2, "window 1x700x1/1x16 window=130", "1 skip";
    padded = 2, "padded 4x300x1/1x64", "over 1x1";
    packed = 3, "packed 1x900x3/1x16", "over 1x1";
    decode_in_parts = 8, "decode 1x1100x8/2x64", "merges the parts";
    cached_in_parts = 16, "cached 3x900x2/1x128", "merges the parts";
    documents = 2, "documents 1x800x2/2x16", "the least and the most";
    softcap = 2, "softcap 1x140x2/1x32", "shares keys";
    alibi = 2, "alibi 1x140x4/2x32", "shares keys";
    bias = 2, "bias 2x137x2/1x32", "1 launch";
    sinks_in_f16 = 2, "sinks 1x140x4/2x32 float16", "shares keys";
    sigmoid = 2, "sigmoid 1x300x1/1x32", "1 skip";
    retention = 2, "retention 1x300x2/2x32", "1 skip";
    prefix = 2, "prefix 1x400x1/1x16 window=150", "1 skip";
    chunked = 2, "chunked 1x500x1/1x16 window=150", "1 skip";
    streaming = 2, "streaming 1x600x1/1x16 window=70", "1 skip";
    nearby = 2, "nearby 1x500x2/1x16 window=70", "1 skip";
    forgetting = 2, "forgetting 1x300x1/1x16", "lazy";
    squared_relu = 2, "squared_relu 1x300x1/1x16", "1 skip";
    backward_with_odd_sizes = 2, "full_backward 2x137x1/1x40 values=72 float16", "2 of scores, and 1 of sums";
    backward_of_long_heads = 1, "causal_backward 1x270x1/1x128", "2 of scores, and 2 of sums";
    backward_of_unaligned_heads = 2, "causal_backward 1x70x2/1x20 queries=150", "multiples of 16 bytes";
    mlp = 2, "mlp 300x72x200", "1 launch";
}

cases! {
    Gpu =>
    many_items_on_many_sms = 132, "causal 3x1100x24/8x128", "2 launches";
    many_wide_blocks = 132, "full 2x2500x8/8x64", "192 rows by 128 keys";
    many_uneven_items = 132, "packed 1x4000x16/4x64", "over 1x1";
    long_paged_heads = 132, "paged 9x2048x8/2x256", "chained";
    backward_of_many_items = 132, "causal_backward 3x1500x24/8x128", "sums entries";
    backward_of_few_items = 132, "full_backward 1x2500x8/2x64", "2 of scores";
    backward_of_the_longest_heads = 2, "causal_backward 1x4500x1/1x256", "one slice of";
    heads_that_no_loop_chains = 2, "causal 1x5000x2/1x264 queries=700", "for each of";
}

device_tests![
    HardwareAndSm90 =>
    a_causal_mask_is_aligned_with_the_last_key,
    scores_may_have_any_magnitude,
    a_maximum_may_come_in_any_block_and_equal_rows_stay_equal,
    a_cache_may_hold_anything_past_its_lengths,
    pages_are_followed_only_within_a_sequence,
    hidden_blocks_are_not_read,
    more_keys_than_tensor_cores_sum_in_one_run,
];

/// The length of a key or a value.
const SIZE: usize = 16;

/// One head for each of some sequences, in which every element of a token is `value(sequence, token)`.
fn tokens(
    device: &Device,
    [sequences, tokens]: [usize; 2],
    value: impl Fn(usize, usize) -> f64,
) -> Result<Tensor<bf16>> {
    Ok(Array::from_fn([sequences, 1, 1, tokens, SIZE], |at| value(at[0], at[3])).to_device(device)?)
}

#[track_caller]
fn assert_rows(y: &Tensor<bf16>, rows: &[f64]) {
    let expected = Array::new(y.shape(), rows.iter().flat_map(|&row| [row; SIZE]).collect::<Vec<_>>());
    assert_close(&Array::read(y).unwrap(), &expected, Tolerance::ulp(bf16::TYPE), "the rows");
}

fn a_causal_mask_is_aligned_with_the_last_key(device: &Device) -> Result<()> {
    for (keys, rows) in [(130, &[64.5, 65.0, 65.5][..]), (2, &[0.0, 0.0, 0.0, 1.0, 1.5])] {
        let (q, v) =
            (tokens(device, [1, rows.len()], |_, _| 0.0)?, tokens(device, [1, keys], |_, key| key as f64 + 1.0)?);
        let mut y = tokens(device, [1, rows.len()], |_, _| f64::NAN)?;
        causal_attention(device, &q, &v, &v, &mut y)?;
        assert_rows(&y, rows);
    }
    Ok(())
}

fn scores_may_have_any_magnitude(device: &Device) -> Result<()> {
    // The scores are equal in the first two rows. In the others the last key's is the largest, or the least.
    let q = tokens(device, [2, 2], |_, query| [2048.0, -2048.0][query])?;
    let k = tokens(device, [2, 301], |sequence, key| if sequence == 1 && key == 300 { 2048.0 } else { 1024.0 })?;
    let v = tokens(device, [2, 301], |sequence, key| if sequence == 1 && key == 300 { 7.0 } else { 1.0 })?;
    let mut y = tokens(device, [2, 2], |_, _| f64::NAN)?;
    full_attention(device, &q, &k, &v, &mut y)?;
    assert_rows(&y, &[1.0, 1.0, 7.0, 1.0]);
    Ok(())
}

fn a_maximum_may_come_in_any_block_and_equal_rows_stay_equal(device: &Device) -> Result<()> {
    // Scores rise or fall along the keys, slowly or by far more than `f16` weights could hold. Each slope comes twice, among
    // neighbours of which one is a NaN and some need their maximum moved when it does not.
    let slopes = [0.0, 0.01, -0.01, 0.3, -0.3, 1.0, -1.0, 2.0, -2.0, 40.0, -40.0, -3000.0];
    let slope =
        |row: usize| if row == 13 { f64::NAN } else { slopes[if row < 16 { row % 12 } else { (row - 16) / 8 }] };
    let (rows, keys) = (16 + 8 * slopes.len(), 640);
    let [q, k, v] = [(rows, 0), (keys, 1), (keys, 2)].map(|(tokens, kind)| {
        let value = |token: usize| [slope(token % rows), token as f64 / 64.0, (token % 7) as f64][kind];
        Array::from_fn([1, 1, 1, tokens, SIZE], |at| f16::from_f64(value(at[3])).to_f64())
    });
    let (device, mut y) = (&device.with_processors(1), device.zeros::<f16>([1, 1, 1, rows, SIZE])?);
    full_attention(device, &q.to_device(device)?, &k.to_device(device)?, &v.to_device(device)?, &mut y)?;

    let mean = |row: usize| {
        let score = |key: usize| 4.0 * q.values[row * SIZE] * k.values[key * SIZE];
        let weight = |key: usize| (score(key) - score(0).max(score(keys - 1))).exp();
        (0..keys).map(|key| weight(key) * v.values[key * SIZE]).sum::<f64>() / (0..keys).map(weight).sum::<f64>()
    };
    let found = Array::read(&y)?;
    assert_close(
        &found,
        &Array::from_fn(y.shape(), |at| mean(at[3])),
        Tolerance::ulp(f16::TYPE).plus(4e-3),
        "the means",
    );
    for (own, &slope) in slopes.iter().enumerate() {
        assert_eq!(found.values[own * SIZE], found.values[(16 + 8 * own) * SIZE], "the slope {}", slope);
    }
    Ok(())
}

fn a_cache_may_hold_anything_past_its_lengths(device: &Device) -> Result<()> {
    let filled = [4, 64, 0];
    let cache =
        tokens(device, [3, 72], |sequence, key| if key < filled[sequence] { key as f64 + 1.0 } else { f64::NAN })?;
    let (q, mut y) = (tokens(device, [3, 1], |_, _| 0.0)?, tokens(device, [3, 1], |_, _| f64::NAN)?);
    let mut lengths = device.tensor(&[4, 64, 0], [3, 1, 1, 1, 1])?;
    let mut prepared = cached_attention::prepare(device, &q, &cache, &cache, &lengths, &mut y)?;
    let mut recording = device.capture(|| prepared.launch(&q, &cache, &cache, &lengths, &mut y))?;
    recording.replay()?;
    assert_rows(&y, &[2.5, 32.5, 0.0]);
    lengths.copy_from(&[0, 9, 0])?;
    recording.replay()?;
    assert_rows(&y, &[0.0, 5.0, 0.0]);
    Ok(())
}

fn pages_are_followed_only_within_a_sequence(device: &Device) -> Result<()> {
    let pool = tokens(device, [1, 48], |_, slot| [3.0, f64::NAN, 6.0][slot / 16])?;
    let pool = pool.view().reshape([1, 1, 48, SIZE])?;
    let (q, mut y) = (tokens(device, [2, 1], |_, _| 0.0)?, tokens(device, [2, 1], |_, _| f64::NAN)?);
    let table = device.tensor(&[2, 0, -1, 0, 1, 3], [2, 1, 1, 1, 3])?;
    let lengths = |lengths: [i32; 2]| device.tensor(&lengths, [2, 1, 1, 1, 1]);
    paged_attention::<bf16, 16>(device, &q, &pool, &pool, &table, &lengths([24, 16])?, &mut y)?;
    assert_rows(&y, &[5.0, 3.0]);

    let past_the_pool = paged_attention::<bf16, 16>(device, &q, &pool, &pool, &table, &lengths([24, 33])?, &mut y);
    let error: Error = past_the_pool.and_then(|()| device.synchronize()).unwrap_err();
    assert!(error.to_string().contains("`table`"), "{error}");
    Ok(())
}

fn hidden_blocks_are_not_read(device: &Device) -> Result<()> {
    needs(device, Target::Sm90);
    let cache = tokens(device, [1, 1200], |_, key| if key < 1024 { f64::NAN } else { 2.0 })?;
    let (q, mut y) = (tokens(device, [1, 3], |_, _| 1.0)?, tokens(device, [1, 3], |_, _| f64::NAN)?);
    window_attention(&device.with_processors(1), &q, &cache, &cache, 100, &mut y)?;
    assert_rows(&y, &[2.0; 3]);
    Ok(())
}

fn more_keys_than_tensor_cores_sum_in_one_run(device: &Device) -> Result<()> {
    // Keys are taken last to first. The first have the larger scores, so what was summed before them has to shrink.
    let (device, early, late) = (&device.with_processors(1), 32_768 + 256, 200);
    let k = tokens(device, [1, early + late], |_, key| f64::from(key < late))?;
    let v = tokens(device, [1, early + late], |_, key| if key < late { 5.0 } else { 1.0 })?;
    let (q, mut y) =
        (tokens(device, [1, 2], |_, query| 2.625 * query as f64)?, tokens(device, [1, 2], |_, _| f64::NAN)?);
    full_attention(device, &q, &k, &v, &mut y)?;
    let mean =
        |score: f64| (early as f64 + 5.0 * late as f64 * score.exp()) / (early as f64 + late as f64 * score.exp());
    assert_rows(&y, &[mean(0.0), mean(10.5)]);
    Ok(())
}
