//! Schedules, and the one rule for which are valid.
//!
//! Every check is a `const fn`, so `#[pipeline]` runs at `cargo check` the same code that the planner runs.

pub mod hopper;
pub mod memory;
pub mod multistage;
mod pipeline;
pub mod simt;
mod violation;

pub use pipeline::{Consumers, Pipeline};
pub(crate) use violation::require;
pub use violation::{Key, Violation};

/// `Ord::min`, which is not `const`.
pub(crate) const fn least(a: u32, b: u32) -> u32 {
    if a < b { a } else { b }
}
