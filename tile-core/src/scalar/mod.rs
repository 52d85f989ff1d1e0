//! Scalar operations and reductions, each defined once for every device.

mod device;
mod elementary;
mod host;
mod philox;
mod reduction;
mod table;

pub use elementary::Elementary;
pub use host::Visitor;
pub use reduction::Reduction;
pub use table::{Precision, ScalarOp};
