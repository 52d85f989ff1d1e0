//! The stored form of a sparse tensor, which `docs/sparse.md` describes. It has no padding and names no target.

use std::path::Path;
use std::{fs, io};

use tile_core::element::Element;
use tile_core::plan::TensorLayout;
use tile_core::program::SparseRow;

use super::{SparseTensor, decompress};
use crate::{Device, Error, Result};

const MAGIC: &[u8; 8] = b"TILE2OF4";
const VERSION: u64 = 1;
const TYPE_NAME_BYTES: usize = 16;

/// The bytes of a row's values, and of its positions.
fn row_bytes<T>(form: SparseRow) -> [usize; 2] {
    [2 * form.groups * size_of::<T>(), form.groups.div_ceil(2)]
}

impl<T: Element> SparseTensor<T> {
    /// The stored form, which any device can load.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes =
            [&MAGIC[..], &VERSION.to_le_bytes(), format!("{:TYPE_NAME_BYTES$}", T::TYPE).as_bytes()].concat();
        bytes.extend([self.shape().len()].iter().chain(self.shape()).flat_map(|&number| (number as u64).to_le_bytes()));
        let (_, form) = self.form();
        let [values, positions] = row_bytes::<T>(form);
        for row in self.rows.to_vec()?.chunks(form.bytes.max(1)) {
            bytes.extend_from_slice(&row[..values]);
            bytes.extend_from_slice(&row[form.positions..][..positions]);
        }
        bytes.extend(blake3::hash(&bytes).as_bytes());
        Ok(bytes)
    }

    /// Writes the stored form to a file. A file that is already there is replaced only once the new one is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        let replace = || -> io::Result<()> {
            let scratch = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
            let written = scratch.path().join("written");
            fs::write(&written, bytes)?;
            fs::rename(written, path)
        };
        replace().map_err(|error| Error::Write { path: path.display().to_string(), cause: error.to_string() })
    }
}

impl Device {
    /// Reads a file that [`SparseTensor::save`] wrote.
    pub fn load_sparse<T: Element>(&self, path: impl AsRef<Path>) -> Result<SparseTensor<T>> {
        let parsed = fs::read(&path).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
        let (dense, shape) = parsed
            .map_err(|reason| Error::UnreadableSparse { origin: format!("`{}`", path.as_ref().display()), reason })?;
        self.sparse(&dense, shape)
    }

    /// Reads what [`SparseTensor::to_bytes`] gave.
    pub fn sparse_from_bytes<T: Element>(&self, bytes: &[u8]) -> Result<SparseTensor<T>> {
        let (dense, shape) =
            parse(bytes).map_err(|reason| Error::UnreadableSparse { origin: "these bytes".into(), reason })?;
        self.sparse(&dense, shape)
    }
}

/// The elements, zeros included, and the shape; or what is wrong.
fn parse<T: Element>(bytes: &[u8]) -> Result<(Vec<T>, Vec<usize>), String> {
    let damaged = |how: &str| format!("it is damaged: {how}");
    let short = || damaged("it is cut short");
    let number =
        |rest: &mut &[u8]| rest.split_off(..8).map(bytemuck::pod_read_unaligned).map(u64::from_le).ok_or_else(short);

    let mut rest = bytes.strip_prefix(MAGIC).ok_or("it is no stored sparse tensor")?;
    match number(&mut rest)? {
        VERSION => {}
        version => return Err(format!("it has version {version}, and this library reads version {VERSION}")),
    }
    let checksum = rest.len().checked_sub(blake3::OUT_LEN).and_then(|end| rest.split_off(end..)).ok_or_else(short)?;
    if blake3::hash(&bytes[..bytes.len() - blake3::OUT_LEN]) != *checksum {
        return Err(damaged("its checksum does not match"));
    }
    let element = String::from_utf8_lossy(rest.split_off(..TYPE_NAME_BYTES).ok_or_else(short)?);
    if element.trim_end() != T::TYPE.name() {
        return Err(format!("it holds {}, not {}", element.trim_end(), T::TYPE));
    }
    let rank = number(&mut rest)?;
    let shape = (0..rank).map(|_| Ok(number(&mut rest)? as usize)).collect::<Result<Vec<_>, String>>()?;
    let (&[ref outer @ .., columns], Some(_)) = (&shape[..], TensorLayout::sparse(&shape, T::TYPE)) else {
        return Err(damaged("its shape is impossible"));
    };

    let ([values, positions], rows) =
        (row_bytes::<T>(SparseRow::new(T::TYPE, columns)), outer.iter().product::<usize>());
    if rest.len() != rows * (values + positions) {
        return Err(damaged("its length does not fit its shape"));
    }
    let mut dense = vec![T::zeroed(); rows * columns];
    for (number, (stored, row)) in
        rest.chunks((values + positions).max(1)).zip(dense.chunks_mut(columns.max(1))).enumerate()
    {
        decompress(&stored[..values], &stored[values..], row)
            .ok_or_else(|| damaged(&format!("row {number} has impossible positions")))?;
    }
    Ok((dense, shape))
}
