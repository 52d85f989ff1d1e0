//! The stock epilogue nodes.
//!
//! They work in their input's compute type, and propagate NaN. Each argument may be a number, a tile or an `In`.
//! Composable Kernel's functors can be found by their names there.

mod activation;
mod arithmetic;
mod combined;
mod math;
mod output;

pub use activation::*;
pub use arithmetic::*;
pub use combined::*;
pub use math::*;
pub use output::*;
