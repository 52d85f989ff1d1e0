//! The ready-made backward kernels, against references that finite differences have checked.

use tile_runtime::Result;
use tile_runtime::kernels::{self, Attention};
use tile_runtime::prelude::*;
use tile_support::gradients::{self, CrossEntropy, Embedding, Experts, Layer, Norm, one_hot};
use tile_support::{Array, Guarded, Placement, Random, Tolerance, assert_close, device_tests, philox};

device_tests![norms, cross_entropy, an_embedding, experts, attention_with_dropout, attention_with_a_mask_of_its_own];

/// Each may be off by one unit in its last place, and by `slack` times its root mean square.
#[track_caller]
fn assert_gradient<T: Element>(found: &Guarded<T>, expected: &Array, slack: f64, name: &str) -> Result<()> {
    let typical =
        (expected.values.iter().map(|value| value * value).sum::<f64>() / expected.values.len() as f64).sqrt();
    assert_close(
        &found.read()?,
        expected,
        Tolerance::ulp(T::TYPE).plus(slack * typical),
        format!("{name} of {:?}", expected.shape),
    );
    Ok(())
}

fn like<T: Element>(device: &Device, input: &Array) -> Result<Guarded<T>> {
    Guarded::output(device, &input.shape, Placement::DENSE)
}

fn upload<T: Element, const N: usize>(device: &Device, arrays: &[Array; N]) -> [Tensor<T>; N] {
    arrays.each_ref().map(|array| array.to_device(device).expect("it is small"))
}

fn norms(device: &Device) -> Result<()> {
    for [rows, columns] in [[70, 33], [9, 1030]] {
        let mut random = Random::new(1);
        let inputs = [
            random.normal::<bf16>([rows, columns]),
            random.normal::<bf16>([columns]),
            random.normal::<bf16>([columns]),
        ];
        let (dy, [x, gain, _]) = (random.normal::<bf16>([rows, columns]), upload::<bf16, 3>(device, &inputs));
        for count in [2, 3] {
            let (mut dx, mut dgain, mut doffset) =
                (like(device, &dy)?, like(device, &inputs[1])?, like(device, &inputs[2])?);
            let (mut expected, dy) = (Norm(1e-3).checked_gradients(&inputs[..count], &dy), dy.to_device(device)?);
            if count == 2 {
                kernels::rmsnorm_backward(
                    device,
                    &x,
                    &gain,
                    1e-3,
                    &dy,
                    Some(&x),
                    &mut dx.view_mut(),
                    &mut dgain.view_mut(),
                )?;
                expected[0] = expected[0].zip(&inputs[0], |dx, dresidual| dx + dresidual);
            } else {
                kernels::layernorm_backward(
                    device,
                    &x,
                    &gain,
                    1e-3,
                    &dy,
                    None,
                    &mut dx.view_mut(),
                    &mut dgain.view_mut(),
                    &mut doffset.view_mut(),
                )?;
                assert_gradient(&doffset, &expected[2], 1e-5, "doffset")?;
            }
            assert_gradient(&dx, &expected[0], 1e-5, "dx")?;
            assert_gradient(&dgain, &expected[1], 1e-5, "dgain")?;
        }
    }
    Ok(())
}

fn cross_entropy(device: &Device) -> Result<()> {
    let mut random = Random::new(2);
    let inputs = [random.normal::<f16>([70, 40]), random.scaled::<f16>([139, 40], 0.3)];
    let (targets, dloss) = (random.integers([70], -20..139), random.normal::<f32>([70]));
    let expected =
        CrossEntropy(one_hot(&targets, 139)).checked_gradients(&inputs, &Array::new([70, 1], &*dloss.values));
    let ([x, w], targets, dloss) =
        (upload::<f16, 2>(device, &inputs), targets.to_device(device)?, dloss.to_device(device)?);
    let (mut loss, mut dx, mut dw) = (device.zeros([70])?, like(device, &inputs[0])?, like(device, &inputs[1])?);
    kernels::cross_entropy(device, &x, &w, &targets, &mut loss)?;
    kernels::cross_entropy_backward(device, &x, &w, &targets, &loss, &dloss, &mut dx.view_mut(), &mut dw.view_mut())?;
    assert_gradient(&dx, &expected[0], 3e-3, "dx")?;
    assert_gradient(&dw, &expected[1], 3e-3, "dw")
}

