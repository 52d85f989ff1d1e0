//! Tile operations without their types. The typed layer has already checked the shapes and element types.

mod reductions;

use std::collections::BTreeMap;

use super::recorder::{Recorder, step};
use crate::PlanError;
use crate::element::{ElementType, Number};
use crate::graph::{Axis, Factors, Node, NodeId, Op, Parameter, ProductMode, Role, Store, as_tile, split};
use crate::scalar::ScalarOp;

/// A node of one recording.
#[derive(Clone, Copy, Debug)]
pub(super) struct Handle {
    pub(super) recording: u64,
    pub(super) node: NodeId,
}

/// A parameter of one recording.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    recording: u64,
    parameter: usize,
}

type Recorded = Result<NodeId, PlanError>;

/// The serial of no recording.
const NOWHERE: u64 = 0;

fn recorded(build: impl FnOnce(&mut Recorder) -> Recorded) -> Handle {
    let handle = step(|recorder| build(recorder).map(|id| recorder.handle(id)));
    handle.unwrap_or(Handle { recording: NOWHERE, node: NodeId(0) })
}

/// Adds a parameter to the kernel.
pub(super) fn declare(name: &str, role: Role, element: ElementType, shape: Vec<Axis>) -> Slot {
    let declared = step(|recorder| {
        let parameter = recorder.declare(Parameter { name: name.into(), role, element, shape });
        Ok(Slot { recording: recorder.handle(NodeId(0)).recording, parameter })
    });
    declared.unwrap_or(Slot { recording: NOWHERE, parameter: 0 })
}

impl Slot {
    fn position(self, recorder: &Recorder) -> Result<usize, PlanError> {
        recorder.id(Handle { recording: self.recording, node: NodeId(0) }).map(|_| self.parameter)
    }

    /// The parameter's value at the start of the launch.
    pub(super) fn load(self) -> Handle {
        recorded(|recorder| {
            let position = self.position(recorder)?;
            let Parameter { role, element, ref shape, .. } = *recorder.parameter(position);
            let op = if role == Role::Number { Op::Number(position) } else { Op::Load(position) };
            recorder.add(Node { op, element, shape: as_tile(shape) })
        })
    }

    /// Writes `value`, broadcast to the output's shape.
    pub(super) fn store(self, value: Handle) {
        step(|recorder| {
            let (parameter, value) = (self.position(recorder)?, recorder.id(value)?);
            let is_column = recorder[value].shape[0] != Axis::One;
            let value = broadcast(recorder, value, output_shape(recorder.parameter(parameter), is_column))?;
            recorder.store(Store::whole(parameter, value))
        });
    }

    /// Writes `value` to the output's `rows`, or adds it to them.
    pub(super) fn scatter(self, value: Handle, rows: Handle, accumulates: bool) {
        step(|recorder| {
            let (parameter, value) = (self.position(recorder)?, recorder.id(value)?);
            let mut shape = output_shape(recorder.parameter(parameter), true);
            let rows = checked_positions(recorder, rows, row_axis(&shape).clone(), Some(parameter))?;
            *row_axis_mut(&mut shape) = row_axis(&recorder[rows].shape).clone();
            let value = broadcast(recorder, value, shape)?;
            recorder.store(Store { parameter, value, scatter: Some(rows), accumulates })
        });
    }
}

/// An output's shape as a tile's. A vector is a row, unless it `is_column`.
fn output_shape(output: &Parameter, is_column: bool) -> Vec<Axis> {
    match &output.shape[..] {
        [length] if is_column => vec![length.clone(), Axis::One],
        shape => as_tile(shape),
    }
}

impl Handle {
    /// A node with no operands.
    pub(super) fn leaf(op: Op, element: ElementType, shape: Vec<Axis>) -> Self {
        recorded(|recorder| recorder.add(Node { op, element, shape }))
    }

    pub(super) fn constant(number: Number) -> Self {
        recorded(|recorder| constant(recorder, number))
    }

    /// The value, if it is the same at every launch.
    pub(super) fn as_constant(self) -> Option<Number> {
        step(|recorder| Ok(constant_at(recorder, recorder.id(self)?)))?
    }

    /// `op` on each element of the operands, which broadcast together.
    pub(super) fn map(op: ScalarOp, element: ElementType, operands: &[Self]) -> Self {
        recorded(|recorder| {
            let operands = operands.iter().map(|&operand| recorder.id(operand)).collect::<Result<_, _>>()?;
            map(recorder, op, element, operands)
        })
    }

