//! Every choice for one launch that its source depends on.

use super::shape::Shape;
use super::staging::Staging;
use crate::emit::Work;
use crate::layout::Layout;
use crate::loops::reductions::Edges;
use crate::program::Program;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// The pipeline's name, for people.
    pub(super) name: &'static str,
    pub(super) layout: Layout,
    pub(super) step: [u32; 2],
    /// The shape that the layout came from, unless that is a thread map.
    pub(super) shape: Option<Shape>,
    pub(super) edges: Edges,
    /// The columns that neighbouring tiles share.
    pub(super) overlap: u32,
    /// The staging that each load wants, and each store.
    pub(super) stagings: [Vec<Option<Staging>>; 2],
}

pub struct Chosen {
    /// The launch's program, then those that finish its partial results.
    pub programs: Vec<Program>,
    /// The class that the launch's source is written for.
    pub class: Program,
    pub schedule: Schedule,
    pub work: Work,
    /// See [`throttle_bytes`](super::residency::throttle_bytes).
    pub throttle_bytes: u32,
}
