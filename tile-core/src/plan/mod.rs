//! Decides how a graph runs on one device for one set of sizes.
//!
//! Planning has three steps. *Choosing* a schedule and *writing* its source depend only on the class of a call, and a
//! kernel keeps what they give. *Binding* works out the arguments, and is all that a new size of a known class costs.

mod chains;
mod computed;
mod copies;
mod display;
mod fans;
mod launches;
mod menu;
mod mermaid;
mod planner;
mod select;
mod tops;
mod trial;
mod way;
mod ways;

pub use crate::emit::{DeviceKernel, Geometry};
pub use crate::problem::{Problem, TensorLayout};
pub use launches::{Launch, Plan};
#[doc(hidden)]
pub use {
    crate::loops::model::Model,
    planner::Planner,
    trial::{Survey, Trial},
};