    pub(super) fn cast(self, element: ElementType) -> Self {
        recorded(|recorder| cast(recorder, recorder.id(self)?, element))
    }

    pub(super) fn broadcast(self, shape: Vec<Axis>) -> Self {
        recorded(|recorder| broadcast(recorder, recorder.id(self)?, shape))
    }

    pub(super) fn transpose(self) -> Self {
        recorded(|recorder| transpose(recorder, recorder.id(self)?))
    }

    pub(super) fn repeat(self, columns: Axis) -> Self {
        recorded(|recorder| reshaped(recorder, recorder.id(self)?, Op::Repeat, |shape| set_columns(shape, columns)))
    }

    pub(super) fn swap_columns(self, width: usize) -> Self {
        recorded(|recorder| reshaped(recorder, recorder.id(self)?, |input| Op::SwapColumns(input, width), |_| ()))
    }

    pub(super) fn product(self, right: Self, element: ElementType, mode: ProductMode) -> Self {
        recorded(|recorder| {
            let (left, right) = (recorder.id(self)?, recorder.id(right)?);
            let shape = outer(&recorder[left].shape, &recorder[right].shape);
            // A generic kernel may ask for a mode whatever its type.
            let concerned = match mode {
                ProductMode::Tf32 => recorder[left].element == ElementType::F32,
                _ => recorder[left].element.is_fp8(),
            };
            let factors = Factors::plain(left, right, if concerned { mode } else { ProductMode::Full });
            recorder.add(Node { op: Op::Product(factors), element, shape })
        })
    }

    /// This product, with scales on the operand on one side.
    pub(super) fn with_scales(self, side: usize, scales: Self) -> Self {
        self.amended(|recorder, factors, node| {
            factors.scales[side] = Some(cast(recorder, recorder.id(scales)?, ElementType::F32)?);
            node.element = ElementType::F32;
            Ok(())
        })
    }

    /// This product, taking for each row the entry of its one batch axis that the row's group names.
    pub(super) fn with_groups(self, ends: Self) -> Self {
        self.amended(|recorder, factors, node| {
            node.shape.remove(0);
            factors.groups = Some(group_index(recorder, ends, row_axis(&node.shape).clone())?);
            Ok(())
        })
    }

    /// This product for each group of its K, as a batch axis of that many `groups`.
    pub(super) fn with_depth_groups(self, ends: Self, groups: Axis, depth: Axis) -> Self {
        use ElementType::{Bool, I64};
        let (entries, one) = (vec![groups, Axis::One, Axis::One], Self::constant(Number::from_i64(I64, 1)));
        let group = Self::positions_in(&entries);
        let [start, end] =
            [Self::map(ScalarOp::Sub, I64, &[group, one]), group].map(|group| ends.transpose().gather(group).cast(I64));
        let [falls, passes] =
            [[end, start], [Self::extent(depth), end]].map(|pair| Self::map(ScalarOp::Lt, Bool, &pair));
        // As a position among one entry, a bad end is a fault. It then is -1, and otherwise 0, which changes no end.
        let checked = Self::map(ScalarOp::Or, Bool, &[falls, passes]).cast(I64).checked(1, ends);
        let end = Self::map(ScalarOp::Add, I64, &[end, checked]);
        self.amended(|recorder, factors, node| {
            node.shape.insert(0, entries[0].clone());
            factors.range = Some([recorder.id(start)?, recorder.id(end)?]);
            Ok(())
        })
    }

    fn amended(self, amend: impl FnOnce(&mut Recorder, &mut Factors, &mut Node) -> Result<(), PlanError>) -> Self {
        recorded(|recorder| {
            let mut node = recorder[recorder.id(self)?].clone();
            let Op::Product(mut factors) = node.op else { unreachable!("only a product is amended") };
            amend(recorder, &mut factors, &mut node)?;
            recorder.add(Node { op: Op::Product(factors), ..node })
        })
    }

    /// For each row of whatever it is combined with, the row of this tile that its group names.
    pub(super) fn by_group(self, ends: Self) -> Self {
        recorded(|recorder| {
            let (input, index) = (recorder.id(self)?, group_index(recorder, ends, Axis::One)?);
            let shape = outer(&recorder[index].shape, &recorder[input].shape);
            recorder.add(Node { op: Op::Gather(input, index), element: recorder[input].element, shape })
        })
    }

