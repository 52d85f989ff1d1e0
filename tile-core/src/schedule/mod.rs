//! Schedules, and the one rule for which are valid.
//!
//! Every check is a `const fn`, so `#[pipeline]` runs at `cargo check` the same code that the planner runs.

pub mod hopper;
mod pipeline;
mod violation;

pub use pipeline::{Consumers, Pipeline};
pub(crate) use violation::require;
pub use violation::{Key, Violation};
