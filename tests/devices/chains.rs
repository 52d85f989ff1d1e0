//! Chained products as users spell them, their masks, and the slices in which a pair runs where no loop chains it.

use rand::Rng;
use rand::seq::IndexedRandom;
use tile_runtime::Result;
use tile_runtime::prelude::*;
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests};

device_tests![
    HardwareAndSm90 =>
    softmax_divided_before,
    softmax_divided_after,
    softmax_by_its_logsumexp,
    softmax_down_the_columns,
    a_key_that_outweighs_the_rest_gives_its_own_value,
    a_mask_that_is_added_hides_no_row,
    any_epilogue_follows_with_weights_either_way_round,
    an_input_that_is_updated_in_place_is_read_first,
    blocks_are_skipped_only_where_a_mask_hides_them,
    a_pin_fixes_the_keys_the_stages_and_the_parts,
];
device_tests![a_pair_in_f32_runs_in_slices];

fn softmax(scores: &Array) -> (Array, Vec<f64>) {
    let rows = || scores.values.chunks(scores.shape[1]);
    let sums: Vec<f64> = rows().map(|row| row.iter().map(|score| score.exp()).sum()).collect();
    let weight = |at: &[usize]| if sums[at[0]] == 0.0 { 0.0 } else { scores.at(at).exp() / sums[at[0]] };
    (Array::from_fn(&scores.shape, weight), sums.iter().map(|sum| sum.ln()).collect())
}

/// What rounding weights to 16 bits may cost a result of about 1.
fn rounded_weights() -> Tolerance {
    Tolerance::ulp(f16::TYPE).plus(2e-3)
}

#[track_caller]
fn assert_chained(device: &Device, plan: impl FnOnce() -> Result<tile_runtime::plan::Plan>) -> Result<()> {
    let plan = plan()?.to_string();
    assert!(device.target() != Target::Sm90 || plan.contains("two products chained"), "{plan}");
    Ok(())
}

#[tile_kernel]
fn spelled<const WAY: usize, L: Dim, S: Dim, D: Dim>(
    q: In<f16, (L, D)>,
    k: In<f16, (S, D)>,
    v: In<f16, (S, D)>,
    y: Out<f16, (L, D)>,
    logsumexp: Out<f32, (L,)>,
) {
    let scores = mma(q, k.t());
    let weights = (scores - scores.row_max()).exp();
    let (sums, of_rows) = match WAY {
        0 => (mma((weights / weights.row_sum()).cast::<f16>(), v), scores.row_max() + weights.row_sum().ln()),
        1 => (mma(weights.cast::<f16>(), v) * weights.row_sum().recip(), scores.row_logsumexp()),
        2 => (mma((scores - scores.row_logsumexp()).exp().cast::<f16>(), v), scores.row_logsumexp()),
        _ => {
            let turned = mma(k, q.t());
            (mma(v.t(), turned.column_softmax().cast::<f16>()).t(), turned.column_logsumexp().t())
        }
    };
    y.store(sums.cast());
    logsumexp.store(of_rows);
}

fn check_spelling<const WAY: usize>(device: &Device) -> Result<()> {
    let (device, mut random) = (&device.with_processors(WAY as u32 * 2 + 1), Random::new(WAY as u64));
    let [q, k, v] = [37, 1333, 1333].map(|tokens| random.scaled::<f16>([tokens, 24], 0.8));
    let [on_q, on_k, on_v] =
        [&q, &k, &v].map(|values| Guarded::<f16>::input(device, values, Placement::DENSE).unwrap());
    let (mut y, mut rows) =
        (Guarded::output(device, [37, 24], Placement::DENSE)?, Guarded::output(device, [37], Placement::SHIFTED)?);
    spelled::<WAY>(device, &on_q.view(), &on_k.view(), &on_v.view(), &mut y.view_mut(), &mut rows.view_mut())?;
    let (weights, logsumexp) = softmax(&q.linear(&k));
    assert_close(&y.read()?, &weights.linear(&v.t()), rounded_weights(), "y");
    assert_close(&rows.read()?, &Array::new([37], logsumexp), Tolerance::ulp(f32::TYPE).plus(1e-4), "the logsumexp");
    let plan = spelled::plan::<WAY>(Target::Sm90, &[("L", 37), ("S", 1333), ("D", 24)])?.to_string();
    assert!(plan.contains("two products chained") && plan.contains("lazy"), "{plan}");
    Ok(())
}

