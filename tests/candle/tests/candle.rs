//! Kernels on candle's tensors. With `--features cuda` they run on its first card.

use std::thread;

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, D, DType, Device, Result, Storage, Tensor};
use tile_runtime::kernels::{scatter_sum, softmax};
use tile_runtime::prelude::*;
use tile_runtime::{Error, PlanError};

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(
    x: In<f32, (M, K)>,
    w: In<f32, (N, K)>,
    bias: Option<In<f32, (N,)>>,
    scale: f32,
    rectify: bool,
    y: Out<f32, (M, N)>,
    sums: Option<Out<f32, (M,)>>,
) {
    let h = mma(x, w.t()).then(epilogue_chain![bias.map(Add), Scale(scale), rectify.then_some(Relu), Store(y)]);
    if let Some(sums) = sums {
        sums.store(h.row_sum());
    }
}

#[tile_kernel]
fn accumulate<M: Dim, N: Dim>(x: In<f32, (M, N)>, total: InOut<f32, (M, N)>) {
    total.store(total + x);
}

#[tile_kernel]
fn spread<M: Dim, P: Dim, N: Dim>(x: In<f32, (M, N)>, rows: In<u32, (M,)>, y: Out<f32, (P, N)>) {
    y.scatter(rows).store(x);
}

#[tile_kernel]
fn masked<N: Dim>(x: In<i8, (N,)>, keep: In<bool, (N,)>, y: Out<i64, (N,)>, is_negative: Out<bool, (N,)>) {
    y.store(keep.select(x.cast::<i64>(), 0));
    is_negative.store(x.lt(0));
}

#[tile_kernel]
fn sparse_linear<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: Sparse<f16, (N, K)>, y: Out<f32, (M, N)>) {
    y.store(mma(x, w.t()));
}

/// The default stream, and on a card another too.
fn devices() -> Result<Vec<Device>> {
    match cfg!(feature = "cuda") {
        true => Ok(vec![Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?]),
        false => Ok(vec![Device::Cpu]),
    }
}

/// Small whole numbers, whose sums and products are exact.
fn numbers(rows: usize, columns: usize, device: &Device) -> Result<Tensor> {
    let values = (0..rows * columns).map(|at| ((at * at * 31 + at * 7 + rows) % 11) as f32 - 5.0);
    Tensor::from_iter(values, device)?.reshape((rows, columns))
}

#[track_caller]
fn assert_same(found: &Tensor, expected: &Tensor) {
    let values = |tensor: &Tensor| tensor.flatten_all().and_then(|flat| flat.to_vec1::<f32>()).unwrap();
    assert_eq!((found.dims(), values(found)), (expected.dims(), values(expected)));
}

#[track_caller]
fn assert_refused<T>(outcome: tile_runtime::Result<T>, name: &str, words: &str) {
    match outcome.map(drop) {
        Err(Error::InvalidArgument { parameter, reason, .. }) if parameter == name && reason.contains(words) => {}
        other => panic!("{other:?}"),
    }
}

#[test]
fn views_with_any_strides_match_candles_own_result() -> Result<()> {
    for device in devices()? {
        let (w, bias) = (numbers(19, 13, &device)?, numbers(2, 19, &device)?.get(1)?);
        let inputs = [
            numbers(7, 13, &device)?,
            numbers(13, 7, &device)?.t()?,
            numbers(9, 20, &device)?.narrow(0, 1, 7)?.narrow(1, 3, 13)?,
            numbers(1, 13, &device)?.broadcast_as((7, 13))?,
            w.clone(),
        ];
        for x in inputs {
            let product = x.contiguous()?.matmul(&w.t()?)?;
            let expected = (product.broadcast_add(&bias)? * 2.0)?.relu()?;
            let (y, sums) = linear::candle(&x, &w, Some(&bias), 2.0, true, true)?;
            assert_same(&y, &expected);
            assert_same(&sums.unwrap(), &expected.sum(1)?);
            let (y, sums) = linear::candle(&x, &w, None, 1.0, false, false)?;
            assert_same(&y, &product);
            assert!(sums.is_none());
        }
        let (y, _) = linear::candle(&numbers(3, 0, &device)?, &numbers(2, 0, &device)?, None, 1.0, false, false)?;
        assert_same(&y, &Tensor::zeros((3, 2), DType::F32, &device)?);
    }
    Ok(())
}

#[test]
fn a_ready_made_kernel_takes_narrow_floats() -> Result<()> {
    for device in devices()? {
        let x = numbers(5, 300, &device)?;
        let expected = x.exp()?.broadcast_div(&x.exp()?.sum_keepdim(D::Minus1)?)?;
        let y = softmax::candle::<bf16>(&x.to_dtype(DType::BF16)?)?.to_dtype(DType::F32)?;
        assert!(((y / expected)? - 1.0)?.abs()?.max_all()?.to_scalar::<f32>()? <= 1.0 / 255.0);
    }
    Ok(())
}

#[test]
fn an_update_may_read_another_part_of_its_storage() -> Result<()> {
    for device in devices()? {
        let (whole, before) = (numbers(4, 10, &device)?, numbers(4, 10, &device)?.chunk(2, 1)?);
        accumulate::candle(&whole.narrow(1, 0, 5)?, &whole.narrow(1, 5, 5)?)?;
        let expected = Tensor::cat(&[&before[0], &(&before[0] + &before[1])?], 1)?;
        assert_same(&whole, &expected);
        assert_refused(accumulate::candle(&whole.narrow(1, 0, 5)?, &whole.narrow(1, 4, 5)?), "total", "with `x`");
        let repeated = whole.narrow(0, 0, 1)?.broadcast_as((4, 10))?;
        assert_refused(accumulate::candle(&expected, &repeated), "total", "overlaps itself");
        assert_same(&whole, &expected);
    }
    Ok(())
}

