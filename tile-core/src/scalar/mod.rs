//! Scalar operations and reductions, each defined once for every device.

mod device;
mod host;
mod real;
mod reduction;
mod table;

pub use host::{Visitor, maximum, minimum};
pub use real::Real;
pub use reduction::Reduction;
pub use table::{Precision, ScalarOp};
