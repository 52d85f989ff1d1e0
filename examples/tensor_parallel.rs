//! A gated MLP split over every NVIDIA card present, with NCCL's all-reduce on the kernels' own streams.
//!
//! Each card holds a slice of the hidden units. It has only been run with one card. cudarc looks for `libnccl.so`.

use std::error::Error;

use cudarc::driver::CudaContext;
use cudarc::nccl::{Comm, ReduceOp};
use tile_runtime::kernels::swiglu;
use tile_runtime::prelude::*;

const TOKENS: usize = 256;
const WIDTH: usize = 1024;
const HIDDEN_PER_CARD: usize = 2048;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// One card's share of the down projection stays in `f32` until the shares are summed.
#[tile_kernel]
pub fn project<M: Dim, N: Dim, K: Dim>(h: In<bf16, (M, K)>, down: In<bf16, (N, K)>, share: Out<f32, (M, N)>) {
    share.store(mma(h, down.t()));
}

fn run_rank(comm: &Comm) -> Result<Vec<f32>> {
    let stream = comm.stream();
    let device = Device::from_cudarc(stream.clone())?;
    let filled = |value, shape: [usize; 2]| device.tensor(&vec![bf16::from_f32(value); shape[0] * shape[1]], shape);
    let x = filled(1.0, [TOKENS, WIDTH])?;
    let gate = filled(32.0 / WIDTH as f32, [HIDDEN_PER_CARD, WIDTH])?;
    let up = filled(1.0 / WIDTH as f32, [HIDDEN_PER_CARD, WIDTH])?;
    let down = filled((1 + comm.rank()) as f32 / HIDDEN_PER_CARD as f32, [WIDTH, HIDDEN_PER_CARD])?;

    let (mut h, mut y) = (device.zeros([TOKENS, HIDDEN_PER_CARD])?, stream.alloc_zeros::<f32>(TOKENS * WIDTH)?);
    swiglu(&device, &x, &gate, &up, &mut h)?;
    project(&device, &h, &down, &mut device.view_mut(&mut y, [TOKENS, WIDTH])?)?;
    comm.all_reduce_in_place(&mut y, &ReduceOp::Sum).map_err(|error| format!("NCCL's all-reduce: {error:?}"))?;
    Ok(stream.clone_dtoh(&y)?)
}

fn main() -> Result<()> {
    // cudarc panics on a missing library, so look first.
    Device::cuda(0)?;
    // SAFETY: this only tries to open NVIDIA's library.
    if !unsafe { cudarc::nccl::sys::is_culib_present() } {
        return Err("cannot load `libnccl.so`; install NCCL, and add it to LD_LIBRARY_PATH".into());
    }
    let cards = CudaContext::device_count()? as usize;
    let id = cudarc::nccl::Id::new().map_err(|error| format!("NCCL: {error:?}"))?;
    let rank = |rank| {
        let comm = Comm::from_rank(CudaContext::new(rank)?.new_stream()?, rank, cards, id);
        run_rank(&comm.map_err(|error| format!("NCCL: {error:?}"))?)
    };
    let results = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cards).map(|card| scope.spawn(move || rank(card))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a rank panicked")).collect::<Result<Vec<_>>>()
    })?;

    // Every hidden unit is silu(32) = 32, and rank `r` weighs its own by `r + 1`.
    let expected = 32.0 * (cards * (cards + 1) / 2) as f32;
    assert!(results.iter().flatten().all(|&value| value == expected));
    println!("The MLP gave the right result on each of {cards} cards.");
    Ok(())
}
