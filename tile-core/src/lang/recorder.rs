//! The graph that the running tile code is building.
//!
//! Tile operations cannot return errors, so the first fault is kept here and [`record`] returns it. From then on, and
//! outside any kernel, operations give a handle that belongs to no graph.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use super::handle::Handle;
use crate::PlanError;
use crate::graph::{Axis, Factors, Graph, Node, NodeId, Op, Parameter, Pin, Role, Store};
use crate::scalar::Precision;
use crate::schedule::Pipeline;

/// The most distinct operations that one variant of a kernel may record.
pub const MAX_NODES: usize = 50_000;

thread_local! {
    static ACTIVE: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

pub(super) struct Recorder {
    /// Tells this recording's handles from all others'.
    serial: u64,
    graph: Graph,
    declared_axes: &'static [&'static str],
    known: HashMap<Node, NodeId>,
    /// For each node, a tensor parameter that it is computed from.
    origins: Vec<Option<usize>>,
    /// For each node, whether it [awaits rows](Self::awaits_rows).
    awaiting_rows: Vec<bool>,
    /// The conditions of the `if`s round the scalar code that is running, each with the outcome that leads to it.
    pub(super) conditions: Vec<(Handle, bool)>,
    fault: Option<PlanError>,
}

/// Runs one variant's tile code, and returns what it computed. `axes` names the kernel's `Dim` parameters.
pub fn record(
    name: &str,
    axes: &'static [&'static str],
    math: Option<Precision>,
    body: &dyn Fn(),
) -> Result<Graph, PlanError> {
    /// Resumes the enclosing recording, if any, even when the body panics.
    struct Resume(Option<Recorder>);
    impl Drop for Resume {
        fn drop(&mut self) {
            ACTIVE.set(self.0.take());
        }
    }

    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let _resume = Resume(ACTIVE.replace(Some(Recorder {
        serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        graph: Graph { name: name.into(), math, ..Graph::default() },
        declared_axes: axes,
        known: HashMap::new(),
        origins: Vec::new(),
        awaiting_rows: Vec::new(),
        conditions: Vec::new(),
        fault: None,
    })));
    body();
    ACTIVE.take().expect("every inner recording resumes this one").finish()
}

/// Takes one step in the active recording, unless there is none or it has failed.
pub(super) fn step<T>(step: impl FnOnce(&mut Recorder) -> Result<T, PlanError>) -> Option<T> {
    ACTIVE.with_borrow_mut(|active| {
        let recorder = active.as_mut().filter(|recorder| recorder.fault.is_none())?;
        step(recorder).map_err(|fault| recorder.fault = Some(fault)).ok()
    })
}

/// The kernel's `Dim` at this position. A graph lists only the axes that its variant uses, since no tensor gives
/// the extent of one that only an absent `Option` has.
pub(super) fn named_axis(declared: usize) -> Axis {
    let position = step(|recorder| {
        let name = *recorder.declared_axes.get(declared).ok_or_else(|| recorder.foreign_tile())?;
        let names = &mut recorder.graph.axis_names;
        Ok(names.iter().position(|known| known == name).unwrap_or_else(|| {
            names.push(name.into());
            names.len() - 1
        }))
    });
    position.map_or(Axis::One, Axis::Named)
}

/// Runs scalar code that counts only where `condition` has this outcome.
pub(super) fn only_where<V>(condition: Handle, outcome: bool, code: impl FnOnce() -> V) -> V {
    step(|recorder| {
        recorder.conditions.push((condition, outcome));
        Ok(())
    });
    let value = code();
    step(|recorder| Ok(recorder.conditions.pop()));
    value
}

/// Fails the recording if `what` has no columns.
pub(super) fn require_width(what: &'static str, width: usize) {
    if width == 0 {
        step::<()>(|recorder| Err(PlanError::ZeroWidth { kernel: recorder.graph.name.clone(), what }));
    }
}

impl Recorder {
    /// The node behind a handle of this recording.
    pub(super) fn id(&self, handle: Handle) -> Result<NodeId, PlanError> {
        if handle.recording == self.serial { Ok(handle.node) } else { Err(self.foreign_tile()) }
    }

    pub(super) fn handle(&self, node: NodeId) -> Handle {
        Handle { recording: self.serial, node }
    }

    pub(super) fn name(&self) -> &str {
        &self.graph.name
    }

    pub(super) fn origin(&self, id: NodeId) -> Option<usize> {
        self.origins[id.0]
    }

