//! Views of memory that someone else allocated.

use std::mem;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use tile_core::element::{Element, ElementType};
use tile_core::plan::TensorLayout;

use super::{View, ViewMut, copy};
use crate::driver::cuda::Cuda;
use crate::queue::{Origin, Queue, Storage};
use crate::region::Region;
use crate::{Device, Error, Result};

/// What a view of a `CudaSlice` holds. When the last one goes, cudarc learns of the work that was queued through it.
#[derive(Clone)]
pub struct Lease<'a> {
    _guard: Arc<Guard<'a>>,
}

struct Guard<'a> {
    /// Records an event on the slice's stream when it is dropped.
    record: Option<SyncOnDrop<'a>>,
    home: Arc<Queue>,
}

impl<'a> Lease<'a> {
    fn new(record: Option<SyncOnDrop<'a>>, home: Arc<Queue>) -> Self {
        Self { _guard: Arc::new(Guard { record, home }) }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // Nothing outside a capture can wait for an event that was recorded in it, so the slice would be unusable.
        if self.home.stream().is_capturing() == Ok(true) {
            mem::forget(self.record.take());
        }
    }
}

/// While `home` is being captured, the address that `device_ptr` finds, given a stream on which it may wait.
fn address_in_capture(home: &Queue, device_ptr: impl FnOnce(&CudaStream) -> u64) -> Result<Option<u64>> {
    match Cuda::of(home.stream()) {
        Some(cuda) if home.stream().is_capturing()? => cuda.outside_the_graph(device_ptr).map(Some),
        _ => Ok(None),
    }
}

fn unguarded((address, guard): (u64, SyncOnDrop<'_>)) -> u64 {
    mem::forget(guard);
    address
}

fn guarded((address, guard): (u64, SyncOnDrop<'_>)) -> (u64, Option<SyncOnDrop<'_>>) {
    (address, Some(guard))
}

impl Device {
    /// A row-major view of the whole of one of cudarc's slices or views, which is on this device's card.
    pub fn view<'a, T: Element>(
        &self,
        slice: &'a impl DevicePtr<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<View<'a, T, Lease<'a>>> {
        let home = self.home_of(slice.stream(), shape.as_ref(), slice.len())?;
        let (address, guard) = match address_in_capture(&home, |side| unguarded(slice.device_ptr(side)))? {
            Some(address) => (address, None),
            None => guarded(slice.device_ptr(slice.stream())),
        };
        let region = self.foreign(T::TYPE, &home, address, Origin::Borrowed, shape.as_ref())?;
        Ok(View::new(region, Lease::new(guard, home)))
    }

    /// Like [`view`](Self::view), for kernels to write.
    pub fn view_mut<'a, T: Element>(
        &self,
        slice: &'a mut impl DevicePtrMut<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<ViewMut<'a, T, Lease<'a>>> {
        let home = self.home_of(slice.stream(), shape.as_ref(), slice.len())?;
        // SAFETY: the slice keeps its stream alive, and it is borrowed for `'a`.
        let stream: &'a CudaStream = unsafe { &*Arc::as_ptr(slice.stream()) };
        let (address, guard) = match address_in_capture(&home, |side| unguarded(slice.device_ptr_mut(side)))? {
            Some(address) => (address, None),
            None => guarded(slice.device_ptr_mut(stream)),
        };
        let region = self.foreign(T::TYPE, &home, address, Origin::Borrowed, shape.as_ref())?;
        Ok(ViewMut::new(region, Lease::new(guard, home)))
    }

    /// A view of the elements at `address` on this device, with strides in elements.
    ///
    /// # Safety
    /// Those elements are valid values of `T` in one allocation of this device's card. In the order of this device's
    /// stream, they stay allocated and nothing else writes them until all work that is queued through the view has
    /// ended, replays of a [`Recording`](crate::Recording) included. On the CPU, the address's provenance is exposed.
    pub unsafe fn view_raw<'a, T: Element>(
        &self,
        address: u64,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<View<'a, T>> {
        Ok(View::new(self.raw(T::TYPE, address, shape.as_ref(), strides.as_ref())?, ()))
    }

    /// Like [`view_raw`](Self::view_raw), for kernels to write. Axes that overlap are refused.
    ///
    /// # Safety
    /// As for `view_raw`, and nothing else reads the elements meanwhile either.
    pub unsafe fn view_raw_mut<'a, T: Element>(
        &self,
        address: u64,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<ViewMut<'a, T>> {
        Ok(ViewMut::new(self.raw(T::TYPE, address, shape.as_ref(), strides.as_ref())?.without_overlap()?, ()))
    }

    pub(crate) fn raw(&self, element: ElementType, address: u64, shape: &[usize], strides: &[usize]) -> Result<Region> {
        let elements = TensorLayout::span(shape, strides).ok_or_else(|| Error::TooLarge { shape: shape.to_vec() })?;
        self.foreign(element, &self.queue, address, Origin::Raw, &[elements])?.with_strides(shape, strides)
    }

    fn foreign(
        &self,
        element: ElementType,
        home: &Arc<Queue>,
        address: u64,
        origin: Origin,
        shape: &[usize],
    ) -> Result<Region> {
        if !address.is_multiple_of(element.bytes() as u64) {
            return Err(Error::unsupported(format!("address {address:#x}"), format!("it is no place for {element}")));
        }
        Region::dense(self, element, shape, |_| Ok(Storage::foreign(home, address, origin)))
    }

    /// The queue in whose order cudarc frees a slice of `stream`, once the slice is seen to suit `shape`.
    fn home_of(&self, stream: &Arc<CudaStream>, shape: &[usize], length: usize) -> Result<Arc<Queue>> {
        copy::check_length(shape, length)?;
        match self.cuda_stream() {
            Some(own) if own == stream => Ok(self.queue.clone()),
            Some(own) if own.context() == stream.context() => Ok(Self::from_cudarc(stream.clone())?.queue),
            _ => {
                let slice = format!("a view on {self} of a slice on CUDA device {}", stream.context().ordinal());
                Err(Error::unsupported(slice, "they are not in the same context"))
            }
        }
    }
}
