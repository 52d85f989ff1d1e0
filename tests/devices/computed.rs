//! Operands that a main loop computes: that it does, and that they have the bits of their formulas.

use tile_runtime::kernels::{linear_8bit, linear_int4};
use tile_runtime::plan::Plan;
use tile_runtime::prelude::*;
use tile_runtime::schedule::Pipeline;
use tile_runtime::{Argument, Error, Result};
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests};

device_tests![
    packed_arithmetic_rounds_as_the_formula_does,
    every_byte_converts_exactly,
    a_quantised_mlp_writes_no_weights_out,
    a_bad_index_in_a_formula_is_reported,
    a_norm_before_narrow_products_needs_no_launch,
];
device_tests![HardwareAndSm90 => any_stage_and_split_sums_every_group, an_operand_that_the_output_overwrites_is_read_first];

device_tests![Gpu => products_that_share_no_loop_each_compute_their_own];

#[track_caller]
fn assert_computed(plan: Plan) {
    assert!(!plan.to_string().contains("this one is computed"), "{plan}");
}

fn identity(size: usize) -> Array {
    Array::from_fn([size; 2], |at| f64::from(at[0] == at[1]))
}

/// Codes of four bits, eight to a word.
fn packed(codes: &Array) -> Array {
    let (lines, depth) = (codes.shape[0], codes.shape[1]);
    Array::from_fn([lines, depth.div_ceil(8)], |at| {
        let field = |place: usize| (codes.at(&[at[0], 8 * at[1] + place]) as i32) << (4 * place);
        (0..8.min(depth - 8 * at[1])).map(field).fold(0, |word, field| word | field).into()
    })
}

fn packed_arithmetic_rounds_as_the_formula_does(device: &Device) -> Result<()> {
    fn check<T: Float<Compute = f32>>(device: &Device, exponents: [f64; 2]) -> Result<()> {
        let (mut random, [lines, depth]) = (Random::new(1), [200, 32]);
        let codes = Array::from_fn([lines, depth], |at| ((at[0] + at[1]) % 16) as f64);
        let power = |line: usize| (exponents[0] + (exponents[1] - exponents[0]) * line as f64 / lines as f64).exp2();
        let factors = random.normal::<f64>([lines, 1]);
        let scales = Array::from_fn([lines, 1], |at| T::from_f64(factors.at(at) * power(at[0])).to_f64());
        let (x, words) = (identity(depth).to_device(device)?, packed(&codes).to_device(device)?);
        let mut y = device.zeros([depth, lines])?;
        linear_int4::<T, 32>(device, &x, &words, &scales.to_device(device)?, None, &mut y)?;
        let weight = |at: &[usize]| T::from_f64((codes.at(&[at[1], at[0]]) - 8.0) * scales.values[at[1]]).to_f64();
        assert_close(&Array::read(&y)?, &Array::from_fn([depth, lines], weight), Tolerance::EXACT, T::TYPE);
        assert_computed(
            linear_int4::kernel::<T, 32>(false)?.plan(device.target(), &[("M", depth), ("N", lines), ("K", depth)])?,
        );
        Ok(())
    }
    // Gfx90a's matrix units flush subnormal operands.
    check::<f16>(device, [if device.target() == Target::Gfx90a { -5.0 } else { -24.0 }, 9.0])?;
    check::<bf16>(device, [-100.0, 100.0])
}

fn every_byte_converts_exactly(device: &Device) -> Result<()> {
    let (bytes, ones) = (Array::from_fn([16, 16], |at| (16 * at[0] + at[1]) as f64 - 128.0), Array::full([16, 1], 1.0));
    let (x, mut y) = (identity(16).to_device(device)?, device.zeros([16, 16])?);
    linear_8bit::<bf16, i8>(device, &x, &bytes.to_device(device)?, &ones.to_device(device)?, &mut y)?;
    assert_close(&Array::read(&y)?, &bytes.t(), Tolerance::EXACT, "i8");

    let finite =
        bytes.map(|byte| F8E4M3::from_raw((byte + 128.0) as u64).to_f64()).map(|x| if x.is_nan() { 0.0 } else { x });
    linear_8bit::<bf16, F8E4M3>(device, &x, &finite.to_device(device)?, &ones.to_device(device)?, &mut y)?;
    assert_close(&Array::read(&y)?, &finite.t(), Tolerance::EXACT, "FP8");
    Ok(())
}

