//! Fused GPU kernels declared in Rust.
//!
//! [`macro@tile_kernel`] turns a function over tiles into a launcher, which runs it on any [`Device`]. The [`prelude`]
//! has all that takes.
//!
//! | For | See |
//! |---|---|
//! | What a kernel's body can do | [`lang`], the stock [`nodes`], and [`macro@epilogue_node`] for your own |
//! | Its arguments | [`Tensor`], [`View`], [`SparseTensor`] |
//! | Ready-made kernels | [`kernels`] |
//! | How a kernel will run, and pinning that | [`plan::Plan`], [`macro@pipeline`] |
//! | Other frameworks | The modules `candle` and `python`, each under the feature of its name |
//! | Deployment | [`Kernel::warm`], [`Prepared`], [`Recording`], [`Tuning`], [`compile::Bundle`] |

// The macros name this crate as its users do.
extern crate self as tile_runtime;

#[cfg(any(feature = "candle", feature = "python"))]
mod adapters;
pub mod compile;
mod cpu;
mod device;
mod driver;
mod emulate;
mod error;
mod execute;
mod faults;
pub mod kernels;
mod launch;
#[doc(hidden)]
pub mod launcher;
mod library;
pub mod prelude;
mod progress;
mod queue;
mod region;
mod stored;
mod tensor;

#[cfg(feature = "candle")]
pub use adapters::candle;
#[cfg(feature = "python")]
pub use adapters::python;
pub use cudarc;
pub use device::{Device, Recording, Tuning};
pub use emulate::Emulation;
pub use error::{Error, Result};
pub use launch::{Argument, Kernel, Prepared, Ranges};
pub use progress::{Activity, Progress};
pub use tensor::{Lease, SparseTensor, Tensor, TensorSlice, View, ViewMut};
pub use tile_core::target::Target;
pub use tile_core::with_element;
pub use tile_core::{PlanError, element, iterator, lang, nodes, plan, schedule, target, transpose};
#[doc(hidden)]
pub use tile_core::{graph, scalar};
pub use tile_macros::{epilogue_chain, epilogue_node, pipeline, tile_fn, tile_kernel};
