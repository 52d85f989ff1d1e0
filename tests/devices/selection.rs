//! Top-k, cumulative sums, sorting, accumulating scatters and routing.

use tile_runtime::element::ElementType;
use tile_runtime::kernels::{combine_routes, cumsum, experts, route, scatter_sum, top_k};
use tile_runtime::prelude::*;
use tile_runtime::{Error, Result};
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests};

device_tests![
    equals_keep_their_lowest_positions_at_any_batch_size,
    nan_comes_first_and_a_short_row_is_filled,
    the_top_of_a_product,
    no_cumulative_sum_depends_on_a_later_element,
    cumulative_sums_run_along_either_axis,
    a_sort_is_stable_and_gives_each_keys_end,
    repeated_rows_accumulate,
    a_key_or_row_past_the_end_is_reported,
    routes_feed_the_experts,
];
device_tests![Hardware => a_skewed_scatter_gives_the_same_bits_each_time];

const INFINITY: f32 = f32::INFINITY;

/// The positions of a row from its largest value down, with equals in their own order.
pub fn descending(row: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..row.len()).collect();
    order.sort_by(|&a, &b| row[b].partial_cmp(&row[a]).expect("there is no NaN"));
    order
}

fn equals_keep_their_lowest_positions_at_any_batch_size(device: &Device) -> Result<()> {
    let mut row = vec![0.0_f32; 50_257];
    (row[40_000], row[100], row[25_000], row[50_256]) = (2.0, 1.0, 1.0, 1.0);
    for rows in [1, 7] {
        let (mut values, mut places) = (device.zeros([rows, 3])?, device.zeros([rows, 3])?);
        top_k::<f32, 3>(device, &device.tensor(&row.repeat(rows), [rows, row.len()])?, &mut values, &mut places)?;
        assert_eq!(
            (values.to_vec()?, places.to_vec()?),
            ([2.0, 1.0, 1.0].repeat(rows), [40_000, 100, 25_000].repeat(rows))
        );
    }
    Ok(())
}

fn nan_comes_first_and_a_short_row_is_filled(device: &Device) -> Result<()> {
    let (mut values, mut places) = (device.zeros([1, 5])?, device.zeros([1, 5])?);
    top_k::<f32, 5>(device, &device.tensor(&[-INFINITY, 3.0, f32::NAN, INFINITY], [1, 4])?, &mut values, &mut places)?;
    assert_eq!(places.to_vec()?, [2, 3, 1, 0, -1]);
    let expected = Array::new([1, 5], [f32::NAN, INFINITY, 3.0, -INFINITY, -INFINITY].map(f64::from));
    assert_close(&Array::read(&values)?, &expected, Tolerance::EXACT, "the values");
    Ok(())
}

#[tile_kernel]
fn best_scores<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, places: Out<i64, (M, Const<4>)>) {
    places.store(mma(x, w.t()).row_top::<4>().1);
}

fn the_top_of_a_product(device: &Device) -> Result<()> {
    for columns in [60, 700] {
        // Small whole numbers give exact scores, many of them equal.
        let (x, w) = (Random::new(1).integers([70, 40], -2..3), Random::new(2).integers([columns, 40], -2..3));
        let mut places = device.zeros([70, 4])?;
        best_scores(device, &x.to_device(device)?, &w.to_device(device)?, &mut places)?;
        let scores = x.linear(&w).values;
        let expected = scores.chunks(columns).flat_map(|row| descending(row).into_iter().take(4).map(|at| at as i64));
        assert_eq!(places.to_vec()?, expected.collect::<Vec<_>>(), "{columns} columns");
    }
    Ok(())
}

fn no_cumulative_sum_depends_on_a_later_element(device: &Device) -> Result<()> {
    let mut y = device.zeros([1, 4])?;
    cumsum::<f32>(device, &device.tensor(&[1.0, 2.0, INFINITY, 4.0], [1, 4])?, &mut y)?;
    assert_eq!(y.to_vec()?, [1.0, 3.0, INFINITY, INFINITY]);

    let (x, mut y) =
        (Array::from_fn([1, 150_001], |at| if at[1] == 90_003 { f64::NAN } else { 1.0 }), device.zeros([1, 150_001])?);
    cumsum::<f32>(device, &x.to_device(device)?, &mut y)?;
    let expected = Array::from_fn(&x.shape, |at| if at[1] >= 90_003 { f64::NAN } else { at[1] as f64 + 1.0 });
    assert_close(&Array::read(&y)?, &expected, Tolerance::EXACT, "a long row");
    Ok(())
}

#[tile_kernel]
fn integral_image<M: Dim, N: Dim>(x: In<u8, (M, N)>, y: Out<i32, (M, N)>) {
    y.store(x.row_cumsum().column_cumsum());
}

fn cumulative_sums_run_along_either_axis(device: &Device) -> Result<()> {
    for (shape, placement) in [([37, 301], Placement::SHIFTED), ([301, 37], Placement::TRANSPOSED)] {
        let (x, mut y) = (Random::new(3).integers(shape, 0..256), Guarded::output(device, shape, placement)?);
        integral_image(device, &Guarded::input(device, &x, placement)?.view(), &mut y.view_mut())?;
        let (mut expected, columns) = (x, shape[1]);
        (1..expected.values.len())
            .filter(|at| at % columns > 0)
            .for_each(|at| expected.values[at] += expected.values[at - 1]);
        (columns..expected.values.len()).for_each(|at| expected.values[at] += expected.values[at - columns]);
        assert_close(&y.read()?, &expected, Tolerance::EXACT, format!("{shape:?}"));
    }
    Ok(())
}

