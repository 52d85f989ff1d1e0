//! What a kernel computes, with no sizes and no schedule: the record of one run of its tile code.
//!
//! Every tile has at least two axes. Shapes align at their last axis and are lowered by position, so `(M, M)` is
//! legal. Nodes only refer to earlier nodes, so no pass needs to recurse.

mod axis;
mod check;
mod expand;
mod precision;

use std::ops::Range;

pub use axis::Axis;
pub(crate) use axis::{as_tile, split};
pub(crate) use precision::Precisions;

use crate::element::{ElementType, Number};
use crate::scalar::{Precision, Reduction, ScalarOp};
use crate::schedule::Pipeline;

/// The most elements that an [`Op::Top`] gives for a row, which a block's shared memory must hold twice over.
pub const MAX_TOP: usize = 1024;

/// One variant of a kernel.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The kernel's Rust name.
    pub name: String,
    /// The names of the axes that [`Axis::Named`] indexes.
    pub axis_names: Vec<String>,
    /// The tensors and numbers of this variant, in the order in which a launch takes them.
    pub parameters: Vec<Parameter>,
    /// The tiles, each after its operands.
    pub nodes: Vec<Node>,
    /// The writes, one for each `Out` and at most one for each `InOut`.
    pub stores: Vec<Store>,
    /// The `#[pipeline]` attributes.
    pub pins: Vec<Pin>,
    /// The precision of every operation, if the kernel sets one.
    pub math: Option<Precision>,
}

impl Graph {
    /// The node under any transposes, and whether they leave it flipped.
    pub(crate) fn untransposed(&self, mut id: NodeId) -> (NodeId, bool) {
        let mut flipped = false;
        while let Op::Transpose(inner) = self.nodes[id.0].op {
            (id, flipped) = (inner, !flipped);
        }
        (id, flipped)
    }

    /// Whether a store's output is a vector, and its points are a column.
    pub(crate) fn writes_column_to_vector(&self, store: &Store) -> bool {
        self.parameters[store.parameter].shape.len() == 1
            && (store.scatter.is_some() || *split(&self.nodes[store.value.0].shape).1 != Axis::One)
    }
}

/// A value given at launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its Rust name.
    pub name: String,
    /// What the kernel may do with it.
    pub role: Role,
    /// Its element type.
    pub element: ElementType,
    /// Its axes as declared: one for a vector, none for a number.
    pub shape: Vec<Axis>,
}

/// What a kernel may do with a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A tensor that is read.
    In,
    /// A tensor that is read, and is 2:4 sparse along its last axis.
    Sparse,
    /// A tensor that is written.
    Out,
    /// A tensor that is read as it was before the launch, and written.
    InOut,
    /// A run-time number.
    Number,
}

/// The position of a node in [`Graph::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// A tile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// How it is computed.
    pub op: Op,
    /// Its element type.
    pub element: ElementType,
    /// Its axes: batch axes, if any, then rows and columns.
    pub shape: Vec<Axis>,
}

/// How a tile is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The tensor parameter at this position; a vector is a row.
    Load(usize),
    /// The number parameter at this position.
    Number(usize),
    /// A constant.
    Constant(Number),
    /// An axis's extent, as `i64`.
    Extent(Axis),
    /// Each element's row, as `i64`.
    RowIndex,
    /// Each element's column, as `i64`.
    ColumnIndex,
    /// Each element's position along the batch axis at this place, counted from the last, as `i64`.
    BatchIndex(usize),
    /// An operation on each element. Operands broadcast to the node's shape.
    Map(ScalarOp, Vec<NodeId>),
    /// The last two axes exchanged.
    Transpose(NodeId),
    /// The matrix product of `(…, M, K)` and `(…, K, N)`.
    Product(Factors),
    /// Each row's group, as a column of checked positions: the first entry of a row of integers, the groups' ends, that
    /// is above the row's number, or else -1. An end that falls, or passes the last row, is reported against the
    /// parameter at the given position.
    GroupIndex(NodeId, usize),
    /// A reduction of a tile; [`Reduction::Pick`] has a column of checked positions as its second operand.
    Reduce(Reduction, Over, NodeId, Option<NodeId>),
    /// The sum, maximum or minimum of a tile along the batch axis at this place, counted from the last.
    ReduceBatch(Reduction, usize, NodeId),
    /// The sum of each element and those before it in its row.
    CumSum(NodeId),
    /// The largest elements of each row, in [`Reduction::ArgMax`]'s order, one for each of the node's columns. A row that
    /// has too few ends in the type's lowest value.
    Top(NodeId),
    /// The `i64` positions of the elements of an [`Op::Top`], or -1 where the row has too few.
    TopPositions(NodeId),
    /// For keys, weights and a column of targets: the `i64` position at which a row's positive weights, taken in the
    /// order of an [`Op::Top`] of its keys, first add up to its target. Failing that it is the last one's, or else -1.
    Cutoff([NodeId; 3]),
    /// The `i64` positions that put each row of checked keys in ascending order, with equals as they were and -1 last.
    SortOrder(NodeId),
    /// For each key that a row of checked keys could have, the `i64` number of them that are from 0 up to it.
    KeyEnds(NodeId),
    /// For each of the node's rows, the sum of a tile's rows that a column of checked positions sends there.
    ScatterSum(NodeId, NodeId),
    /// An integer tile as `i64` positions along an axis. A negative one, or one past the end, becomes -1; the
    /// latter is reported against the parameter at the given position.
    CheckedIndex(NodeId, Axis, usize),
    /// The rows of a tile that a column of checked positions names; zeros for -1.
    Gather(NodeId, NodeId),
    /// A tile's columns, cycled to fill the node's.
    Repeat(NodeId),
    /// Adjacent blocks of this many columns, exchanged.
    SwapColumns(NodeId, usize),
    /// Rows of distinct `i64`s, in ascending order, whose high halves are keys along an axis. Only a graph that the
    /// planner has expanded has this and the next two.
    Sorted(NodeId, Axis),
    /// How many elements of its row of an [`Op::Sorted`] are below each element of a tile.
    CountBelow(NodeId, NodeId),
    /// For each row, the sum of a run of a tile's rows.
    RunSum(Run),
}

