//! The addresses of candle's tensors, under its locks.

use std::cell::RefCell;
use std::ptr;
use std::sync::Arc;

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaDevice, CudaStorage, DType, InplaceOp1, Layout, Storage, Tensor};
use cudarc::driver::{CudaSlice, CudaStream};
use float8::F8E4M3;
use half::{bf16, f16};
use tile_core::plan::TensorLayout;

use crate::{Device, Error, Result};

/// Without its feature `cuda`, candle's CUDA types lack these methods. With it, its own come before the trait's, so
/// the same code builds either way.
#[allow(dead_code, reason = "it is unused where candle has CUDA")]
trait WithoutCuda {
    fn cuda_stream(&self) -> Arc<CudaStream> {
        unreachable!("candle cannot open a CUDA device")
    }

    fn as_cuda_slice<T>(&self) -> candle_core::Result<&CudaSlice<T>> {
        Err(candle_core::Error::NotCompiledWithCudaSupport)
    }

    fn as_cuda_slice_mut<T>(&mut self) -> candle_core::Result<&mut CudaSlice<T>> {
        Err(candle_core::Error::NotCompiledWithCudaSupport)
    }
}

impl WithoutCuda for CudaDevice {}
impl WithoutCuda for CudaStorage {}

/// None for the CPU.
pub fn stream(device: &candle_core::Device) -> Result<Option<Arc<CudaStream>>> {
    match device {
        candle_core::Device::Cpu => Ok(None),
        candle_core::Device::Cuda(cuda) => Ok(Some(cuda.cuda_stream())),
        other => Err(Error::unsupported(format!("candle's {other:?}"), "kernels run on its CPU and CUDA devices")),
    }
}

/// What to do with the address of a storage and its number of elements, while it is locked.
type Next<'a> = &'a mut dyn FnMut(u64, usize) -> Result<()>;

/// Lends `launch` the address of each tensor, with its storage locked for writing if `uses` say that it is written.
pub fn with_addresses(
    device: &Device,
    uses: &[(&Tensor, bool)],
    launch: &mut dyn FnMut(&[u64]) -> Result<()>,
) -> Result<()> {
    // As in candle itself, storages are locked once each and by address, so that no two threads wait for each other.
    let key = |tensor: &Tensor| ptr::from_ref::<Storage>(&tensor.storage_and_layout().0).addr();
    let mut order: Vec<_> = uses.iter().enumerate().map(|(at, &(tensor, writes))| (key(tensor), !writes, at)).collect();
    order.sort_unstable();
    lock(device, uses, &order, &mut vec![0; uses.len()], launch)
}

fn lock(
    device: &Device,
    uses: &[(&Tensor, bool)],
    order: &[(usize, bool, usize)],
    addresses: &mut [u64],
    launch: &mut dyn FnMut(&[u64]) -> Result<()>,
) -> Result<()> {
    let Some(sharers) = order.chunk_by(|a, b| a.0 == b.0).next() else { return launch(addresses) };
    let next = &mut |start: u64, length: usize| {
        for &(.., at) in sharers {
            let (tensor, offset) = (uses[at].0, uses[at].0.layout().start_offset());
            // `Tensor::from_storage` is safe, and takes any shape.
            let (shape, span) = (tensor.dims(), TensorLayout::span(tensor.dims(), tensor.stride()));
            if !shape.contains(&0) && span.is_none_or(|span| span > length.saturating_sub(offset)) {
                return Err(Error::WrongLength { shape: shape.into(), expected: tensor.elem_count(), found: length });
            }
            addresses[at] = start + (offset * tensor.dtype().size_in_bytes()) as u64;
        }
        lock(device, uses, &order[sharers.len()..], addresses, launch)
    };
    match uses[sharers[0].2] {
        (tensor, true) => {
            let writer = Writer { device, next: RefCell::new(next), outcome: RefCell::new(Ok(())) };
            tensor.inplace_op1(&writer)?;
            writer.outcome.into_inner()
        }
        (tensor, false) => read(device, &tensor.storage_and_layout().0, next),
    }
}

/// Evaluates `$body` with the vector of a CPU's storage as `$elements`, or the element type of a card's as `$T`.
macro_rules! typed {
    ([$($variant:ident $type:ty),*] cpu $storage:expr, $elements:ident => $body:expr) => {
        match $storage {
            $(CpuStorage::$variant($elements) => $body,)*
            _ => unreachable!("the type is that of a parameter"),
        }
    };
    ([$($variant:ident $type:ty),*] cuda $storage:expr, $T:ident => $body:expr) => {
        match $storage.dtype() {
            $(DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => unreachable!("the type is that of a parameter"),
        }
    };
    ($place:ident $($rest:tt)*) => {
        typed!([F64 f64, F32 f32, F16 f16, BF16 bf16, F8E4M3 F8E4M3, U8 u8, I32 i32, U32 u32, I64 i64] $place $($rest)*)
    };
}

fn read(device: &Device, storage: &Storage, next: Next<'_>) -> Result<()> {
    match storage {
        Storage::Cpu(storage) => typed!(cpu storage, all => next(all.as_ptr().expose_provenance() as u64, all.len())),
        Storage::Cuda(storage) => typed!(cuda storage, T => {
            let all = storage.as_cuda_slice::<T>()?;
            // SAFETY: no bytes are read through it. Its view tells cudarc of the work that is queued meanwhile.
            let start = unsafe { all.transmute::<u8>(0) }.expect("no bytes always fit");
            next(device.view(&start, [0])?.address(), all.len())
        }),
        _ => unreachable!("the device has a stream"),
    }
}

/// An operation in place is the only way to candle's lock for writing.
struct Writer<'a> {
    device: &'a Device,
    next: RefCell<Next<'a>>,
    outcome: RefCell<Result<()>>,
}

impl InplaceOp1 for Writer<'_> {
    fn name(&self) -> &'static str {
        "a tile kernel"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        let (start, length) = typed!(cpu storage, all => (all.as_mut_ptr().expose_provenance(), all.len()));
        *self.outcome.borrow_mut() = self.next.borrow_mut()(start as u64, length);
        Ok(())
    }

    fn cuda_fwd(&self, storage: &mut CudaStorage, _: &Layout) -> candle_core::Result<()> {
        typed!(cuda storage, T => {
            let (length, all) = (storage.as_cuda_slice::<T>()?.len(), storage.as_cuda_slice_mut::<T>()?);
            // SAFETY: as in `read`.
            let mut start = unsafe { all.transmute_mut::<u8>(0) }.expect("no bytes always fit");
            let view = self.device.view_mut(&mut start, [0])?;
            *self.outcome.borrow_mut() = self.next.borrow_mut()(view.address(), length);
        });
        Ok(())
    }
}
