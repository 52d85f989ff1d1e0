//! The loops for a [chain](crate::program::chain) of two products: Hopper's, and one for the other GPUs.
//!
//! Rules choose their schedules: there are few that fit.

mod class;
mod hopper;
mod multistage;
mod operands;
mod repack;
mod schedule;
mod source;
mod work;

pub use class::Class;
pub use repack::repack;
pub use schedule::Schedule;
pub use source::{write, write_merge};
pub use work::{counter, needs_promotion, partial_sums, work};