    pub(super) fn gather(self, rows: Self) -> Self {
        recorded(|recorder| {
            let input = recorder.id(self)?;
            let axis = row_axis(&recorder[input].shape).clone();
            let rows = checked_positions(recorder, rows, axis, recorder.origin(input))?;
            let shape = outer(&recorder[rows].shape, &recorder[input].shape);
            recorder.add(Node { op: Op::Gather(input, rows), element: recorder[input].element, shape })
        })
    }

    /// What this tile, which broadcasts to `other`, becomes when `other` is gathered.
    pub(super) fn gather_beside(self, other: Self, rows: Self) -> Self {
        let spread = step(|recorder| {
            let mut shape = recorder[recorder.id(self)?].shape.clone();
            let is_uniform = *row_axis(&shape) == Axis::One;
            row_axis_mut(&mut shape).clone_from(row_axis(&recorder[recorder.id(other)?].shape));
            Ok((!is_uniform).then_some(shape))
        });
        spread.flatten().map_or(self, |shape| self.broadcast(shape).gather(rows))
    }

    /// This integer as a position among so many `entries`, or -1. One past the end is reported against the tensor that
    /// `given` was computed from.
    pub(super) fn checked(self, entries: usize, given: Self) -> Self {
        recorded(|recorder| {
            let (index, blamed) = (recorder.id(self)?, recorder.origin(recorder.id(given)?).unwrap_or(0));
            recorder
                .add(index_node(Op::CheckedIndex(index, Axis::Const(entries), blamed), recorder[index].shape.clone()))
        })
    }

    /// Each element's position in `shape`, counted row by row.
    pub(super) fn positions_in(shape: &[Axis]) -> Self {
        let along = |(at, axis): (usize, &Axis)| {
            let place = shape.len() - 1 - at;
            let op =
                [Op::ColumnIndex, Op::RowIndex].into_iter().nth(place).unwrap_or_else(|| Op::BatchIndex(place - 2));
            let own = [vec![axis.clone()], vec![Axis::One; place]].concat();
            (Self::leaf(op, ElementType::I64, as_tile(&own)), axis.clone())
        };
        let positions = shape.iter().enumerate().filter(|(_, axis)| **axis != Axis::One).map(along);
        let flat = positions.reduce(|(outer, _), (inner, axis)| {
            let start = Self::map(ScalarOp::Mul, ElementType::I64, &[outer, Self::extent(axis.clone())]);
            (Self::map(ScalarOp::Add, ElementType::I64, &[start, inner]), axis)
        });
        flat.map_or_else(|| Self::constant(Number::zero(ElementType::I64)), |(flat, _)| flat).broadcast(shape.to_vec())
    }

    pub(super) fn extent(axis: Axis) -> Self {
        Self::leaf(Op::Extent(axis), ElementType::I64, scalar_shape())
    }
}

fn scalar_shape() -> Vec<Axis> {
    vec![Axis::One; 2]
}

fn index_node(op: Op, shape: Vec<Axis>) -> Node {
    Node { op, element: ElementType::I64, shape }
}

fn row_axis(shape: &[Axis]) -> &Axis {
    split(shape).1
}

fn row_axis_mut(shape: &mut [Axis]) -> &mut Axis {
    &mut shape[shape.len() - 2]
}

fn column_axis(shape: &[Axis]) -> &Axis {
    split(shape).2
}

fn set_columns(shape: &mut [Axis], columns: Axis) {
    shape[shape.len() - 1] = columns;
}

/// The shape that covers two shapes which broadcast together.
fn join(first: &[Axis], second: &[Axis]) -> Vec<Axis> {
    let (long, short) = if first.len() >= second.len() { (first, second) } else { (second, first) };
    let mut shape = long.to_vec();
    for (axis, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        // Scalar code can combine groups of two widths, which then meet in the axis that both divide.
        let common = divided_axes(axis).find(|&divided| divided_axes(other).any(|other| other == divided));
        *axis = match (&*axis, other) {
            (Axis::One, wider) | (wider, Axis::One) => wider,
            _ => common.unwrap_or(axis),
        }
        .clone();
    }
    shape
}

/// An axis, the one that it groups, and so on.
fn divided_axes(axis: &Axis) -> impl Iterator<Item = &Axis> {
    std::iter::successors(Some(axis), |axis| if let Axis::Groups(grouped, _) = axis { Some(grouped) } else { None })
}

/// The batch axes of both shapes, the rows of the first and the columns of the second.
fn outer(first: &[Axis], second: &[Axis]) -> Vec<Axis> {
    let mut shape = join(split(first).0, split(second).0);
    shape.extend([row_axis(first).clone(), column_axis(second).clone()]);
    shape
}

