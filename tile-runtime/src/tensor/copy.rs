//! Copies between the host and tensors, and between tensors.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tile_core::element::{Element, ElementType};
use tile_core::graph::{Axis, Graph, Node, NodeId, Op, Parameter, Role, Store};

use super::{Tensor, TensorSlice};
use crate::driver::Stream;
use crate::queue::{Use, with_access};
use crate::region::{Region, dense_strides};
use crate::{Argument, Error, Kernel, Result};

/// Checks that `shape` has `found` elements.
pub fn check_length(shape: &[usize], found: usize) -> Result<()> {
    dense_strides(shape)?;
    let expected = shape.iter().product();
    if expected == found { Ok(()) } else { Err(Error::WrongLength { shape: shape.to_vec(), expected, found }) }
}

impl<T: Element> TensorSlice<T> {
    /// The elements in row-major order, once queued work has ended.
    ///
    /// If they come from a launch that met an index past the end, directly or through later launches, the first read
    /// reports that, unless [`Device::synchronize`](crate::Device::synchronize) has.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let values = if self.is_contiguous() { self.download()? } else { self.to_tensor()?.download()? };
        let (Region { storage, footprint, .. }, stream) = (&self.region, self.device().queue.stream());
        storage.marks().report(footprint, stream).and(storage.foreign_marks().report(footprint, stream))?;
        Ok(values)
    }

    /// The elements of a contiguous tensor.
    fn download(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::allocation::try_zeroed_vec::<T>(self.len())
            .map_err(|()| Error::OutOfMemory { bytes: self.len() * size_of::<T>() })?;
        // SAFETY: an element has no padding, and each bit pattern is valid but for `bool`, which is mended below
        // before any element is read.
        let bytes = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(&*values)) };
        // SAFETY: the region is contiguous and has this many bytes.
        self.transfer(Use::Read, |stream| unsafe { stream.download(self.address(), bytes) })?;
        if T::TYPE == ElementType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(values)
    }

    /// Overwrites the elements with `data`, in row-major order, once queued work has ended.
    pub fn copy_from(&mut self, data: &[T]) -> Result<()> {
        check_length(self.shape(), data.len())?;
        if !self.is_contiguous() {
            return self.assign(&*self.device().tensor(data, self.shape())?);
        }
        // SAFETY: the region is contiguous, has this many bytes, and is borrowed mutably.
        self.transfer(Use::Write, |stream| unsafe { stream.upload(self.address(), bytemuck::cast_slice(data)) })?;
        self.region.storage.marks().erase(&self.region.footprint);
        Ok(())
    }

    /// Queues a copy of `source`, which has the same shape and is on the same card, into these elements. It goes to
    /// this tensor's stream, or into the [recording](crate::Device::capture) that this thread is making.
    pub fn assign(&mut self, source: &Self) -> Result<()> {
        let device = self.device().clone();
        if self.shape().is_empty() && source.shape().is_empty() {
            return self.view_mut().reshape([1])?.assign(&*source.view().reshape([1])?);
        }
        let kernel = copy_kernel(T::TYPE, self.shape().len().max(1));
        kernel.launch(&device, &mut [Argument::input(source), Argument::output(self)])
    }

    /// Queues a copy into a new, row-major tensor.
    pub fn to_tensor(&self) -> Result<Tensor<T>> {
        let mut tensor = self.device().unwritten(self.shape())?;
        tensor.assign(self)?;
        Ok(tensor)
    }

    /// Runs a copy to or from the host, which has ended when `copy` returns.
    fn transfer(&self, kind: Use, copy: impl FnOnce(&dyn Stream) -> Result<()>) -> Result<()> {
        let stream = self.device().stream_outside_capture("copy between the host and the device")?;
        let uses = [(&*self.region.storage, kind)].into_iter();
        let copy = || if self.is_empty() { stream.synchronize() } else { copy(stream) };
        with_access(&self.device().queue, uses, false, || self.device().session.ledger.after_waiting(stream, copy))
    }
}

/// The kernel that copies between any two layouts of `rank` axes.
fn copy_kernel(element: ElementType, rank: usize) -> Kernel {
    static KERNELS: Mutex<BTreeMap<(ElementType, usize), Kernel>> = Mutex::new(BTreeMap::new());
    let build = || {
        let shape: Vec<Axis> = (0..rank).map(Axis::Named).collect();
        let parameter = |name: &str, role| Parameter { name: name.into(), role, element, shape: shape.clone() };
        let tile = (rank..2).map(|_| Axis::One).chain(shape.clone()).collect();
        Kernel::new(Graph {
            name: "copy".into(),
            axis_names: (0..rank).map(|axis| axis.to_string()).collect(),
            parameters: vec![parameter("source", Role::In), parameter("destination", Role::Out)],
            nodes: vec![Node { op: Op::Load(0), element, shape: tile }],
            stores: vec![Store::whole(1, NodeId(0))],
            ..Graph::default()
        })
    };
    KERNELS.lock().entry((element, rank)).or_insert_with(build).clone()
}
