//! The typed tile language, and everything between it and device source.
//!
//! Data flows one way: tile code records a [`graph`], which is fused into [`program`]s, which the [`plan`]ner gives
//! a [`schedule`] and hands to the emitter. Nothing here touches a driver, a file or a thread.

pub mod element;
pub mod emit;
mod epilogue;
mod error;
pub mod graph;
pub mod iterator;
mod layout;
pub mod plan;
pub mod program;
pub mod scalar;
pub mod schedule;
pub mod target;
pub mod transpose;

pub use error::PlanError;