/// Some rows of a tile, for each row of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// The tile.
    pub tile: NodeId,
    /// If the run is one of this row's elements, and the low 32 bits of each name a row of the tile.
    pub order: Option<NodeId>,
    /// Columns of `i64`s: the first of the run, and the one after its last.
    pub bounds: [NodeId; 2],
}

/// What a product multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Factors {
    /// The left operand and the right.
    pub operands: [NodeId; 2],
    /// For each 8-bit operand, an `f32` tile that broadcasts to it and multiplies it. With either, the sum is an `f32`.
    pub scales: [Option<NodeId>; 2],
    /// An [`Op::GroupIndex`], which picks for each row the entry of the right operand's one batch axis. The product
    /// then has no batch axes, and its rows of no group are zero.
    pub groups: Option<NodeId>,
    /// For each batch entry, the `i64` first K that it sums and the one after its last, each kept within K. The operands
    /// then have no batch axes, scales or groups.
    pub range: Option<[NodeId; 2]>,
    /// The arithmetic that it may use.
    pub mode: ProductMode,
}

impl Factors {
    /// Two operands with no scales and no groups.
    pub const fn plain(left: NodeId, right: NodeId, mode: ProductMode) -> Self {
        Self { operands: [left, right], scales: [None; 2], groups: None, range: None, mode }
    }
}

impl Op {
    /// The tiles that this one is computed from.
    pub fn operands(&self) -> Vec<NodeId> {
        let mut operands = Vec::new();
        self.clone().for_each_operand(|operand| operands.push(*operand));
        operands
    }

    fn for_each_operand(&mut self, visit: impl FnMut(&mut NodeId)) {
        match self {
            Self::Map(_, operands) => operands.iter_mut().for_each(visit),
            Self::Transpose(a)
            | Self::GroupIndex(a, _)
            | Self::ReduceBatch(_, _, a)
            | Self::CumSum(a)
            | Self::Top(a)
            | Self::TopPositions(a)
            | Self::SortOrder(a)
            | Self::KeyEnds(a)
            | Self::CheckedIndex(a, ..)
            | Self::Repeat(a)
            | Self::SwapColumns(a, _)
            | Self::Sorted(a, _) => [a].into_iter().for_each(visit),
            Self::Gather(a, b) | Self::ScatterSum(a, b) | Self::CountBelow(a, b) => [a, b].into_iter().for_each(visit),
            Self::Product(Factors { operands, scales, groups, range, .. }) => {
                let others = scales.iter_mut().flatten().chain(groups).chain(range.iter_mut().flatten());
                operands.iter_mut().chain(others).for_each(visit)
            }
            Self::Reduce(_, _, input, positions) => [input].into_iter().chain(positions).for_each(visit),
            Self::Cutoff(operands) => operands.iter_mut().for_each(visit),
            Self::RunSum(Run { tile, order, bounds }) => [tile].into_iter().chain(order).chain(bounds).for_each(visit),
            Self::Load(_)
            | Self::Number(_)
            | Self::Constant(_)
            | Self::Extent(_)
            | Self::RowIndex
            | Self::ColumnIndex
            | Self::BatchIndex(_) => {}
        }
    }
}

/// The arithmetic that a product may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ProductMode {
    /// The operands' full precision.
    #[default]
    Full,
    /// `f32` operands may be rounded to TF32.
    Tf32,
    /// FP8 products may stay in the tensor cores' short accumulator, where they are otherwise promoted to `f32` after
    /// every 128 of K.
    FastAccumulate,
}

/// The elements that a reduction folds together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Over {
    /// All the columns of a row, as in `row_sum`.
    Columns,
    /// All the rows of a column, as in `column_sum`.
    Rows,
    /// Each run of this many columns, as in `group_sum`.
    Groups(usize),
}

/// A write to an output.
#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    /// The output's position among the parameters.
    pub parameter: usize,
    /// A tile of the output's element type. A vector output takes a row or a column.
    pub value: NodeId,
    /// A column of checked positions, giving the output row for each row of `value`.
    pub scatter: Option<NodeId>,
    /// Whether it scatters by adding every row to what is there. `value` then has the output's compute type.
    pub accumulates: bool,
}

impl Store {
    /// A write of the whole output.
    pub const fn whole(parameter: usize, value: NodeId) -> Self {
        Self { parameter, value, scatter: None, accumulates: false }
    }
}

/// A `#[pipeline]` attribute, and what its statement recorded.
#[derive(Clone, Debug)]
pub struct Pin {
    /// The choices that it fixes.
    pub pipeline: Pipeline,
    /// The statement's positions in [`Graph::nodes`].
    pub nodes: Range<usize>,
    /// The statement's positions in [`Graph::stores`].
    pub stores: Range<usize>,
}