    /// Adds a node, or finds its equal.
    pub(super) fn add(&mut self, node: Node) -> Result<NodeId, PlanError> {
        if let Some(&id) = self.known.get(&node) {
            return Ok(id);
        }
        let id = NodeId(self.graph.nodes.len());
        if id.0 == MAX_NODES {
            return Err(PlanError::TooManyNodes { kernel: self.graph.name.clone(), limit: MAX_NODES });
        }
        let inherits = node.op.operands().into_iter().any(|operand| self.awaits_rows(operand));
        let can_wait = match node.op {
            Op::Gather(tile, index) => !self.awaits_rows(tile) && matches!(self[index].op, Op::GroupIndex(..)),
            Op::Map(..) => true,
            _ => false,
        };
        if inherits && !can_wait {
            return Err(self.groups_without_rows());
        }
        self.awaiting_rows.push(inherits || (matches!(node.op, Op::GroupIndex(..)) && node.shape[0] == Axis::One));
        self.origins.push(match node.op {
            Op::Load(parameter) => Some(parameter),
            // A `Select` has its condition first, and positions come from its other operands.
            Op::Map(_, ref operands) => operands.iter().rev().find_map(|&operand| self.origin(operand)),
            Op::Transpose(input)
            | Op::Product(Factors { operands: [input, _], .. })
            | Op::Reduce(_, _, input, _)
            | Op::ReduceBatch(_, _, input)
            | Op::CumSum(input)
            | Op::Top(input)
            | Op::ScatterSum(input, _)
            | Op::Gather(input, _)
            | Op::Repeat(input)
            | Op::SwapColumns(input, _) => self.origin(input),
            _ => None,
        });
        self.known.insert(node.clone(), id);
        self.graph.nodes.push(node);
        Ok(id)
    }

    pub(super) fn declare(&mut self, parameter: Parameter) -> usize {
        self.graph.parameters.push(parameter);
        self.graph.parameters.len() - 1
    }

    pub(super) fn parameter(&self, position: usize) -> &Parameter {
        &self.graph.parameters[position]
    }

    pub(super) fn store(&mut self, store: Store) -> Result<(), PlanError> {
        if self.is_stored(store.parameter) {
            let parameter = self.parameter(store.parameter).name.clone();
            return Err(PlanError::StoredTwice { kernel: self.graph.name.clone(), parameter });
        }
        if self.awaits_rows(store.value) {
            return Err(self.groups_without_rows());
        }
        self.graph.stores.push(store);
        Ok(())
    }

    fn is_stored(&self, parameter: usize) -> bool {
        self.graph.stores.iter().any(|store| store.parameter == parameter)
    }

    /// Whether a node comes from a vector's `by_group`, and has yet to meet a tile that has the rows to be grouped.
    pub(super) fn awaits_rows(&self, id: NodeId) -> bool {
        self.awaiting_rows[id.0]
    }

    fn groups_without_rows(&self) -> PlanError {
        PlanError::GroupsWithoutRows { kernel: self.graph.name.clone() }
    }

    fn foreign_tile(&self) -> PlanError {
        PlanError::ForeignTile { kernel: self.graph.name.clone() }
    }

    fn finish(self) -> Result<Graph, PlanError> {
        if let Some(fault) = self.fault {
            return Err(fault);
        }
        let mut parameters = self.graph.parameters.iter().enumerate();
        match parameters.find(|&(position, parameter)| parameter.role == Role::Out && !self.is_stored(position)) {
            Some((_, output)) => {
                Err(PlanError::NeverStored { kernel: self.graph.name.clone(), parameter: output.name.clone() })
            }
            None => Ok(self.graph),
        }
    }
}

impl std::ops::Index<NodeId> for Recorder {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.graph.nodes[id.0]
    }
}

/// A statement under `#[pipeline]` that is running. Dropping it pins what was recorded meanwhile.
pub struct Statement {
    pipelines: Vec<Pipeline>,
    first_node: usize,
    first_store: usize,
}

impl Statement {
    /// Starts the statement.
    pub fn begin(pipelines: &[Pipeline]) -> Self {
        let counts = step(|recorder| Ok((recorder.graph.nodes.len(), recorder.graph.stores.len())));
        let (first_node, first_store) = counts.unwrap_or_default();
        Self { pipelines: pipelines.to_vec(), first_node, first_store }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        step(|Recorder { graph, .. }| {
            let (nodes, stores) = (self.first_node..graph.nodes.len(), self.first_store..graph.stores.len());
            let pin = |pipeline| Pin { pipeline, nodes: nodes.clone(), stores: stores.clone() };
            graph.pins.extend(self.pipelines.drain(..).map(pin));
            Ok(())
        });
    }
}