fn an_embedding(device: &Device) -> Result<()> {
    let mut random = Random::new(3);
    let (earlier, tokens, dy) =
        (random.normal::<f32>([90, 37]), random.integers([200], -5..60), random.normal::<bf16>([200, 37]));
    let expected = Embedding(one_hot(&tokens, 90)).checked_gradients(std::slice::from_ref(&earlier), &dy);
    let mut dtable = Guarded::input(device, &earlier, Placement::SHIFTED)?;
    kernels::embedding_backward::<bf16, f32>(
        device,
        &tokens.to_device(device)?,
        &dy.to_device(device)?,
        &mut dtable.view_mut(),
    )?;
    assert_gradient(&dtable, &earlier.zip(&expected[0], |a, b| a + b), 1e-6, "dtable")
}

fn experts(device: &Device) -> Result<()> {
    // One expert has no rows, and the last rows have no expert.
    let (bounds, mut random) = ([0, 3, 3, 140, 171], Random::new(4));
    let (inputs, dy) =
        ([random.normal::<f16>([180, 24]), random.normal::<f16>([4, 40, 24])], random.normal::<f16>([180, 40]));
    let own = Array::from_fn([4, 180, 1], |at| {
        f64::from(u8::from((bounds[at[0]]..bounds[at[0] + 1]).contains(&(at[1] as i32))))
    });
    let (expected, [x, w]) = (Experts(own).checked_gradients(&inputs, &dy), upload::<f16, 2>(device, &inputs));
    let (ends, mut dx, mut dw) =
        (device.tensor(&bounds[1..], [4])?, like(device, &inputs[0])?, like(device, &inputs[1])?);
    kernels::grouped_gemm_backward(
        device,
        &x,
        &w,
        &ends,
        &dy.to_device(device)?,
        &mut dx.view_mut(),
        &mut dw.view_mut(),
    )?;
    assert_gradient(&dx, &expected[0], 1e-5, "dx")?;
    assert_gradient(&dw, &expected[1], 1e-5, "dw")
}

const QUERIES: usize = 70;
const KEYS: usize = 90;

/// The tensors of both passes, for two heads of queries that share their keys.
struct Passes {
    inputs: [Tensor<f16>; 4],
    y: Tensor<f16>,
    logsumexp: Tensor<f32>,
    gradients: [Guarded<f16>; 3],
}

fn check_attention(
    device: &Device,
    layer: &gradients::Attention,
    run: impl FnOnce(&mut Passes) -> Result<()>,
) -> Result<()> {
    let shapes = [[1, 1, 2, QUERIES, 16], [1, 1, 1, KEYS, 16], [1, 1, 1, KEYS, 16], [1, 1, 2, QUERIES, 16]];
    let mut random = Random::new(5);
    let arrays = shapes.map(|shape| random.normal::<f16>(shape));
    let mut passes = Passes {
        inputs: upload(device, &arrays),
        y: device.zeros(shapes[3])?,
        logsumexp: device.zeros([1, 1, 2, QUERIES, 1])?,
        gradients: [like(device, &arrays[0])?, like(device, &arrays[1])?, like(device, &arrays[2])?],
    };
    run(&mut passes)?;
    assert_close(&Array::read(&passes.y)?, &layer.forward(&arrays[..3]), Tolerance::ulp(f16::TYPE).plus(2e-3), "y");
    let found = passes.gradients.iter().zip(layer.checked_gradients(&arrays[..3], &arrays[3]));
    found
        .zip(["dq", "dk", "dv"])
        .try_for_each(|((found, expected), name)| assert_gradient(found, &expected, 8e-3, name))
}

