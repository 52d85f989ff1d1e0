//! Describes an access to TMA, where TMA can make it.

use crate::emit::{KernelBuilder, TensorMap};
use crate::program::{Access, Source};

/// TMA addresses five dimensions.
pub const MAX_BATCH_RANK: usize = 3;
/// Coordinates are signed 32-bit numbers, and those of padding run past the extent.
pub const MAX_EXTENT: usize = 1 << 30;
/// The alignment in bytes of an address and of each stride.
pub const ALIGNMENT: usize = 16;
const MAX_STRIDE: usize = 1 << 40;

/// A batch of matrices that TMA can address.
#[derive(Clone, Debug)]
pub struct MappedTensor {
    map: TensorMap,
    /// The batch dimensions that it is not broadcast over.
    batch_mask: u32,
}

impl MappedTensor {
    /// `access` as matrices whose `inner` dimension is contiguous; each dimension comes with its extent.
    pub fn new(access: &Access, inner: (Source, usize), outer: (Source, usize), batch: &[usize]) -> Option<Self> {
        let element_bytes = access.element.bytes();
        if !access.is_strided() || access.alignment < ALIGNMENT || inner.1 > 1 && access.stride(inner.0) != 1 {
            return None;
        }
        let batched = |dimension: &usize| access.stride(Source::Batch(*dimension)) != 0;
        let batch_dimensions = (0..batch.len()).rev().filter(batched);
        let (mut extents, mut strides) = (vec![inner.1 as u64], Vec::new());
        for (source, extent) in
            [outer].into_iter().chain(batch_dimensions.clone().map(|d| (Source::Batch(d), batch[d])))
        {
            // Nothing steps along an extent of 1, so its stride may be anything valid.
            let stride = if extent == 1 { ALIGNMENT } else { access.stride(source).checked_mul(element_bytes)? };
            if stride == 0 || stride >= MAX_STRIDE || !stride.is_multiple_of(ALIGNMENT) {
                return None;
            }
            extents.push(extent as u64);
            strides.push(stride as u64);
        }
        let box_extents = vec![1; extents.len()];
        let map = TensorMap { buffer: access.buffer, element_bytes, extents, strides, box_extents, swizzle_bytes: 0 };
        Some(Self { map, batch_mask: batch_dimensions.map(|dimension| 1 << dimension).sum() })
    }

    /// The bytes from one line to the next, or 0 if there is only one.
    pub fn pitch(&self) -> u64 {
        if self.map.extents[1] == 1 { 0 } else { self.map.strides[0] }
    }

    /// The device type that names it.
    pub fn type_name(&self) -> String {
        format!("MappedTensor<{}>", self.batch_mask)
    }

    /// Passes the descriptor for boxes of `inner` by `outer` elements, swizzled over their rows. Returns the
    /// expression for the device's `MappedTensor`.
    pub fn pass(&self, shape: [u32; 2], builder: &mut KernelBuilder) -> String {
        self.pass_as("map", shape, builder)
    }

    /// Does the same under a name of its own, so that the source is the same whether or not two descriptors are.
    pub fn pass_as(&self, name: &str, [inner, outer]: [u32; 2], builder: &mut KernelBuilder) -> String {
        let mut map = self.map.clone();
        map.box_extents[..2].copy_from_slice(&[inner, outer]);
        let row_bytes = inner * map.element_bytes as u32;
        map.swizzle_bytes = if row_bytes > 16 { row_bytes } else { 0 };
        format!("{}{{&{}}}", self.type_name(), builder.pass_tensor_map(name, map))
    }
}
