//! The types that tensors hold.

mod kind;

pub use kind::{ElementType, Number};