fn attention_with_dropout(device: &Device) -> Result<()> {
    let sees = Array::from_fn([QUERIES, KEYS], |at| f64::from(u8::from(at[1] <= at[0] + KEYS - QUERIES)));
    let factors =
        philox::words(8, 2, &[2, QUERIES, KEYS]).map(|word| if word < 2_f64.powi(30) { 0.0 } else { 1.0 / 0.75 });
    let offset = device.tensor(&[2], [1])?;
    check_attention(
        device,
        &gradients::Attention { sees, factors },
        |Passes { inputs: [q, k, v, dy], y, logsumexp, gradients }| {
            let [dq, dk, dv] = &mut gradients.each_mut().map(Guarded::view_mut);
            kernels::dropout_attention_forward::<f16, true>(device, q, k, v, 0.25, 8, &offset, y, logsumexp)?;
            kernels::dropout_attention_backward::<f16, true>(
                device, q, k, v, 0.25, 8, &offset, y, logsumexp, dy, dq, dk, dv,
            )
        },
    )
}

/// Each query sees the keys of its own document.
#[tile_kernel]
fn documents_forward<B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim>(
    q: In<f16, (B, H, G, L, D)>,
    k: In<f16, (B, H, One, S, D)>,
    v: In<f16, (B, H, One, S, D)>,
    of_queries: In<i32, (L,)>,
    of_keys: In<i32, (S,)>,
    y: Out<f16, (B, H, G, L, D)>,
    logsumexp: Out<f32, (B, H, G, L, One)>,
) {
    Attention { q, k, v, sees: Some(of_queries.t().eq(of_keys).broadcast()), dropout: None }.forward(y, logsumexp);
}

#[tile_kernel]
fn documents_backward<B: Dim, H: Dim, G: Dim, L: Dim, S: Dim, D: Dim>(
    q: In<f16, (B, H, G, L, D)>,
    k: In<f16, (B, H, One, S, D)>,
    v: In<f16, (B, H, One, S, D)>,
    of_queries: In<i32, (L,)>,
    of_keys: In<i32, (S,)>,
    y: In<f16, (B, H, G, L, D)>,
    logsumexp: In<f32, (B, H, G, L, One)>,
    dy: In<f16, (B, H, G, L, D)>,
    dq: Out<f16, (B, H, G, L, D)>,
    dk: Out<f16, (B, H, One, S, D)>,
    dv: Out<f16, (B, H, One, S, D)>,
) {
    Attention { q, k, v, sees: Some(of_queries.t().eq(of_keys).broadcast()), dropout: None }
        .backward(y, logsumexp, dy, dq, dk, dv);
}

fn attention_with_a_mask_of_its_own(device: &Device) -> Result<()> {
    // The first queries see no key, and the last keys are seen by no query.
    let documents =
        [Array::from_fn([QUERIES], |at| (at[0] / 25) as f64), Array::from_fn([KEYS], |at| (1 + at[0] / 40) as f64)];
    let sees = Array::from_fn([QUERIES, KEYS], |at| {
        f64::from(u8::from(documents[0].values[at[0]] == documents[1].values[at[1]]))
    });
    let [of_queries, of_keys] = &upload(device, &documents);
    let layer = gradients::Attention { sees, factors: Array::full([1], 1.0) };
    check_attention(device, &layer, |Passes { inputs: [q, k, v, dy], y, logsumexp, gradients }| {
        let [dq, dk, dv] = &mut gradients.each_mut().map(Guarded::view_mut);
        documents_forward(device, q, k, v, of_queries, of_keys, y, logsumexp)?;
        documents_backward(device, q, k, v, of_queries, of_keys, y, logsumexp, dy, dq, dk, dv)
    })
}