fn softmax_divided_before(device: &Device) -> Result<()> {
    check_spelling::<0>(device)
}

fn softmax_divided_after(device: &Device) -> Result<()> {
    check_spelling::<1>(device)
}

fn softmax_by_its_logsumexp(device: &Device) -> Result<()> {
    check_spelling::<2>(device)
}

fn softmax_down_the_columns(device: &Device) -> Result<()> {
    check_spelling::<3>(device)
}

fn a_key_that_outweighs_the_rest_gives_its_own_value(device: &Device) -> Result<()> {
    // Keys are taken last to first, so the maximum must move for this one, or its weight would be rounded.
    let (rows, keys, size) = (40, 400, 16);
    let q = Array::from_fn([rows, size], |at| if at[1] == 0 { 1.0 + at[0] as f64 / 128.0 } else { 0.0 });
    let score = |key: usize| {
        if key == 5 {
            7.5
        } else if key == keys - 1 {
            0.0
        } else {
            -30.0
        }
    };
    let k = Array::from_fn([keys, size], |at| if at[1] == 0 { score(at[0]) } else { 0.0 });
    let v = Array::from_fn([keys, size], |at| f64::from(at[0] == 5));
    #[tile_kernel]
    fn attend<L: Dim, S: Dim, D: Dim>(
        q: In<bf16, (L, D)>,
        k: In<bf16, (S, D)>,
        v: In<bf16, (S, D)>,
        y: Out<f32, (L, D)>,
    ) {
        #[pipeline(Sm90, splits = 1)]
        y.store(mma(mma(q, k.t()).row_softmax().cast::<bf16>(), v));
    }
    let mut y = device.zeros([rows, size])?;
    attend(device, &q.to_device(device)?, &k.to_device(device)?, &v.to_device(device)?, &mut y)?;
    // The CPU keeps the written order, and so rounds the normalised weight.
    let rounded = |weight: f64| if device.target() == Target::Cpu { bf16::from_f64(weight).to_f64() } else { weight };
    let expected = softmax(&q.linear(&k)).0.map(rounded).linear(&v.t());
    assert_close(&Array::read(&y)?, &expected, Tolerance::EXACT.plus(1e-4), "y");
    Ok(())
}

fn a_mask_that_is_added_hides_no_row(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn added<L: Dim, S: Dim, D: Dim>(q: In<f16, (L, D)>, k: In<f16, (S, D)>, far: In<f32, (L,)>, y: Out<f16, (L, D)>) {
        let mask = positions::<S>().lt(positions::<L>().t() - 2).select(0.0, far.t());
        y.store(mma((mma(q, k.t()) + mask).row_softmax().cast::<f16>(), k).cast());
    }
    let (q, k) = (device.zeros::<f16>([3, 8])?, Array::from_fn([300, 8], |at| at[0] as f64).to_device::<f16>(device)?);
    let (far, mut y) = (device.tensor(&[-1e30, f32::MIN, f32::NEG_INFINITY], [3])?, device.zeros([3, 8])?);
    added(device, &q, &k, &far, &mut y)?;
    let expected = Array::from_fn([3, 8], |at| [149.5, 149.5, 0.0][at[0]]);
    assert_close(&Array::read(&y)?, &expected, Tolerance::ulp(f16::TYPE), "the mean");
    Ok(())
}