fn any_stage_and_split_sums_every_group(device: &Device) -> Result<()> {
    // Past the end of K the divisors are zero, and the weights not finite.
    #[tile_kernel]
    fn divided<M: Dim, N: Dim, K: Dim>(
        x: In<f16, (M, K)>,
        words: In<i32, (N, Groups<K, 8>)>,
        divisors: In<f16, (N, Groups<K, 32>)>,
        y: Out<f32, (M, N)>,
    ) {
        y.store(mma(x, ((words.unpack().cast::<f32>() - 8.0) / divisors).cast::<f16>().t()));
    }
    let (mut random, [rows, lines, depth]) = (Random::new(2), [19, 141, 1112]);
    let (x, codes) = (random.integers([rows, depth], -3..4), random.integers([lines, depth], 0..16));
    let divisors = random.integers([lines, depth.div_ceil(32)], -2..3).map(f64::exp2);
    let expected =
        x.linear(&Array::from_fn([lines, depth], |at| (codes.at(at) - 8.0) / divisors.at(&[at[0], at[1] / 32])));

    let (hopper, x) = (Pipeline::on(Target::Sm90), x.to_device::<f16>(device)?);
    let divisors = Guarded::<f16>::input(device, &divisors, Placement::SHIFTED)?;
    for (pipeline, placement) in [
        (hopper.tile([32, 128, 256]).splits(3), Placement { padding: 1, ..Placement::DENSE }),
        (hopper.tile([16, 256, 128]).cluster([2, 1]), Placement { padding: 3, ..Placement::TRANSPOSED }),
        (
            hopper.tile([48, 128, 128]).cluster([1, 2]).splits(7),
            Placement { offset: 2, padding: 1, ..Placement::DENSE },
        ),
    ] {
        let words = Guarded::<i32>::input(device, &packed(&codes), placement)?;
        let (kernel, mut y) = (
            divided::kernel()?.with_pipeline(pipeline),
            Guarded::<f32>::output(device, [rows, lines], Placement::DENSE)?,
        );
        let (words, divisors, mut output) = (words.view(), divisors.view(), y.view_mut());
        let arguments = &mut [
            Argument::input(&x),
            Argument::input(&words),
            Argument::input(&divisors),
            Argument::output(&mut output),
        ];
        assert_computed(kernel.plan_for(device, arguments)?);
        kernel.launch(device, arguments)?;
        assert_close(&y.read()?, &expected, Tolerance::EXACT, format!("{pipeline:?}"));
    }
    Ok(())
}

