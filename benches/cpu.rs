//! The CPU device beside its floors: the `gemm` crate's bare product, and a copy of the same bytes on as many threads.
//!
//! `cargo bench --bench cpu [FILTER]`

use std::hint::black_box;
use std::time::Instant;

use rayon::prelude::*;
use tile_runtime::prelude::*;
use tile_runtime::{Result, kernels};
use tile_suite::Random;

const REPEATS: usize = 12;

/// Prints the best times of a kernel and of its floor, which take turns so that both meet the same noise.
fn compare(
    name: &str,
    mut kernel: impl FnMut() -> Result<()>,
    floor_name: &str,
    mut floor: impl FnMut(),
) -> Result<()> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..REPEATS {
        let start = Instant::now();
        kernel()?;
        let middle = Instant::now();
        floor();
        best = [best[0].min((middle - start).as_secs_f64()), best[1].min(middle.elapsed().as_secs_f64())];
    }
    println!("{name:36} {:8.2} ms   {floor_name} {:8.2} ms   {:.2}x", best[0] * 1e3, best[1] * 1e3, best[0] / best[1]);
    Ok(())
}

/// Compares with a copy that reads and writes `bytes` in all.
fn compare_with_copy(name: &str, bytes: usize, kernel: impl FnMut() -> Result<()>) -> Result<()> {
    const PIECE: usize = 1 << 20;
    let (from, mut to) = (vec![1_u8; bytes / 2], vec![2_u8; bytes / 2]);
    compare(name, kernel, "copy", || {
        black_box(&mut to)
            .par_chunks_mut(PIECE)
            .zip(from.par_chunks(PIECE))
            .for_each(|(to, from)| to.copy_from_slice(from));
    })
}

fn ones<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    device.tensor(&vec![T::from_i64(1); shape.iter().product()], shape)
}

fn linear_gelu<T: Float>(device: &Device, name: &str, [m, n, k]: [usize; 3]) -> Result<()> {
    let mut random = Random::new(0);
    let (x, w) = (random.normal::<T>([m, k]), random.scaled::<T>([n, k], (k as f64).powf(-0.5)));
    let (left, right, mut sums) = (x.elements::<f32>(), w.elements::<f32>(), vec![0.0_f32; m * n]);
    let (x, w, bias, mut y) =
        (x.to_device::<T>(device)?, w.to_device(device)?, ones(device, &[n])?, ones(device, &[m, n])?);
    // SAFETY: the three vectors have these sizes and strides.
    #[rustfmt::skip]
    let bare = || unsafe {
        gemm::gemm(
            m, n, k,
            sums.as_mut_ptr(), 1, n as isize, false,
            left.as_ptr(), 1, k as isize,
            right.as_ptr(), k as isize, 1,
            0.0, 1.0, false, false, false, gemm::Parallelism::Rayon(0),
        );
    };
    compare(name, || kernels::linear_gelu(device, &x, &w, &bias, &mut y), "gemm", bare)
}

fn transpose<T: Element>(device: &Device, name: &str, [b, m, n]: [usize; 3]) -> Result<()> {
    let (x, mut y) = (ones::<T>(device, &[b, m, n])?, ones(device, &[b, n, m])?);
    compare_with_copy(name, 2 * x.len() * size_of::<T>(), || kernels::transpose(device, &x, &mut y))
}

fn softmax<T: Float>(device: &Device, name: &str, [_, m, n]: [usize; 3]) -> Result<()> {
    let (x, mut y) = (ones::<T>(device, &[m, n])?, ones(device, &[m, n])?);
    compare_with_copy(name, 2 * x.len() * size_of::<T>(), || kernels::softmax(device, &x, &mut y))
}

macro_rules! add {
    ($y:ty, $x0:ty, $x1:ty) => {
        |device, name, [_, _, n]| {
            let (x0, x1, mut y) = (ones::<$x0>(device, &[n])?, ones::<$x1>(device, &[n])?, ones::<$y>(device, &[n])?);
            let bytes = n * (size_of::<$x0>() + size_of::<$x1>() + size_of::<$y>());
            compare_with_copy(name, bytes, || kernels::add(device, &x0, &x1, &mut y))
        }
    };
}

fn main() -> Result<()> {
    type Run = fn(&Device, &str, [usize; 3]) -> Result<()>;
    let rows: [(&str, Run, [usize; 3]); 16] = [
        ("linear_gelu f32", linear_gelu::<f32>, [2048, 2048, 2048]),
        ("linear_gelu f32", linear_gelu::<f32>, [512, 1536, 384]),
        ("linear_gelu f32", linear_gelu::<f32>, [32, 1536, 384]),
        ("linear_gelu f16", linear_gelu::<f16>, [2048, 2048, 2048]),
        ("transpose f32", transpose::<f32>, [1, 8191, 4097]),
        ("transpose f64", transpose::<f64>, [1, 4096, 4096]),
        ("transpose bf16", transpose::<bf16>, [1, 8192, 8192]),
        ("transpose f16", transpose::<f16>, [64, 256, 3136]),
        ("transpose f16", transpose::<f16>, [256, 3, 50176]),
        ("transpose f16", transpose::<f16>, [2048, 49, 512]),
        ("transpose i8", transpose::<i8>, [8, 4096, 4096]),
        ("add f32", add!(f32, f32, f32), [1, 1, 1 << 25]),
        ("add f16", add!(f16, f16, f16), [1, 1, 1 << 26]),
        ("add f32+bf16", add!(bf16, f32, bf16), [1, 1, 1 << 25]),
        ("add i8", add!(i8, i8, i8), [1, 1, 1 << 27]),
        ("softmax f32", softmax::<f32>, [1, 8192, 4096]),
    ];
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    for (kind, run, size @ [a, b, c]) in rows.into_iter().filter(|(kind, ..)| kind.contains(&filter)) {
        run(&Device::cpu(), &format!("{kind} {a}x{b}x{c}"), size)?;
    }
    Ok(())
}
