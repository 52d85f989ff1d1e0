//! Fused products that the planner was not tuned on, written as a user of the language would write them.

pub mod kernels;
pub mod references;