#[test]
fn threads_that_update_each_others_inputs_lose_nothing() -> Result<()> {
    let zeros = || Tensor::zeros((2, 8), DType::F32, &Device::Cpu);
    let pair = [0, 1].map(|_| Tensor::cat(&[zeros()?.ones_like()?, zeros()?], 0));
    let [a, b] = pair.map(Result::unwrap);
    thread::scope(|scope| {
        for (from, to) in [(&a, &b), (&b, &a), (&a, &b)] {
            let (ones, total) = (from.narrow(0, 0, 2).unwrap(), to.narrow(0, 2, 2).unwrap());
            scope.spawn(move || (0..300).for_each(|_| accumulate::candle(&ones, &total).unwrap()));
        }
    });
    assert_same(&a.narrow(0, 2, 2)?, &(zeros()? + 300.0)?);
    assert_same(&b.narrow(0, 2, 2)?, &(zeros()? + 600.0)?);
    Ok(())
}

#[test]
fn an_axis_that_only_an_output_has_is_given() -> Result<()> {
    for device in devices()? {
        let (x, rows) = (numbers(3, 4, &device)?, Tensor::new(&[4_u32, 0, 2], &device)?);
        let expected = Tensor::zeros((6, 4), DType::F32, &device)?.index_add(&rows, &x, 0)?;
        assert_same(&spread::candle(&x, &rows, 6)?, &expected);
        assert_same(&scatter_sum::candle::<f32>(&x, &rows.to_dtype(DType::I64)?, 6)?, &expected);

        let outcome = spread::candle(&x, &rows, 4).and_then(|_| tile_runtime::candle::device(&device)?.synchronize());
        assert!(matches!(outcome, Err(Error::IndexOutOfRange { parameter, .. }) if parameter == "rows"));
        assert!(matches!(spread::candle(&x, &rows, usize::MAX), Err(Error::TooLarge { .. })));
        assert_same(&spread::candle(&x, &rows, 6)?, &expected);
    }
    Ok(())
}

#[test]
fn bytes_hold_the_types_that_candle_lacks() -> Result<()> {
    for device in devices()? {
        let (y, is_negative) =
            masked::candle(&Tensor::new(&[255_u8, 3, 7], &device)?, &Tensor::new(&[2_u8, 1, 0], &device)?)?;
        assert_eq!((y.to_vec1::<i64>()?, is_negative.to_vec1::<u8>()?), (vec![-1, 3, 0], vec![1, 0, 0]));
    }
    Ok(())
}

#[test]
fn sparse_weights_are_the_librarys_own() -> Result<()> {
    for device in devices()? {
        let kept = Tensor::from_iter((0..16).map(|column| (column % 2) as f32), &device)?;
        let (x, w) = (numbers(3, 16, &device)?, numbers(5, 16, &device)?.broadcast_mul(&kept)?);
        let ours = tile_runtime::candle::device(&device)?;
        let sparse = ours.sparse(&w.to_dtype(DType::F16)?.flatten_all()?.to_vec1::<f16>()?, [5, 16])?;
        assert_same(&sparse_linear::candle(&x.to_dtype(DType::F16)?, &sparse)?, &x.matmul(&w.t()?)?);
    }
    Ok(())
}

#[test]
fn a_wrong_argument_is_refused_by_name() -> Result<()> {
    for device in devices()? {
        let (x, call) = (numbers(2, 3, &device)?, |x, w| linear::candle(x, w, None, 1.0, false, false).map(drop));
        let (halves, turned, flat) = (x.to_dtype(DType::F16)?, x.t()?, x.flatten_all()?);
        assert_refused(call(&x, &halves), "w", "it is F16, and must be F32");
        assert!(
            matches!(call(&x, &turned), Err(Error::Plan(PlanError::ExtentMismatch { second, .. })) if second == "w")
        );
        assert!(
            matches!(call(&flat, &x), Err(Error::Plan(PlanError::WrongRank { parameter, .. })) if parameter == "x")
        );
        if device.is_cuda() {
            assert_refused(linear::candle(&x, &numbers(2, 3, &Device::Cpu)?, None, 1.0, false, false), "w", "on Cpu");
        }
    }
    Ok(())
}

#[test]
fn a_tensor_that_is_larger_than_its_storage_is_refused() {
    let storage = Storage::Cpu(CpuStorage::F32(vec![1.0; 5]));
    let x = Tensor::from_storage(storage, (2, 3), BackpropOp::none(), false);
    assert!(matches!(softmax::candle::<f32>(&x), Err(Error::WrongLength { expected: 6, found: 5, .. })));
}

/// The adapter has stand-ins for these methods, which it would take in silence if candle renamed its own.
#[cfg(feature = "cuda")]
const _: fn(&mut candle_core::CudaStorage) = |storage| {
    _ = (storage.device.cuda_stream(), storage.as_cuda_slice::<f32>().is_ok(), storage.as_cuda_slice_mut::<f32>());
};