fn a_quantised_mlp_writes_no_weights_out(device: &Device) -> Result<()> {
    fn levels<N: Dim, K: Dim>(words: Tile<i32, (N, Groups<K, 8>)>) -> Tile<f16, (K, N)> {
        ((words.unpack().cast::<f32>() - 8.0) * 0.125).cast::<f16>().t()
    }
    #[tile_kernel]
    fn gated<M: Dim, H: Dim, K: Dim>(
        x: In<f16, (M, K)>,
        gate: In<i32, (H, Groups<K, 8>)>,
        up: In<i32, (H, Groups<K, 8>)>,
        down: In<i32, (K, Groups<H, 8>)>,
        y: Out<f32, (M, K)>,
    ) {
        let hidden = mma(x, levels(gate.tiles())).maximum(0.0) * mma(x, levels(up.tiles()));
        y.store(mma(hidden.cast::<f16>(), levels(down.tiles())));
    }
    let (mut random, [rows, hidden, depth]) = (Random::new(3), [5, 160, 64]);
    let x = random.integers([rows, depth], -1..2);
    let codes = [[hidden, depth], [hidden, depth], [depth, hidden]].map(|shape| random.integers(shape, 0..16));
    let [gate, up, down] = codes.each_ref().map(|codes| codes.map(|code| (code - 8.0) / 8.0));
    let expected =
        x.linear(&gate).zip(&x.linear(&up), |gate, up| f16::from_f64(gate.max(0.0) * up).to_f64()).linear(&down);

    let ([gate, up, down], mut y) = (codes.map(|codes| packed(&codes).to_device(device)), device.zeros([rows, depth])?);
    gated(device, &x.to_device(device)?, &gate?, &up?, &down?, &mut y)?;
    assert_close(&Array::read(&y)?, &expected, Tolerance::EXACT, "the MLP");
    assert_computed(gated::kernel()?.plan(device.target(), &[("M", rows), ("H", hidden), ("K", depth)])?);
    Ok(())
}

fn a_norm_before_narrow_products_needs_no_launch(device: &Device) -> Result<()> {
    // Past the end of K the terms of its sum are not zero.
    #[tile_kernel]
    fn normed<T: Float<Compute = f32>, B: Dim, M: Dim, N: Dim, K: Dim>(
        x: In<T, (B, M, K)>,
        gain: In<T, (K,)>,
        gate: In<T, (N, K)>,
        up: In<T, (N, K)>,
        y: Out<f32, (B, M, N)>,
        totals: Out<f32, (B, M, One)>,
    ) {
        let raised = x + 1.0;
        let normalised = (raised * (raised * raised).row_mean().rsqrt() * gain).cast::<T>();
        #[pipeline(Sm90, tile = (128, 128, 64))]
        let sums = mma(normalised, gate.t()) - mma(normalised, up.t()).abs();
        y.store(sums);
        totals.store(sums.row_sum());
    }
    let (mut random, [batch, rows, lines, depth]) = (Random::new(6), [2, 131, 40, 72]);
    // Each row has one size, a power of two, so the operand is exact wherever its rounding is.
    let signs = random.integers([batch * rows, depth], 0..2).map(|bit| 2.0 * bit - 1.0);
    let x = Array::from_fn([batch, rows, depth], |at| {
        signs.at(&[at[0] * rows + at[1], at[2]]) * (1 << (at[1] % 5)) as f64 - 1.0
    });
    let (gain, [gate, up]) =
        (random.integers([depth], -3..4), [(); 2].map(|()| random.integers([lines, depth], -3..4)));
    let operand = Array::from_fn([batch * rows, depth], |at| signs.at(at) * gain.values[at[1]]);
    let sums = operand.linear(&gate).zip(&operand.linear(&up), |gate, up| gate - up.abs());
    let totals =
        Array::new([batch, rows, 1], sums.values.chunks(lines).map(|row| row.iter().sum()).collect::<Vec<_>>());

    let (mut y, mut on_totals) = (device.zeros([batch, rows, lines])?, device.zeros([batch, rows, 1])?);
    let (x, gain, gate, up) =
        (x.to_device(device)?, gain.to_device(device)?, gate.to_device(device)?, up.to_device(device)?);
    normed::<bf16>(device, &x, &gain, &gate, &up, &mut y, &mut on_totals)?;
    assert_close(&Array::read(&y)?, &Array::new([batch, rows, lines], sums.values), Tolerance::EXACT.plus(1e-3), "y");
    assert_close(&Array::read(&on_totals)?, &totals, Tolerance::EXACT.plus(1e-2), "the totals");

    let extents = [("B", batch), ("M", rows), ("N", lines), ("K", depth)];
    let plan = normed::plan::<bf16>(Target::Sm90, &extents)?;
    assert!(plan.to_string().contains("with sums along its rows"), "{plan}");
    // Without its factor, an f16 operand could overflow.
    assert!(!normed::plan::<f16>(Target::Sm90, &extents)?.to_string().contains("with sums along its rows"));
    Ok(())
}

