//! Where parameters and temporaries are, and how coordinates address them.

use std::collections::HashMap;

use super::partition::{Partition, User};
use super::sized::{SizedGraph, oriented};
use crate::PlanError;
use crate::element::ElementType;
use crate::graph::{Axis, NodeId, Op, Role, split};
use crate::program::builder::Builder;
use crate::program::{
    Access, Buffer, Coordinate, Domain, Program, RowGroups, Source, SparseRow, Step, Store, Term, Workspace,
};

const SNAPSHOT: &str = "is read elsewhere than where it is written, so its old values are copied first";

/// The coordinate along each axis of a tile's shape; `None` along `One`.
pub type View = Vec<Option<Coordinate>>;

/// The domain of a program over `frame`, and the view of its points.
pub fn domain(graph: &SizedGraph, frame: &[Axis]) -> (Domain, View) {
    let extents = graph.extents(frame);
    let (batch, &rows, &columns) = split(&extents);
    let sources = (0..batch.len()).map(Source::Batch).chain([Source::Row, Source::Column]);
    let view = sources.zip(frame).map(|(source, axis)| (*axis != Axis::One).then(|| source.into())).collect();
    (Domain { batch: batch.to_vec(), rows, columns }, view)
}

/// The view of a tile of shape `to`, where it broadcasts to one of shape `from` that is seen through `view`.
pub fn broadcast(view: &[Option<Coordinate>], from: &[Axis], to: &[Axis]) -> View {
    let skipped = from.len() - to.len();
    let along = |((coordinate, from), mut to): ((&Option<Coordinate>, &Axis), &Axis)| {
        let mut coordinate = coordinate.clone()?;
        let place = coordinate.steps.len();
        while let Axis::Groups(inner, width) = to
            && to != from
        {
            coordinate.steps.insert(place, Step::Divide(*width));
            to = inner;
        }
        coordinate.steps.retain(|step| *step != Step::Divide(1));
        (*to != Axis::One).then_some(coordinate)
    };
    view[skipped..].iter().zip(&from[skipped..]).zip(to).map(along).collect()
}

/// A buffer that holds a tile.
#[derive(Clone)]
pub struct Memory {
    buffer: Buffer,
    element: ElementType,
    alignment: usize,
    /// The stride of each axis, ending with the columns; `None` where all entries are the same element.
    strides: Vec<Option<usize>>,
    /// See [`Access::positions`].
    positions: Option<usize>,
}

impl Memory {
    fn temporary(
        graph: &SizedGraph,
        element: ElementType,
        shape: &[Axis],
        reason: &str,
        workspace: &mut Workspace,
    ) -> Result<Self, PlanError> {
        let axes = shape.iter().enumerate().filter(|(_, axis)| **axis != Axis::One);
        let dimensions: Vec<_> = axes.map(|(at, axis)| (Source::Batch(at), graph.extent(axis))).collect();
        let access = workspace.allocate(element, &dimensions, reason)?;
        let strides = (0..shape.len()).map(|at| Some(access.stride(Source::Batch(at)))).collect();
        Ok(Self { buffer: access.buffer, element, alignment: access.alignment, strides, positions: None })
    }

    pub fn at(&self, view: &[Option<Coordinate>]) -> Access {
        let axes = view.iter().rev().zip(self.strides.iter().rev());
        let term = |(coordinate, stride): (&Option<Coordinate>, &Option<usize>)| {
            Some(Term { coordinate: coordinate.clone()?, stride: (*stride)? })
        };
        let mut terms: Vec<Term> = axes.filter_map(term).collect();
        terms.reverse();
        Access {
            buffer: self.buffer,
            element: self.element,
            alignment: self.alignment,
            terms,
            positions: self.positions,
        }
    }
}

#[derive(Default)]
pub struct Memories {
    /// Where each tensor parameter is read: itself, or its snapshot.
    pub inputs: HashMap<usize, Memory>,
    pub outputs: HashMap<usize, Memory>,
    pub temporaries: HashMap<NodeId, Memory>,
    /// The results of the [`Op::GroupIndex`] nodes that have been stored.
    pub group_indices: HashMap<NodeId, Memory>,
}

impl Memories {
    /// Also returns the programs that take the snapshots of the given parameters.
    pub fn new(
        graph: &SizedGraph,
        partition: &Partition,
        snapshots: &[usize],
        workspace: &mut Workspace,
    ) -> Result<(Self, Vec<Program>), PlanError> {
        let (mut memories, mut copies) = (Self::default(), Vec::new());
        for (position, parameter) in graph.graph.parameters.iter().enumerate() {
            let Some(layout) = graph.layouts[position] else { continue };
            let axes = layout.strides.iter().zip(&layout.shape);
            let strides = axes.map(|(&stride, &extent)| (stride != 0 || extent <= 1).then_some(stride)).collect();
            let (element, alignment) = (parameter.element, layout.alignment);
            let sparse_columns = layout.shape.last().filter(|_| parameter.role == Role::Sparse);
            let positions = sparse_columns.map(|&columns| SparseRow::new(element, columns).positions);
            let mut memory = Memory { buffer: Buffer::Parameter(position), element, alignment, strides, positions };
            memories.outputs.insert(position, memory.clone());
            let shape = graph.normalised(&parameter.shape);
            if snapshots.contains(&position) {
                let reason = format!("`{}` {SNAPSHOT}", parameter.name);
                let snapshot = Memory::temporary(graph, element, &shape, &reason, workspace)?;
                let ((domain, view), mut builder) = (domain(graph, &shape), Builder::default());
                let store = Store { access: snapshot.at(&view), value: builder.load(memory.at(&view)) };
                copies.push(builder.finish(domain, vec![store], Vec::new()).simplified());
                memory = snapshot;
            }
            memories.inputs.insert(position, memory);
        }
        for (&id, reason) in &partition.temporaries {
            let memory = Memory::temporary(graph, graph.graph.nodes[id.0].element, graph.shape(id), reason, workspace)?;
            memories.temporaries.insert(id, memory);
        }
        Ok((memories, copies))
    }

    /// The address of a node that is in memory: a load, or one that `user` has cut.
    pub fn address(&self, graph: &SizedGraph, partition: &Partition, user: User, id: NodeId, view: &View) -> Access {
        let (node, flipped) = graph.graph.untransposed(id);
        let memory = match graph.op(node) {
            Op::Load(parameter) if !partition.cuts.contains(&(user, id)) => &self.inputs[parameter],
            _ => &self.temporaries[&node],
        };
        memory.at(&oriented(view, flipped))
    }

    /// The groups of an [`Op::GroupIndex`].
    pub fn groups(&self, graph: &SizedGraph, partition: &Partition, index: NodeId) -> RowGroups {
        let Op::GroupIndex(ends, parameter) = *graph.op(index) else { unreachable!("the graph was checked") };
        let view = vec![None, Some(Source::Group.into())];
        let count = graph.count(graph.shape(ends));
        RowGroups { ends: self.address(graph, partition, User::Node(index), ends, &view), count, parameter }
    }

    /// The program that stores an [`Op::GroupIndex`], which is then read like a temporary.
    pub fn store_groups(
        &mut self,
        graph: &SizedGraph,
        partition: &Partition,
        index: NodeId,
        workspace: &mut Workspace,
    ) -> Result<Program, PlanError> {
        let (program, access) =
            self.groups(graph, partition, index).index(graph.count(graph.shape(index)), workspace)?;
        let Access { buffer, element, alignment, .. } = access;
        self.group_indices
            .insert(index, Memory { buffer, element, alignment, strides: vec![Some(1), None], positions: None });
        Ok(program)
    }
}
