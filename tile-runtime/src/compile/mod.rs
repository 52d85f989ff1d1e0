//! Compiles generated source. It needs the vendor's compiler library, but no GPU.
//!
//! When `TILE_DUMP_DIR` names a folder, each source is written there before it is compiled.

pub(crate) mod cache;
pub(crate) mod clang;
mod nvrtc;
mod rtc;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fmt, fs};

use rtc::Rtc;
use tile_core::emit::DeviceKernel;

use crate::{Error, Result};

/// A run-time compiler, set up for one architecture.
#[derive(Clone)]
pub struct Compiler {
    rtc: &'static Rtc,
    options: Vec<String>,
}

/// A compiled kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binary {
    code: Vec<u8>,
    log: String,
}

impl Compiler {
    /// NVRTC, for an architecture such as `sm_90a` or `sm_86`.
    pub fn nvrtc(architecture: &str) -> Result<Self> {
        let rtc = nvrtc::load()?;
        Ok(Self { rtc, options: nvrtc::options(rtc, architecture) })
    }

    /// Compiles one launch of a plan.
    pub fn compile(&self, kernel: &DeviceKernel) -> Result<Binary> {
        self.compile_source(&kernel.entry, &kernel.source)
    }

    /// Compiles self-contained source. `name` labels it in errors and dumps.
    pub fn compile_source(&self, name: &str, source: &str) -> Result<Binary> {
        let file = dump(name, source, self.rtc.extension)?;
        self.rtc.compile(&file, source, &self.options).map_err(|log| Error::Compile {
            kernel: name.into(),
            log,
            device_source: source.into(),
        })
    }
}

/// Names a file for `source`, and writes it if `TILE_DUMP_DIR` asks for that.
pub(crate) fn dump(name: &str, source: &str, extension: &str) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let stem: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(100).collect();
    let file = format!("{stem}-{:016x}.{extension}", hasher.finish());
    if let Some(folder) = env::var_os("TILE_DUMP_DIR").filter(|folder| !folder.is_empty()) {
        let path = Path::new(&folder).join(&file);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, source))
            .map_err(|error| Error::Write { path: path.display().to_string(), cause: error.to_string() })?;
    }
    Ok(file)
}

impl fmt::Display for Compiler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.rtc.version;
        write!(formatter, "{} {major}.{minor}", self.rtc.name)
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} {}", self.options.join(" "))
    }
}

impl Binary {
    /// The cubin or code object.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The cubin or code object.
    pub fn into_code(self) -> Vec<u8> {
        self.code
    }

    /// What the compiler said: warnings, and its account of resources.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The registers of each thread, if the compiler reports them, as NVRTC does.
    pub fn registers(&self) -> Option<u32> {
        self.figure(" registers")
    }

    /// The bytes that each thread spills from its registers, if the compiler reports them, as NVRTC does.
    pub fn spill_bytes(&self) -> Option<u32> {
        self.figure(" bytes spill stores")
    }

    /// The local memory of each thread, spills included, if the compiler reports it, as NVRTC does.
    pub fn stack_bytes(&self) -> Option<u32> {
        self.figure(" bytes stack frame")
    }

    /// The largest number in the log that `unit` follows.
    fn figure(&self, unit: &str) -> Option<u32> {
        let before = |(at, _)| self.log[..at].rsplit(' ').next()?.parse().ok();
        self.log.match_indices(unit).filter_map(before).max()
    }
}