fn any_epilogue_follows_with_weights_either_way_round(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn block<M: Dim, K: Dim, H: Dim, N: Dim>(
        x: In<f16, (M, K)>,
        up: In<f16, (K, H)>,
        down: In<f16, (H, N)>,
        stream: InOut<f32, (M, N)>,
        largest: Out<i64, (M,)>,
    ) {
        let sum = stream + mma(mma(x, up).then(Relu).cast::<f16>(), down);
        stream.store(sum - sum.row_max());
        largest.store(sum.row_argmax());
    }
    let (device, mut random) = (&device.with_processors(2), Random::new(5));
    let [x, up, down, stream] = [[300, 40], [40, 136], [136, 88], [300, 88]].map(|shape| random.integers(shape, -2..3));
    let (mut updated, mut largest) = (stream.to_device::<f32>(device)?, device.zeros([300])?);
    block(device, &x.to_device(device)?, &up.to_device(device)?, &down.to_device(device)?, &mut updated, &mut largest)?;

    let sum = x.linear(&up.t()).map(|value| value.max(0.0)).linear(&down.t()).zip(&stream, |a, b| a + b);
    let first_largest = |row: &[f64]| (0..88).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
    let positions: Vec<_> = sum.values.chunks(88).map(first_largest).collect();
    let centred = Array::from_fn([300, 88], |at| sum.at(at) - sum.at(&[at[0], positions[at[0]]]));
    assert_close(&Array::read(&updated)?, &centred, Tolerance::EXACT, "the stream");
    assert!(largest.to_vec()?.into_iter().eq(positions.into_iter().map(|position| position as i64)));
    assert_chained(device, || block::plan(device.target(), &[("M", 300), ("K", 40), ("H", 136), ("N", 88)]))
}

fn an_input_that_is_updated_in_place_is_read_first(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn mixed<L: Dim, D: Dim>(x: InOut<f16, (L, D)>, v: In<f16, (L, D)>) {
        x.store(mma(mma(x, x.t()).row_softmax().cast::<f16>(), v).cast());
    }
    let (device, mut random) = (&device.with_processors(1), Random::new(6));
    let (x, v) = (random.scaled::<f16>([400, 8], 0.7), random.normal::<f16>([400, 8]));
    let mut updated = x.to_device::<f16>(device)?;
    mixed(device, &mut updated, &v.to_device(device)?)?;
    assert_close(&Array::read(&updated)?, &softmax(&x.linear(&x)).0.linear(&v.t()), rounded_weights(), "x");
    Ok(())
}

/// Every key that is kept adds exactly 1 to one column, so a block that is wrongly skipped or unmasked shows.
fn blocks_are_skipped_only_where_a_mask_hides_them(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn counted<L: Dim, S: Dim, D: Dim>(
        q: In<f16, (L, D)>,
        v: In<f16, (S, D)>,
        of_rows: In<i32, (L,)>,
        of_keys: In<u8, (S,)>,
        slope: i64,
        reach: i64,
        chunk: i64,
        y: Out<f32, (L, D)>,
    ) {
        let (row, key) = (positions::<L>().t(), positions::<S>());
        let is_near = (row * slope - key + reach).abs().le(reach) | (row / chunk).eq(key / chunk);
        let is_hidden = of_keys.cast::<i32>().gt(of_rows.t());
        y.store(mma(is_hidden.select(0.0, mma(q, v.t()) * is_near.cast::<f32>()).cast::<f16>(), v));
    }
    let (device, random) = (&device.with_processors(2), &mut Random::new(7).0);
    let (rows, keys) = (270, 700);
    let v = Array::from_fn([keys, 8], |at| f64::from(at[0] % 8 == at[1]));
    let (q, on_v, mut y) =
        (Array::full([rows, 8], 1.0).to_device::<f16>(device)?, v.to_device::<f16>(device)?, device.zeros([rows, 8])?);
    for _ in 0..8 {
        let slope = *[0, 1, 2, -1, 1 << 62].choose(random).unwrap();
        let reach = *[0, 60, 127, 128, 400, i64::MAX].choose(random).unwrap();
        let chunk = *[-3, 0, 1, 128, 256, 300].choose(random).unwrap();
        let [row_run, key_run] = [(); 2].map(|()| random.random_range(50..300));
        let of_rows: Vec<_> = (0..rows).map(|row| (row / row_run) as i32 * 2).collect();
        let of_keys: Vec<_> = (0..keys).map(|key| (key / key_run * 7 % 4) as u8).collect();
        counted(
            device,
            &q,
            &on_v,
            &device.tensor(&of_rows, [rows])?,
            &device.tensor(&of_keys, [keys])?,
            slope,
            reach,
            chunk,
            &mut y,
        )?;

        let kept = Array::from_fn([rows, keys], |at| {
            let (row, key) = (at[0] as i64, at[1] as i64);
            let is_near = row.wrapping_mul(slope).wrapping_sub(key).wrapping_add(reach).wrapping_abs() <= reach;
            f64::from(
                (is_near || row.checked_div(chunk) == key.checked_div(chunk))
                    && i32::from(of_keys[at[1]]) <= of_rows[at[0]],
            )
        });
        assert_close(&Array::read(&y)?, &kept.linear(&v.t()), Tolerance::EXACT, format!("{slope}, {reach}, {chunk}"));
    }
    let plan = counted::plan(Target::Sm90, &[("L", rows), ("S", keys), ("D", 8)])?.to_string();
    assert!(plan.contains("2, of which 2 skip"), "{plan}");
    Ok(())
}

