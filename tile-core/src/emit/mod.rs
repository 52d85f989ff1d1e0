//! Turns a scheduled program into device source.

mod kernel;

pub use kernel::{Argument, DeviceKernel, TensorMap};
