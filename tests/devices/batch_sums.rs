//! Reductions over batch axes.

use tile_runtime::Result;
use tile_runtime::prelude::*;
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests, tests};

device_tests![any_axes_reduce, a_shared_weights_gradient];
tests![a_dense_batch_is_folded_into_the_product];

#[tile_kernel]
fn reduce<A: Dim, B: Dim, M: Dim, N: Dim>(
    x: In<f32, (A, B, M, N)>,
    over_first: Out<f32, (B, M, N)>,
    over_second: Out<f32, (A, One, M, N)>,
    of_channels: Out<f32, (B, One, One)>,
    peaks: Out<f32, (N,)>,
) {
    over_first.store(x.sum_to::<(B, M, N)>());
    over_second.store(x.mean_to::<(A, One, M, N)>());
    of_channels.store((x * x).sum_to::<(B, One, One)>());
    peaks.store(x.max_to::<(One, N)>());
}

fn any_axes_reduce(device: &Device) -> Result<()> {
    for ([a, b, m, n], placement) in [([3, 4, 9, 70], Placement::DENSE), ([41, 2, 5, 3], Placement::TRANSPOSED)] {
        let x = Random::new(1).integers([a, b, m, n], -40..40);
        let peaks = Array::from_fn([n], |at| x.values[at[0]..].iter().step_by(n).copied().fold(f64::MIN, f64::max));
        let expected = [
            x.sum_to([b, m, n]),
            x.sum_to([a, 1, m, n]).map(|sum| sum / b as f64),
            x.map(|x| x * x).sum_to([b, 1, 1]),
            peaks,
        ];
        let mut outputs =
            expected.each_ref().map(|array| Guarded::output(device, &array.shape, Placement::DENSE).unwrap());
        let [first, second, channels, peaks] = &mut outputs.each_mut().map(Guarded::view_mut);
        reduce(device, &Guarded::input(device, &x, placement)?.view(), first, second, channels, peaks)?;
        for (found, expected) in outputs.iter().zip(&expected) {
            assert_close(&found.read()?, expected, Tolerance::EXACT, format!("{:?} to {:?}", x.shape, expected.shape));
        }
    }
    Ok(())
}

#[tile_kernel]
fn weight_gradient<B: Dim, M: Dim, N: Dim, K: Dim>(
    dy: In<f16, (B, M, N)>,
    x: In<f16, (B, M, K)>,
    dw: Out<f32, (N, K)>,
) {
    dw.store(mma(dy.t(), x).sum_to::<(N, K)>());
}

fn a_shared_weights_gradient(device: &Device) -> Result<()> {
    let (dy, x) = (Random::new(2).integers([3, 50, 72], -3..4), Random::new(3).integers([3, 50, 40], -3..4));
    // The batch of a transposed `x` does not continue its rows, so it cannot join K.
    for placement in [Placement::DENSE, Placement::TRANSPOSED] {
        let mut dw = Guarded::output(device, [72, 40], Placement::DENSE)?;
        weight_gradient(
            device,
            &dy.to_device(device)?,
            &Guarded::input(device, &x, placement)?.view(),
            &mut dw.view_mut(),
        )?;
        assert_close(&dw.read()?, &dy.t().linear(&x.t()).sum_to([72, 40]), Tolerance::EXACT, format!("{placement:?}"));
    }
    Ok(())
}

fn a_dense_batch_is_folded_into_the_product() -> Result<()> {
    let plan = weight_gradient::plan(Target::Sm90, &[("B", 8), ("M", 1024), ("N", 4096), ("K", 4096)])?;
    assert_eq!((plan.launches().len(), plan.workspace_bytes()), (1, 0), "{plan}");
    Ok(())
}