fn a_pin_fixes_the_keys_the_stages_and_the_parts(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn pinned<L: Dim, S: Dim, D: Dim>(q: In<f16, (L, D)>, k: In<f16, (S, D)>, y: Out<f16, (L, D)>) {
        #[pipeline(Sm90, keys = 64, stages = 3, splits = 5)]
        #[pipeline(Sm80, keys = 32)]
        y.store(mma(mma(q, k.t()).row_softmax().cast::<f16>(), k).cast());
    }
    let mut random = Random::new(9);
    let (q, k) = (random.scaled::<f16>([20, 16], 0.8), random.scaled::<f16>([400, 16], 0.8));
    let mut y = device.zeros([20, 16])?;
    pinned(device, &q.to_device(device)?, &k.to_device(device)?, &mut y)?;
    assert_close(&Array::read(&y)?, &softmax(&q.linear(&k)).0.linear(&k.t()), rounded_weights(), "y");

    let plan = |target| pinned::plan(target, &[("L", 20), ("S", 400), ("D", 16)]).map(|plan| plan.to_string());
    let hopper = plan(Target::Sm90)?;
    assert!(["by 64 keys", "3 stages", "in 5 parts"].iter().all(|words| hopper.contains(words)), "{hopper}");
    assert!(plan(Target::Sm80)?.contains("by 32 keys") && plan(Target::Gfx942)?.contains("by 128 keys"));
    Ok(())
}

fn a_pair_in_f32_runs_in_slices(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn causal<B: Dim, L: Dim, D: Dim>(x: In<f32, (B, L, D)>, y: Out<f32, (B, L, D)>, logsumexp: Out<f32, (B, L, One)>) {
        let scores = positions::<L>().le(positions::<L>().t()).select(mma(x, x.t()), f32::NEG_INFINITY);
        y.store(mma(scores.row_softmax(), x));
        logsumexp.store(scores.row_logsumexp());
    }
    let (device, shape) = (&device.with_processors(1), [2, 731, 3]);
    let problem = Problem::dense(causal::kernel()?.graph(), device.target(), &[("B", 2), ("L", 731), ("D", 3)])?;
    let plan = causal::plan_with(&Problem { limits: device.limits(), ..problem })?;
    assert!(plan.to_string().contains("each of 4 slices") && plan.workspace_bytes() < 2 * 731 * 731 * 4, "{plan}");

    let x = Random::new(8).normal::<f32>(shape);
    let (mut y, mut rows) = (Guarded::output(device, shape, Placement::SHIFTED)?, device.zeros([2, 731, 1])?);
    causal(device, &x.to_device(device)?, &mut y.view_mut(), &mut rows)?;
    let (mut expected, mut logsumexp) = (Vec::new(), Vec::new());
    for x in x.values.chunks(731 * 3).map(|entry| Array::new([731, 3], entry)) {
        let scores = x.linear(&x);
        let (weights, sums) =
            softmax(&Array::from_fn([731, 731], |at| if at[1] <= at[0] { scores.at(at) } else { f64::NEG_INFINITY }));
        expected.extend(weights.linear(&x.t()).values);
        logsumexp.extend(sums);
    }
    let tolerance = Tolerance::ulp(f32::TYPE).plus(2e-5);
    assert_close(&y.read()?, &Array::new(shape, expected), tolerance, "y");
    assert_close(&Array::read(&rows)?, &Array::new([2, 731, 1], logsumexp), tolerance, "the logsumexp");
    Ok(())
}