fn a_bad_index_in_a_formula_is_reported(device: &Device) -> Result<()> {
    const LEVELS: [f32; 3] = [-1.0, 0.5, 2.0];
    // The zero that padding loads is outside the table.
    #[tile_kernel]
    fn ternary<M: Dim, N: Dim, K: Dim>(x: In<bf16, (M, K)>, codes: In<u8, (N, K)>, y: Out<f32, (M, N)>) {
        y.store(mma(x, codes.elementwise(|code| LEVELS[(code - 1) as usize]).cast::<bf16>().t()));
    }
    let (x, mut y) = (Array::full([2, 48], 1.0).to_device(device)?, device.zeros([2, 5])?);
    let mut codes = Array::from_fn([5, 48], |at| (1 + at[1] % 3) as f64);
    ternary(device, &x, &codes.to_device(device)?, &mut y)?;
    assert_eq!(y.to_vec()?, [24.0; 10]);
    assert_computed(ternary::kernel()?.plan(device.target(), &[("M", 2), ("N", 5), ("K", 48)])?);

    codes.values[5 * 48 - 1] = 4.0;
    let error = ternary(device, &x, &codes.to_device(device)?, &mut y).and_then(|()| y.to_vec()).unwrap_err();
    assert!(matches!(&error, Error::IndexOutOfRange { parameter, .. } if parameter == "codes"), "{error}");
    Ok(())
}

fn an_operand_that_the_output_overwrites_is_read_first(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn in_place<M: Dim, K: Dim>(x: InOut<f32, (M, K)>, w: In<bf16, (K, K)>) {
        x.store(mma(x.cast::<bf16>(), w));
    }
    let mut random = Random::new(4);
    let (before, w) = (random.integers([20, 600], -3..4), random.integers([600, 600], -3..4));
    let mut x = before.to_device(device)?;
    in_place(device, &mut x, &w.to_device(device)?)?;
    assert_close(&Array::read(&x)?, &before.linear(&w.t()), Tolerance::EXACT, "in place");
    Ok(())
}

fn products_that_share_no_loop_each_compute_their_own(device: &Device) -> Result<()> {
    #[tile_kernel]
    fn adapted<M: Dim, N: Dim, K: Dim, R: Dim>(
        x: In<f16, (M, K)>,
        words: In<i32, (N, Groups<K, 8>)>,
        narrowed: In<f16, (M, R)>,
        widen: In<f16, (N, R)>,
        y: Out<f32, (M, N)>,
    ) {
        y.store(mma(x, words.unpack().cast::<f16>().t()) + mma(narrowed, widen.t()));
    }
    // It takes a large matrix for that to be faster than writing it out.
    let (mut random, [rows, lines, depth, rank]) = (Random::new(5), [3, 6000, 4096, 16]);
    assert_computed(adapted::kernel()?.plan(device.target(), &[("M", rows), ("N", lines), ("K", depth), ("R", rank)])?);
    let [x, narrowed, widen] = [[rows, depth], [rows, rank], [lines, rank]].map(|shape| random.integers(shape, -3..4));
    let codes = random.integers([lines, depth], 0..16);
    let [on_x, on_narrowed, on_widen] = [&x, &narrowed, &widen].map(|values| values.to_device::<f16>(device));
    let (words, mut y) = (packed(&codes).to_device::<i32>(device)?, device.zeros::<f32>([rows, lines])?);
    let (on_x, on_narrowed, on_widen) = (on_x?, on_narrowed?, on_widen?);
    adapted(device, &on_x, &words, &on_narrowed, &on_widen, &mut y)?;
    let expected = x.linear(&codes).zip(&narrowed.linear(&widen), |base, update| base + update);
    assert_close(&Array::read(&y)?, &expected, Tolerance::EXACT, "adapted");
    Ok(())
}
