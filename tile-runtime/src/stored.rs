//! What this library's stored forms share: a magic string, a version, a body, and a checksum of all three.

use std::path::Path;
use std::{fs, io};

use crate::{Error, Result};

/// One kind of stored form.
pub struct Format {
    /// What it holds, for errors.
    pub name: &'static str,
    pub magic: &'static [u8; 8],
    pub version: u64,
}

impl Format {
    /// The stored form of what `write` appends.
    pub fn seal(&self, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut bytes = [*self.magic, self.version.to_le_bytes()].concat();
        write(&mut bytes);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// The body, or what is wrong.
    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<Reader<'a>, String> {
        let mut reader = Reader(bytes.strip_prefix(self.magic).ok_or(format!("it is no stored {}", self.name))?);
        let version = reader.number()?;
        if version != self.version {
            return Err(format!("it has version {version}, and this library reads version {}", self.version));
        }
        let body = reader.take(reader.0.len().saturating_sub(blake3::OUT_LEN))?;
        let checksum = reader.take(blake3::OUT_LEN)?;
        if blake3::hash(&bytes[..bytes.len() - blake3::OUT_LEN]) != *checksum {
            return Err(damaged("its checksum does not match"));
        }
        Ok(Reader(body))
    }
}

pub fn damaged(how: &str) -> String {
    format!("it is damaged: {how}")
}

/// The part of a body that is still to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, bytes: usize) -> Result<&'a [u8], String> {
        self.0.split_off(..bytes).ok_or_else(|| damaged("it is cut short"))
    }

    pub fn number(&mut self) -> Result<u64, String> {
        self.take(8).map(bytemuck::pod_read_unaligned).map(u64::from_le)
    }

    /// What [`push_field`] wrote.
    pub fn field(&mut self) -> Result<&'a [u8], String> {
        self.number().and_then(|length| self.take(length as usize))
    }
}

/// Appends `field` after its length.
pub fn push_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u64).to_le_bytes());
    bytes.extend_from_slice(field);
}

/// Writes a file. One that is already there is replaced only once the new one is whole.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        let scratch = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
        let written = scratch.path().join("written");
        fs::write(&written, bytes)?;
        fs::rename(written, path)
    };
    replace().map_err(|error| Error::Write { path: path.display().to_string(), cause: error.to_string() })
}
