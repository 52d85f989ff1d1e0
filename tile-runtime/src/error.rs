//! Everything that can go wrong at run time.

use tile_core::PlanError;
use tile_core::element::ElementType;
use tile_core::graph::Role;
use tile_core::target::Target;

/// The result of a run-time operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. A fault in its arguments is found before anything is written.
///
/// `Debug` shows the same message as `Display`, so that `?` in `main` and `unwrap` read well.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and its fields")]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] PlanError),

    #[error("cannot load {library} ({cause}); {remedy}")]
    MissingLibrary { library: &'static str, cause: String, remedy: &'static str },
    #[error("there is no {platform} device {ordinal}; the driver sees {count}")]
    NoDevice { platform: &'static str, ordinal: usize, count: usize },
    #[error("a GPU is present but cannot be used: {0}. To run on the CPU instead, use `Device::cpu()`")]
    UnusableGpu(Box<Error>),
    #[error("{what} is not supported: {reason}")]
    Unsupported { what: String, reason: String },
    #[error("{device} cannot run the {target:?} pipeline")]
    WrongTarget { device: String, target: Target },
    #[error("{call} failed: {message} (code {code})")]
    Driver { call: &'static str, code: i32, message: String },
    #[error("the device has no room for {bytes} more bytes")]
    OutOfMemory { bytes: usize },
    #[error("cannot {action} while the stream is being captured")]
    Capturing { action: &'static str },
    #[error("a replay on the CPU and another thread are using the same tensor, and one of them writes it")]
    InUse,
    #[error("kernel `{kernel}` did not compile; set TILE_DUMP_DIR to a folder to see its source\n{log}")]
    Compile { kernel: String, log: String, device_source: String },
    #[error("kernel `{kernel}` failed in the emulator: {report}")]
    Emulation { kernel: String, report: String },
    #[error("cannot write `{path}`: {cause}")]
    Write { path: String, cause: String },
    #[error("cannot read a bundle from {origin}: {reason}")]
    UnreadableBundle { origin: String, reason: String },

    #[error("shape {shape:?} is too large to address")]
    TooLarge { shape: Vec<usize> },
    #[error("shape {shape:?} has {expected} elements, but {found} were given")]
    WrongLength { shape: Vec<usize>, expected: usize, found: usize },
    #[error("cannot {operation} a view with shape {shape:?} and strides {strides:?}: {reason}")]
    InvalidView { operation: &'static str, shape: Vec<usize>, strides: Vec<usize>, reason: String },
    #[error(
        "row {row} is not 2:4 sparse: the group from column {column} has more than two non-zeros; see `Device::prune`"
    )]
    NotSparse { row: usize, column: usize },
    #[error("cannot load a sparse tensor from {origin}: {reason}")]
    UnreadableSparse { origin: String, reason: String },

    #[error("these ranges cannot be used: {reason}")]
    InvalidRanges { reason: String },
    #[error("kernel `{kernel}` takes {expected} arguments, but {found} were given")]
    WrongArgumentCount { kernel: String, expected: usize, found: usize },
    #[error("`{parameter}` of kernel `{kernel}` has the role {expected:?}, but its argument is for {found:?}")]
    WrongRole { kernel: String, parameter: String, expected: Role, found: Role },
    #[error("`{parameter}` of kernel `{kernel}` is {expected}, but its argument is {found}")]
    WrongElement { kernel: String, parameter: String, expected: ElementType, found: ElementType },
    #[error("kernel `{kernel}` is launched on {expected}, but `{parameter}` is on {found}")]
    WrongDevice { kernel: String, parameter: String, expected: String, found: String },
    #[error("`{parameter}` of kernel `{kernel}` cannot take this argument: {reason}")]
    InvalidArgument { kernel: String, parameter: String, reason: String },
    #[cfg(feature = "candle")]
    #[error("candle failed: {message}")]
    Candle { message: String },
    #[error("kernel `{kernel}` was prepared for `{parameter}` with {expected}, but it now has {found}")]
    NotAsPrepared { kernel: String, parameter: String, expected: String, found: String },
    #[error("an earlier launch of kernel `{kernel}` found an index past the end in `{parameter}`")]
    IndexOutOfRange { kernel: String, parameter: String },
    #[error("kernel `{kernel}` was prepared with other values for its `bool`s, or with other `Option`s present")]
    OtherVariant { kernel: String },
}

impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl Error {
    pub(crate) fn unsupported(what: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Unsupported { what: what.into(), reason: reason.into() }
    }
}
