//! The kernels that a program can become. Each has a folder, in which only `source` writes C++.
//!
//! [`wgmma`], [`multistage`], [`dots`] and [`simt`] are main loops, which multiply. The [`interface`] is all that the
//! planner knows of them. [`memory`] runs programs with no product, [`fixup`] finishes a split K, and [`realign`]
//! copies operands. [`chained`] runs two products in one launch. [`formula`] computes operands for the first two.

pub mod chained;
pub mod cutoff;
pub mod dots;
mod epilogue_cost;
pub mod fixup;
mod formula;
mod grid;
pub mod interface;
pub mod memory;
pub mod model;
pub mod multistage;
pub mod realign;
pub mod reductions;
mod scales;
pub mod segments;
pub mod simt;
pub mod sizes;
pub mod split_k;
pub mod wgmma;

pub use epilogue_cost::EpilogueCost;
