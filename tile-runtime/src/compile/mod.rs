//! Compiles generated source. It needs the vendor's compiler library, but no GPU.
//!
//! A device takes each binary from an installed [`Bundle`], else from the disk cache, else from the compiler. When
//! `TILE_DUMP_DIR` names a folder, each source is also written there.

mod bundle;
pub(crate) mod cache;
pub(crate) mod clang;
mod hiprtc;
pub(crate) mod nvrtc;
pub(crate) mod parallel;
mod rtc;
mod sources;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Instant;
use std::{env, fmt, fs};

pub use bundle::Bundle;
use nvrtc::Destination;
use parking_lot::Mutex;
use rtc::Rtc;
pub(crate) use sources::SourceMap;
use tile_core::emit::DeviceKernel;
use tile_core::plan::Plan;

use crate::stored::{self, Reader};
use crate::{Error, Result};

/// The entry and source of an empty kernel, which shows that a card can load what the compiler makes.
pub(crate) const PROBE: (&str, &str) = ("probe", "extern \"C\" __global__ void probe() {}");

/// What this process has done to get binaries and schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Runs of NVRTC or hiprtc.
    pub compiles: usize,
    /// Binaries that came from the disk cache.
    pub cache_hits: usize,
    /// Binaries that came from a bundle.
    pub bundle_hits: usize,
    /// Problems whose schedules were timed.
    pub tunings: usize,
}

pub(crate) static STATISTICS: Mutex<Statistics> =
    Mutex::new(Statistics { compiles: 0, cache_hits: 0, bundle_hits: 0, tunings: 0 });

/// The counts so far.
pub fn statistics() -> Statistics {
    *STATISTICS.lock()
}

/// A run-time compiler, set up for one architecture.
#[derive(Clone)]
pub struct Compiler {
    rtc: &'static Rtc,
    architecture: String,
    options: Vec<String>,
}

/// A compiled kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binary {
    code: Vec<u8>,
    log: String,
}

impl Compiler {
    /// NVRTC 12.4 or later, for an architecture such as `sm_90a` or `sm_86`.
    pub fn nvrtc(architecture: &str) -> Result<Self> {
        Self::nvrtc_for(architecture, Destination::Anywhere)
    }

    pub(crate) fn nvrtc_for(architecture: &str, destination: Destination) -> Result<Self> {
        let rtc = nvrtc::load(architecture, destination)?;
        Ok(Self { rtc, architecture: architecture.into(), options: nvrtc::options(rtc, architecture) })
    }

    /// hiprtc, for `gfx90a`, `gfx942` or `gfx950`.
    pub fn hiprtc(architecture: &str) -> Result<Self> {
        let rtc = hiprtc::load(architecture)?;
        Ok(Self { rtc, architecture: architecture.into(), options: hiprtc::options(architecture) })
    }

    /// The architecture that it compiles for.
    pub fn architecture(&self) -> &str {
        &self.architecture
    }

    /// Compiles one launch of a plan.
    pub fn compile(&self, kernel: &DeviceKernel) -> Result<Binary> {
        self.compile_source(&kernel.entry, &kernel.source)
    }

    /// Compiles self-contained source, unless the disk cache has its binary. `name` labels it in errors and dumps.
    pub fn compile_source(&self, name: &str, source: &str) -> Result<Binary> {
        let file = dump(name, source, self.rtc.extension)?;
        let (began, architecture) = (Instant::now(), self.architecture());
        let key = [&format!("{self:?}"), &self.rtc.build.file_name, &self.rtc.build.checksum, source];
        if let Some(binary) = cache::load(&key).and_then(|bytes| Binary::from_bytes(&bytes)) {
            STATISTICS.lock().cache_hits += 1;
            tracing::debug!(kernel = name, architecture, elapsed = ?began.elapsed(), "found in the cache");
            return Ok(binary);
        }
        let failed = |log| Error::Compile { kernel: name.into(), log, device_source: source.into() };
        let binary = self.rtc.compile(&file, source, &self.options).map_err(failed)?;
        cache::store(&key, &binary.to_bytes());
        STATISTICS.lock().compiles += 1;
        let (registers, spill_bytes) = (binary.registers(), binary.spill_bytes());
        tracing::info!(kernel = name, architecture, registers, spill_bytes, elapsed = ?began.elapsed(), "compiled");
        if binary.serialises_wgmma() {
            tracing::warn!(kernel = name, compiler = %self, "the compiler serialised wgmma, which slows the kernel");
        }
        Ok(binary)
    }
}

/// Where a card's binaries come from.
pub(crate) struct Supplier {
    pub architecture: String,
    /// Its absence matters only for a kernel that no bundle has.
    pub compiler: fn(&str) -> Result<Compiler>,
}

impl Supplier {
    pub fn code(&self, entry: &str, source: &str) -> Result<Vec<u8>> {
        let Some(code) = bundle::installed(&self.architecture, source) else {
            return Ok((self.compiler)(&self.architecture)?.compile_source(entry, source)?.code);
        };
        STATISTICS.lock().bundle_hits += 1;
        tracing::debug!(kernel = entry, architecture = self.architecture, "found in a bundle");
        Ok(code)
    }

    /// Where [`code`](Self::code) takes the binary for `source` from, for errors.
    pub fn origin(&self, source: &str) -> String {
        let compiler = (self.compiler)(&self.architecture).ok();
        let compiler = compiler.filter(|_| bundle::installed(&self.architecture, source).is_none());
        compiler.map_or("a bundle".into(), |compiler| compiler.to_string())
    }
}

/// The launches of a GPU's plan.
pub(crate) fn device_kernels(plan: &Plan) -> impl Iterator<Item = &DeviceKernel> {
    plan.launches().iter().filter_map(|launch| launch.kernel.as_ref())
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

    /// Whether the compiler gave up overlapping Hopper's matrix instructions, and waits for each before the next.
    pub fn serialises_wgmma(&self) -> bool {
        // ptxas has a code for each cause, from C7510 on, and they all use these words.
        self.log.lines().any(|line| line.contains("wgmma") && line.contains("serialized"))
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        stored::push_field(&mut bytes, &self.code);
        [bytes, self.log.clone().into()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        Some(Self { code: reader.field().ok()?.into(), log: String::from_utf8(reader.0.into()).ok()? })
    }

    /// The largest number in the log that `unit` follows.
    fn figure(&self, unit: &str) -> Option<u32> {
        let before = |(at, _)| self.log[..at].rsplit(' ').next()?.parse().ok();
        self.log.match_indices(unit).filter_map(before).max()
    }
}
