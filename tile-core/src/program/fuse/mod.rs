//! Turns a graph into as few programs as the rules allow.
//!
//! Products and reductions need a domain, so each founds a [group](groups) of nodes that will share one. The
//! [partition] grows and merges the groups, and cuts the edges that cannot stay within one. Every other node is free:
//! it is [lowered](lower) wherever it is used, at whatever coordinates its user asks for.
//!
//! All that gives an [outline], which serves a whole [class] of calls. Each call only fills in its sizes. Programs
//! that could share a launch as a [chain](super::chain) are kept together as [pairs], and so are a
//! product and the operands that it could have [computed].

mod class;
mod computed;
mod fans;
mod finder;
mod folds;
mod groups;
mod lower;
mod memory;
mod outline;
mod pairs;
mod partition;
mod shaped;

pub use computed::Computed;
pub use fans::Fan;
pub use folds::Fold;
pub use outline::Stage;
pub use pairs::Pair;

use super::{Access, Buffer, Program, Span, Workspace};
use crate::PlanError;
use crate::graph::{Graph, Role};
use crate::memo::Memo;
use crate::problem::Problem;
use class::{Axes, ShapeClass};
use memory::Memories;
use outline::{Outline, Step};
use partition::Partition;
use shaped::ShapedGraph;
use std::collections::{HashMap, HashSet};

/// The programs that compute `graph`, in order, and the temporaries through which they pass values.
///
/// Every GPU gets the same ones: a planner that cannot run a program [`cut`](Program::cut)s it further.
pub fn fuse(graph: &Graph, problem: &Problem) -> Result<(Vec<Program>, Workspace), PlanError> {
    let (stages, workspace) = Fuser::new(graph)?.fuse(graph, problem)?;
    Ok((stages.into_iter().flat_map(Stage::apart).collect(), workspace))
}

/// Fuses one graph for any number of calls.
pub(crate) struct Fuser {
    expanded: Option<Graph>,
    axes: Axes,
    outlines: Memo<ShapeClass, Outline>,
}

impl Fuser {
    pub fn new(graph: &Graph) -> Result<Self, PlanError> {
        graph.check()?;
        let expanded = graph.expanded();
        Ok(Self { axes: Axes::of(expanded.as_ref().unwrap_or(graph)), expanded, outlines: Memo::default() })
    }

    /// What [`fuse()`] gives, for the graph that this was made for, but with the programs that could share a launch together.
    pub fn fuse(&self, graph: &Graph, problem: &Problem) -> Result<(Vec<Stage>, Workspace), PlanError> {
        let graph = self.expanded.as_ref().unwrap_or(graph);
        let extents = self.axes.extents(graph, problem)?;
        let fused = |snapshots| {
            let class = ShapeClass { snapshots, ..self.axes.class(&extents, problem) };
            let outline = self.outlines.get(class, |class| outline(&ShapedGraph::new(graph, &self.axes, class)));
            outline.sized(graph, problem, &extents)
        };
        let (stages, workspace) = fused(Vec::new())?;
        let snapshots = overwritten_too_soon(graph, &stages);
        if snapshots.is_empty() { Ok((stages, workspace)) } else { fused(snapshots) }
    }
}

fn outline(graph: &ShapedGraph) -> Outline {
    let (partition, mut outline) = (Partition::new(graph), Outline::default());
    let mut memories = Memories::new(graph, &partition, &mut outline);
    for part in &partition.programs {
        let program = loop {
            match lower::lower(graph, &partition, &memories, part) {
                Ok(program) => break program,
                Err(index) => memories.store_groups(graph, &partition, index, &mut outline),
            }
        };
        outline.steps.push(Step::Program(program));
    }
    finder::join_steps(graph, &mut outline.steps);
    outline
}

/// The parameters that some point might read after another point has written them.
fn overwritten_too_soon(graph: &Graph, stages: &[Stage]) -> Vec<usize> {
    let mut parameters = Vec::new();
    let mut read_later = HashSet::new();
    for program in stages.iter().flat_map(Stage::programs).rev() {
        let mut loads: HashMap<Buffer, Vec<&Access>> = HashMap::new();
        program.loads().for_each(|load| loads.entry(load.buffer).or_default().push(load));
        read_later.extend(program.main_loop_inputs().map(|access| access.buffer));
        for store in &program.stores {
            let buffer @ Buffer::Parameter(parameter) = store.access.buffer else { continue };
            if graph.parameters[parameter].role != Role::InOut {
                continue;
            }
            // A product's tile has threads for the rows or columns past an axis of one, and they would load it too.
            let fills =
                |span| span == Span::FULL || (program.accumulators.is_empty() && program.domain.is_filled_by(span));
            let accumulates = graph.stores.iter().any(|store| store.parameter == parameter && store.accumulates);
            let own = accumulates || store.access.is_strided() && fills(store.access.span(&[]));
            let races = loads.get(&buffer).into_iter().flatten().any(|&load| !(own && *load == store.access));
            if races || read_later.contains(&buffer) {
                parameters.push(parameter);
            }
        }
        read_later.extend(loads.into_keys());
    }
    parameters
}
