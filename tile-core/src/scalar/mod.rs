//! Scalar operations and reductions, each defined once for every device.

mod reduction;
mod table;

pub use reduction::Reduction;
pub use table::{Precision, ScalarOp};
