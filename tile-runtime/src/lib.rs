//! Fused GPU kernels declared in Rust.

pub mod compile;
mod device;
mod driver;
mod emulate;
mod error;
mod launch;
mod tensor;

mod cpu {
    pub unsafe fn run(_: &tile_core::plan::Plan, _: &[u64], _: u64) -> crate::Result<Vec<usize>> {
        Err(crate::Error::unsupported("the CPU device", "it cannot run plans yet"))
    }
}

pub use cudarc;
pub use device::Device;
pub use error::{Error, Result};
pub use launch::{Argument, Kernel, Prepared};
pub use tensor::{Tensor, TensorSlice, View, ViewMut};
pub use tile_core::target::Target;
pub use tile_core::{PlanError, element, emit, graph, plan, program, scalar, schedule, target};
