//! Tensors from one safetensors file, or from several shards.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use tile_runtime::prelude::*;

use crate::files::Files;
use crate::kernels::convert;

pub struct Checkpoint {
    pub device: Device,
    shards: Vec<Shard>,
}

struct Shard {
    bytes: Mmap,
    /// Where the header ends.
    start: usize,
    tensors: Metadata,
}

impl Checkpoint {
    pub fn open(device: &Device, files: &Files) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Index {
            weight_map: HashMap<String, String>,
        }
        let names: BTreeSet<String> = match files.json::<Index>("model.safetensors.index.json")? {
            Some(index) => index.weight_map.into_values().collect(),
            None => ["model.safetensors".into()].into(),
        };
        let open = |name: &String| {
            // SAFETY: nothing else may change a checkpoint while it loads.
            let bytes =
                unsafe { Mmap::map(&File::open(files.path(name)?)?) }.with_context(|| format!("cannot read {name}"))?;
            let (header, tensors) = SafeTensors::read_metadata(&bytes).with_context(|| format!("{name} is damaged"))?;
            Ok(Shard { bytes, start: size_of::<u64>() + header, tensors })
        };
        Ok(Self { device: device.clone(), shards: names.iter().map(open).collect::<Result<_>>()? })
    }

    pub fn find(&self, name: &str) -> Result<(&TensorInfo, &[u8])> {
        let found = self.shards.iter().find_map(|shard| Some((shard, shard.tensors.info(name)?)));
        let (shard, info) = found.with_context(|| format!("the checkpoint has no `{name}`"))?;
        Ok((info, &shard.bytes[shard.start..][info.data_offsets.0..info.data_offsets.1]))
    }

    pub fn load<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Tensor<T>> {
        let (TensorInfo { dtype, shape: found, .. }, bytes) = self.find(name)?;
        ensure!(found == shape, "`{name}` has the shape {found:?}, but config.json implies {shape:?}");
        match dtype {
            Dtype::F32 if T::TYPE.is_float() => self.upload::<f32, T>(bytes, shape),
            Dtype::F16 if T::TYPE.is_float() => self.upload::<f16, T>(bytes, shape),
            Dtype::BF16 if T::TYPE.is_float() => self.upload::<bf16, T>(bytes, shape),
            Dtype::I32 if T::TYPE == i32::TYPE => self.upload::<i32, T>(bytes, shape),
            Dtype::U8 if T::TYPE == u8::TYPE => self.upload::<u8, T>(bytes, shape),
            other => bail!("`{name}` is {other:?}, which cannot serve as {}", T::TYPE),
        }
    }

    fn upload<Stored: Element + bytemuck::Pod, T: Element>(&self, bytes: &[u8], shape: &[usize]) -> Result<Tensor<T>> {
        let count = bytes.len() / size_of::<Stored>();
        let stored = self.device.tensor::<Stored>(&bytemuck::pod_collect_to_vec(bytes), [count])?;
        let mut tensor = self.device.zeros(shape)?;
        convert(&self.device, &stored, &mut *tensor.view_mut().reshape([count])?)?;
        Ok(tensor)
    }

    /// `parts`, side by side along `axis`.
    pub fn join<T: Element>(&self, axis: usize, parts: impl Iterator<Item = Result<Tensor<T>>>) -> Result<Tensor<T>> {
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut shape = parts[0].shape().to_vec();
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let (mut joined, mut start) = (self.device.zeros(shape)?, 0);
        for part in &parts {
            joined.view_mut().narrow(axis, start, part.shape()[axis])?.assign(part)?;
            start += part.shape()[axis];
        }
        Ok(joined)
    }
}
