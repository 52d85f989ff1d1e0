//! Random kernels with their inputs, and a plain `f64` evaluation that says which results are right.

mod arithmetic;
mod evaluate;
mod fingerprint;
mod generate;
mod interval;
mod judge;
mod latitude;
mod order;
mod product;
mod run;
mod tile;

use std::fmt;

pub use generate::Many;
pub use judge::Coverage;
use tile_runtime::graph::Graph;
use tile_runtime::plan::Problem;
use tile_runtime::{PlanError, Target};

use crate::{Array, Placement};

/// A random kernel, and one call of it.
pub struct Case {
    /// What it was made from.
    pub seed: u64,
    /// The kernel.
    pub graph: Graph,
    /// The extent of each named axis.
    pub extents: Vec<usize>,
    /// For each parameter, what it holds before the call and how it lies in memory.
    pub inputs: Vec<(Array, Placement)>,
}

impl Case {
    /// This call on dense, aligned tensors.
    pub fn problem(&self, target: Target) -> Result<Problem, PlanError> {
        let extents: Vec<_> =
            self.graph.axis_names.iter().map(String::as_str).zip(self.extents.iter().copied()).collect();
        Problem::dense(&self.graph, target, &extents)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "seed {}, extents {:?}, math {:?}", self.seed, self.extents, self.graph.math)?;
        for (position, (parameter, (_, placement))) in self.graph.parameters.iter().zip(&self.inputs).enumerate() {
            writeln!(
                formatter,
                "  p{position}: {:?} {} {:?}, {placement:?}",
                parameter.role, parameter.element, parameter.shape
            )?;
        }
        for (position, node) in self.graph.nodes.iter().enumerate() {
            writeln!(formatter, "  {position}: {:?} -> {} {:?}", node.op, node.element, node.shape)?;
        }
        self.graph.stores.iter().try_for_each(|store| writeln!(formatter, "  {store:?}"))
    }
}
