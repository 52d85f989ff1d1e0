//! Why a kernel cannot be planned.

use crate::target::Limits;
use crate::violation::Violation;

/// A fault in a kernel or in its arguments, found before anything runs.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and its fields")]
pub enum PlanError {
    #[error("axis `{axis}` is {first_extent} in `{first}` but {second_extent} in `{second}`")]
    ExtentMismatch { axis: String, first: String, first_extent: usize, second: String, second_extent: usize },
    #[error("axis `{axis}` of `{parameter}` must be {expected}, but it is {found}")]
    WrongExtent { parameter: String, axis: String, expected: usize, found: usize },
    #[error("`{parameter}` must have {expected} axes, but it has {found}")]
    WrongRank { parameter: String, expected: usize, found: usize },
    #[error("the kernel has {expected} tensor parameters, but {found} layouts were given")]
    WrongTensorCount { expected: usize, found: usize },
    #[error("nothing gives the extent of axis `{axis}`")]
    MissingExtent { axis: String },
    #[error("the kernel has no axis `{axis}`; its axes are {known:?}")]
    UnknownAxis { axis: String, known: Vec<String> },
    #[error("`{name}` with shape {shape:?} is too large to address")]
    TooLarge { name: String, shape: Vec<usize> },
    #[error("the transpose's {axis} is {extent}, which is no multiple of the tile's {tile}, and its `pad` is false")]
    Unpadded { axis: &'static str, extent: usize, tile: u32 },
    #[error("`swap_columns::<{width}>` needs a multiple of {} columns, but axis `{axis}` is {extent}", 2 * *.width as u128)]
    UnpairedColumns { width: usize, axis: String, extent: usize },
    #[error("axis `{axis}` is {extent}, and at most {limit} elements or keys can be put in order")]
    TooLongToOrder { axis: String, extent: usize, limit: usize },
    #[error("`{parameter}` is written, but with shape {shape:?} and strides {strides:?} it overlaps itself")]
    OverlappingOutput { parameter: String, shape: Vec<usize>, strides: Vec<usize> },
    #[error("`{parameter}` cannot have this layout: {reason}")]
    ImpossibleLayout { parameter: String, reason: &'static str },
    #[error("no device has {0:?}")]
    ImpossibleLimits(Limits),
    #[error("no tile of a product in `{kernel}` fits a device with {limits:?}")]
    NoSchedule { kernel: String, limits: Limits },
    #[error("the graph of `{kernel}` is malformed: {part} does not agree with what it refers to")]
    MalformedGraph { kernel: String, part: String },
    #[error("kernel `{kernel}` never stores its output `{parameter}`")]
    NeverStored { kernel: String, parameter: String },
    #[error("kernel `{kernel}` stores `{parameter}` twice")]
    StoredTwice { kernel: String, parameter: String },
    #[error("kernel `{kernel}` uses a tile that was made outside it")]
    ForeignTile { kernel: String },
    #[error("kernel `{kernel}` has more than {limit} operations")]
    TooManyNodes { kernel: String, limit: usize },
    #[error("one operation of `{kernel}` needs {bytes} bytes of arguments, and a launch takes only {limit}")]
    TooManyArguments { kernel: String, bytes: usize, limit: usize },
    #[error("in kernel `{kernel}`, {what} has a width of 0")]
    ZeroWidth { kernel: String, what: &'static str },
    #[error("`row_top` in kernel `{kernel}` asks for {count} values, and can give from 1 to {limit}")]
    TopCount { kernel: String, count: usize, limit: usize },
    #[error(
        "`{kernel}` uses the result of `by_group` on its own; first combine it with a tile that has the grouped rows"
    )]
    GroupsWithoutRows { kernel: String },
    #[error("invalid pipeline: {0}")]
    InvalidPipeline(Box<Violation>),
}

impl From<Violation> for PlanError {
    fn from(violation: Violation) -> Self {
        Self::InvalidPipeline(Box::new(violation))
    }
}
