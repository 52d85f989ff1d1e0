//! Turns a scheduled program into device source.

pub mod headers;
mod kernel;

pub use kernel::{Argument, DeviceKernel, TensorMap};