#[tile_kernel]
fn sort<N: Dim, E: Dim>(keys: In<i32, (N,)>, order: Out<i64, (N,)>, ends: Out<i64, (E,)>) {
    let (places, key_ends) = keys.row_sort::<E>();
    order.store(places);
    ends.store(key_ends);
}

fn a_sort_is_stable_and_gives_each_keys_end(device: &Device) -> Result<()> {
    for (count, kinds) in [(1, 1), (300, 7), (3001, 5000)] {
        let keys = Random::new(4).integers([count], -1..kinds).elements::<i32>();
        let (mut order, mut ends) = (device.zeros([count])?, device.zeros([kinds as usize])?);
        sort(device, &device.tensor(&keys, [count])?, &mut order, &mut ends)?;
        let mut expected: Vec<_> = (0..count as i64).collect();
        expected.sort_by_key(|&at| keys[at as usize] as u32);
        let end = |key| expected.partition_point(|&at| keys[at as usize] as u32 <= key as u32) as i64;
        assert_eq!(ends.to_vec()?, (0..kinds).map(end).collect::<Vec<_>>(), "{count} keys of {kinds}");
        assert_eq!(order.to_vec()?, expected, "{count} keys of {kinds}");
    }
    Ok(())
}

#[tile_kernel]
fn count<M: Dim, P: Dim>(rows: In<i32, (M,)>, counts: InOut<f32, (P,)>) {
    counts.scatter(rows).accumulate(1.0);
}

fn repeated_rows_accumulate(device: &Device) -> Result<()> {
    let mut counts = device.zeros([2])?;
    count(device, &device.tensor(&[0, 1, 1, 1], [4])?, &mut counts)?;
    assert_eq!(counts.to_vec()?, [1.0, 3.0]);

    let mut counts = device.tensor(&[5.0, -0.0, 7.0], [3])?;
    count(device, &device.tensor(&[2, -1, 0, 2], [4])?, &mut counts)?;
    assert_eq!(counts.to_vec()?.into_iter().map(f32::to_bits).collect::<Vec<_>>(), [6.0, -0.0, 9.0].map(f32::to_bits));
    Ok(())
}

fn a_key_or_row_past_the_end_is_reported(device: &Device) -> Result<()> {
    let keys = device.tensor(&[0, 2, 1], [3])?;
    count(device, &keys, &mut device.zeros([2])?)?;
    assert!(matches!(device.synchronize(), Err(Error::IndexOutOfRange { .. })));
    sort(device, &keys, &mut device.zeros([3])?, &mut device.zeros([2])?)?;
    assert!(matches!(device.synchronize(), Err(Error::IndexOutOfRange { .. })));
    Ok(())
}

fn a_skewed_scatter_gives_the_same_bits_each_time(device: &Device) -> Result<()> {
    let (x, rows) =
        (Random::new(5).normal::<f32>([9000, 24]), Random::new(6).integers([9000], -450..50).map(|row| row.max(0.0)));
    let mut expected = Array::full([50, 24], 0.0);
    x.values.iter().enumerate().for_each(|(at, x)| expected.values[rows.values[at / 24] as usize * 24 + at % 24] += x);
    let (x, rows) = (x.to_device(device)?, rows.to_device(device)?);
    let run = || {
        let mut y = Guarded::output(device, [50, 24], Placement::DENSE)?;
        scatter_sum::<f32>(device, &x, &rows, &mut y.view_mut())?;
        y.read()
    };
    let first = run()?;
    assert_close(&first, &expected, Tolerance::ulp(ElementType::F32).plus(2e-4), "the sums");
    (0..4).try_for_each(|_| run().map(|again| assert_eq!(again, first)))
}

fn routes_feed_the_experts(device: &Device) -> Result<()> {
    let ([tokens, kinds, width, depth], mut random) = ([45, 6, 24, 32], Random::new(7));
    let logits = random.integers([tokens, kinds], -2..3);
    let (x, w) = (random.integers([tokens, depth], -3..4), random.integers([kinds, width, depth], -3..4));
    let (mut rows, mut ends, mut shares) =
        (device.zeros([2 * tokens])?, device.zeros([kinds])?, device.zeros([2 * tokens])?);
    let (mut outputs, mut y) = (device.zeros([2 * tokens, width])?, device.zeros([tokens, width])?);
    route::<f32, 2>(device, &logits.to_device(device)?, &mut rows, &mut ends, &mut shares)?;
    experts::<f16>(device, &x.to_device(device)?, &rows, &ends, &w.to_device(device)?, &mut outputs)?;
    combine_routes(device, &outputs, &rows, &shares, &mut y)?;

    let all = x.linear(&w);
    let expected = Array::from_fn([tokens, width], |at| {
        let row = &logits.values[at[0] * kinds..][..kinds];
        let best = &descending(row)[..2];
        let total: f64 = best.iter().map(|&expert| row[expert].exp()).sum();
        best.iter().map(|&expert| row[expert].exp() / total * all.at(&[expert, at[0], at[1]])).sum()
    });
    assert_close(&Array::read(&y)?, &expected, Tolerance::ulp(ElementType::F16).plus(1e-3), "the mixture");
    Ok(())
}