fn constant(recorder: &mut Recorder, number: Number) -> Recorded {
    recorder.add(Node { op: Op::Constant(number), element: number.element, shape: scalar_shape() })
}

fn constant_at(recorder: &Recorder, id: NodeId) -> Option<Number> {
    if let Op::Constant(number) = recorder[id].op { Some(number) } else { None }
}

fn map(recorder: &mut Recorder, op: ScalarOp, element: ElementType, operands: Vec<NodeId>) -> Recorded {
    // A branch may depend on it, and generic scalar code writes constants as `f64`, which must not reach an `f32` kernel.
    let numbers: Option<Vec<_>> = operands.iter().map(|&operand| constant_at(recorder, operand)).collect();
    if let Some(number) = numbers.and_then(|numbers| op.evaluate(element, &numbers)) {
        return constant(recorder, number);
    }
    let shape = operands.iter().fold(scalar_shape(), |shape, &operand| join(&shape, &recorder[operand].shape));
    let operands =
        operands.into_iter().map(|operand| with_rows(recorder, operand, row_axis(&shape))).collect::<Result<_, _>>()?;
    recorder.add(Node { op: Op::Map(op, operands), element, shape })
}

fn group_index(recorder: &mut Recorder, ends: Handle, rows: Axis) -> Recorded {
    let ends = recorder.id(ends)?;
    recorder.add(index_node(Op::GroupIndex(ends, recorder.origin(ends).unwrap_or(0)), vec![rows, Axis::One]))
}

/// `id`, recorded again over these rows if it is [waiting for some](Recorder::awaits_rows).
fn with_rows(recorder: &mut Recorder, id: NodeId, rows: &Axis) -> Recorded {
    let (mut waiting, mut open) = (BTreeMap::new(), vec![id]);
    while let Some(id) = open.pop() {
        if *rows != Axis::One && recorder.awaits_rows(id) && waiting.insert(id, id).is_none() {
            open.extend(recorder[id].op.operands());
        }
    }
    for id in Vec::from_iter(waiting.keys().copied()) {
        let mut node = recorder[id].clone();
        row_axis_mut(&mut node.shape).clone_from(rows);
        match &mut node.op {
            Op::Map(_, operands) => operands.iter_mut().for_each(|id| *id = *waiting.get(id).unwrap_or(id)),
            Op::Gather(_, index) => *index = waiting[index],
            _ => {}
        }
        waiting.insert(id, recorder.add(node)?);
    }
    Ok(*waiting.get(&id).unwrap_or(&id))
}

fn cast(recorder: &mut Recorder, input: NodeId, element: ElementType) -> Recorded {
    if recorder[input].element == element { Ok(input) } else { map(recorder, ScalarOp::Cast, element, vec![input]) }
}

fn broadcast(recorder: &mut Recorder, input: NodeId, shape: Vec<Axis>) -> Recorded {
    let input = with_rows(recorder, input, row_axis(&shape))?;
    if recorder[input].shape == shape {
        return Ok(input);
    }
    recorder.add(Node { op: Op::Map(ScalarOp::Cast, vec![input]), element: recorder[input].element, shape })
}

/// A node that moves the elements of `input` into an edited shape.
fn reshaped(
    recorder: &mut Recorder,
    input: NodeId,
    op: impl FnOnce(NodeId) -> Op,
    edit: impl FnOnce(&mut [Axis]),
) -> Recorded {
    let mut shape = recorder[input].shape.clone();
    edit(&mut shape);
    recorder.add(Node { op: op(input), element: recorder[input].element, shape })
}

fn transpose(recorder: &mut Recorder, input: NodeId) -> Recorded {
    match recorder[input].op {
        Op::Transpose(original) => Ok(original),
        _ => reshaped(recorder, input, Op::Transpose, |shape| shape.swap(shape.len() - 2, shape.len() - 1)),
    }
}

/// A row or column of integers as a column of positions along `axis`. One past the end is reported against the
/// tensor that it was computed from or, failing that, against the tensor that is `indexed`.
fn checked_positions(recorder: &mut Recorder, positions: Handle, axis: Axis, indexed: Option<usize>) -> Recorded {
    let mut positions = recorder.id(positions)?;
    if *column_axis(&recorder[positions].shape) != Axis::One {
        positions = transpose(recorder, positions)?;
    }
    let blamed = recorder.origin(positions).or(indexed).unwrap_or(0);
    recorder.add(index_node(Op::CheckedIndex(positions, axis, blamed), recorder[positions].shape.clone()))
}
