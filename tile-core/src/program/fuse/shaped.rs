//! A graph together with as much of a call's sizes as decides how it is fused.

use super::class::{Axes, ShapeClass};
use crate::graph::{Axis, Factors, Graph, NodeId, Op, Over, Precisions, Role, Run, Store, as_tile, split};
use crate::scalar::Precision;

/// At least rows and columns. A batch axis with an extent of 1 is `One`, and the first is never that.
pub type Shape = Vec<Axis>;

pub struct ShapedGraph<'a> {
    pub graph: &'a Graph,
    pub axes: &'a Axes,
    pub class: &'a ShapeClass,
    pub precisions: Precisions,
    shapes: Vec<Shape>,
}

/// `items` with the last two exchanged if `flipped`.
pub fn oriented<T: Clone>(items: &[T], flipped: bool) -> Vec<T> {
    let mut items = items.to_vec();
    if flipped {
        let rank = items.len();
        items.swap(rank - 2, rank - 1);
    }
    items
}

impl<'a> ShapedGraph<'a> {
    pub fn new(graph: &'a Graph, axes: &'a Axes, class: &'a ShapeClass) -> Self {
        let math = if class.is_exact { Some(Precision::Exact) } else { graph.math };
        let mut shaped = Self { graph, axes, class, precisions: Precisions::new(graph, math), shapes: Vec::new() };
        shaped.shapes = graph.nodes.iter().map(|node| shaped.normalised(&node.shape)).collect();
        shaped
    }

    pub fn normalised(&self, axes: &[Axis]) -> Shape {
        let axes = as_tile(axes);
        let (batch, plane) = axes.split_at(axes.len() - 2);
        let batch = batch.iter().map(|axis| if self.extent(axis) == 1 { Axis::One } else { axis.clone() });
        batch.skip_while(|axis| *axis == Axis::One).chain(plane.iter().cloned()).collect()
    }

    /// See [`ShapeClass::extents`].
    pub fn extent(&self, axis: &Axis) -> usize {
        self.class.extents[self.axes.position(axis)]
    }

    pub fn count(&self, shape: &[Axis]) -> usize {
        shape.iter().map(|axis| self.extent(axis)).fold(1, usize::saturating_mul)
    }

    pub fn op(&self, id: NodeId) -> &'a Op {
        &self.graph.nodes[id.0].op
    }

    pub fn shape(&self, id: NodeId) -> &Shape {
        &self.shapes[id.0]
    }

    /// Whether a product has nothing to sum, or no group.
    pub fn is_empty_product(&self, factors: Factors) -> bool {
        factors.operands.into_iter().any(|operand| self.is_empty(operand))
    }

    /// Whether a node is a constant because what it goes through is empty, so that its other operands are not needed.
    pub fn takes_nothing(&self, id: NodeId) -> bool {
        match *self.op(id) {
            Op::Product(factors) => self.is_empty_product(factors),
            Op::Top(tile) | Op::Cutoff([tile, ..]) | Op::CountBelow(tile, _) | Op::RunSum(Run { tile, .. }) => {
                self.is_empty(tile)
            }
            _ => false,
        }
    }

    /// Whether a node's program can do nothing with it but store it.
    pub fn is_only_stored(&self, id: NodeId) -> bool {
        match *self.op(id) {
            Op::TopPositions(top) => self.is_only_stored(top),
            Op::Top(_) | Op::Cutoff(_) | Op::Sorted(..) | Op::CountBelow(..) => !self.takes_nothing(id),
            _ => false,
        }
    }

    /// The batch axis of `tile` at a place counted from the last, if a reduction along it has several terms.
    pub fn folded_axis(&self, place: usize, tile: NodeId) -> Option<&Axis> {
        self.shape(tile).iter().rev().nth(place + 2).filter(|&axis| *axis != Axis::One && !self.is_empty(tile))
    }

    /// Whether the scales of a product's operand on this side change along K.
    pub fn changes_along_depth(&self, scales: NodeId, side: usize) -> bool {
        let (_, rows, columns) = split(self.shape(scales));
        *[columns, rows][side] != Axis::One
    }

    /// For a left operand that a main loop could gather itself: the tensor, its unchecked positions, and the parameter to
    /// blame.
    pub fn gathered_operand(&self, factors: Factors) -> Option<(NodeId, NodeId, usize)> {
        let id = factors.range.is_none().then_some(factors.operands[0])?;
        let Op::Gather(tile, positions) = *self.op(id) else { return None };
        let Op::CheckedIndex(index, _, parameter) = *self.op(positions) else { return None };
        let is_plain = |id| self.is_dense_load(id) && !self.is_empty(id);
        let fills_rows = split(self.shape(index)).1 == split(self.shape(id)).1;
        (is_plain(tile) && is_plain(index) && fills_rows).then_some((tile, index, parameter))
    }

    /// Whether this is a dense parameter, perhaps transposed.
    pub fn is_dense_load(&self, id: NodeId) -> bool {
        matches!(self.op(self.graph.untransposed(id).0), Op::Load(_)) && !self.is_sparse(id)
    }

    /// Whether this is a sparse parameter, perhaps transposed.
    pub fn is_sparse(&self, id: NodeId) -> bool {
        matches!(*self.op(self.graph.untransposed(id).0), Op::Load(at) if self.graph.parameters[at].role == Role::Sparse)
    }

    pub fn is_empty(&self, id: NodeId) -> bool {
        self.count(self.shape(id)) == 0
    }

    /// Whether a reduction of `input` is along `One`, and so needs no domain.
    pub fn reduces_one(&self, over: Over, input: NodeId) -> bool {
        let (_, rows, columns) = split(self.shape(input));
        *(if over == Over::Rows { rows } else { columns }) == Axis::One
    }

    /// The points that the reduction `id` of `input` takes in.
    pub fn reduced_shape(&self, id: NodeId, over: Over, input: NodeId) -> Shape {
        let (mut shape, (_, rows, columns)) = (self.shape(id).clone(), split(self.shape(input)));
        let rank = shape.len();
        match over {
            Over::Rows => shape[rank - 2] = rows.clone(),
            Over::Columns | Over::Groups(_) => shape[rank - 1] = columns.clone(),
        }
        shape
    }

    /// The points of a store: those of its output, but with the rows of its positions if it scatters, and as a column
    /// if it writes one to a vector.
    pub fn stored_shape(&self, store: &Store) -> Shape {
        let mut shape = self.normalised(&self.graph.parameters[store.parameter].shape);
        if self.graph.writes_column_to_vector(store) {
            shape.reverse();
        }
        if let Some(positions) = store.scatter {
            let rank = shape.len();
            shape[rank - 2] = split(self.shape(positions)).1.clone();
        }
        shape
    }
}
