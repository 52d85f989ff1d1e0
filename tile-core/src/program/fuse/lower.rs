//! Turns one group's nodes into a program's values, by pushing coordinates from the stores down to the loads.

use std::collections::HashMap;

use super::memory::{Memories, View, broadcast, domain};
use super::partition::{Part, Partition, User};
use super::shaped::{ShapedGraph, oriented};
use crate::element::{ElementType, Number};
use crate::graph::{Axis, Factors, NodeId, Op, Over, Run, split};
use crate::program::builder::Builder;
use crate::program::{
    Access, Accumulator, Lookup, LookupKind, Product, Program, Reduce, RowIndex, Source, Step, Store, Top, ValueId,
    ValueOp,
};
use crate::scalar::ScalarOp;

/// A node at some coordinates. As an error, one that has to be lowered first, which is how recursion is avoided.
type Wanted = (NodeId, View);

struct Lowering<'a> {
    graph: &'a ShapedGraph<'a>,
    partition: &'a Partition,
    memories: &'a Memories,
    part: &'a Part,
    points: View,
    builder: Builder,
    lowered: HashMap<Wanted, ValueId>,
    unstored: Option<NodeId>,
}

/// The program, or else an [`Op::GroupIndex`] that has to be stored before it.
pub fn lower(graph: &ShapedGraph, partition: &Partition, memories: &Memories, part: &Part) -> Result<Program, NodeId> {
    let (mut domain, mut points) = domain(graph, &part.frame);
    // The axis that is folded becomes the rows, and the frame's rows one more batch dimension.
    if let Some(axis) = &part.folded {
        points[domain.batch.len()].iter_mut().for_each(|row| row.source = Source::Batch(domain.batch.len()));
        domain.batch.push(std::mem::replace(&mut domain.rows, graph.axes.position(axis)));
    }
    let (builder, lowered) = Default::default();
    let mut lowering = Lowering { graph, partition, memories, part, points, builder, lowered, unstored: None };
    lowering.builder.groups = part.row_groups.map(|index| memories.groups(graph, partition, index));
    let mut store = |&(root, flipped): &(User, bool)| loop {
        match lowering.store(root, flipped) {
            Ok(store) => break store,
            Err(wanted) => lowering.satisfy(wanted),
        }
    };
    let stores = part.roots.iter().map(&mut store).collect();
    let pipelines = part.pins.iter().map(|&pin| graph.graph.pins[pin].pipeline).collect();
    match lowering.unstored {
        Some(index) => Err(index),
        None => Ok(lowering.builder.finish(domain, stores, pipelines).tidied()),
    }
}

impl Lowering<'_> {
    fn satisfy(&mut self, wanted: Wanted) {
        let mut open = vec![wanted];
        while let Some(wanted) = open.pop() {
            match self.node(wanted.0, &wanted.1) {
                Ok(value) => drop(self.lowered.insert(wanted, value)),
                Err(first) => open.extend([wanted, first]),
            }
        }
    }

    /// The view of a member of the group.
    fn member_view(&self, shape: &[Axis], flipped: bool) -> View {
        broadcast(&oriented(&self.points, flipped), &oriented(&self.part.frame, flipped), shape)
    }

    /// The view at which the member `id` is stored.
    fn stored_view(&self, id: NodeId, shape: &[Axis], flipped: bool) -> View {
        let mut view = self.member_view(shape, flipped);
        if matches!(self.graph.op(id), Op::Top(_) | Op::TopPositions(_)) && self.partition.flipped[id.0].is_some() {
            view[shape.len() - 1] = Some(Source::Rank.into());
        }
        view
    }

    fn store(&mut self, root: User, flipped: bool) -> Result<Store, Wanted> {
        match root {
            User::Node(id) => {
                let view = self.stored_view(id, self.graph.shape(id), flipped);
                Ok(Store { access: self.memories.temporaries[&id].at(&view), value: self.operand(root, id, view)? })
            }
            User::Store(position) => {
                let store = &self.graph.graph.stores[position];
                let shape = self.graph.stored_shape(store);
                let mut view = match self.partition.cuts.contains(&(root, store.value)) {
                    true => self.member_view(&shape, flipped),
                    false => self.stored_view(store.value, &shape, flipped),
                };
                let mut value = self.broadcast_operand(root, store.value, &view, &shape)?;
                if let Some(positions) = store.scatter {
                    let position = self.broadcast_operand(root, positions, &view, &shape)?;
                    view[shape.len() - 2] = Some(Source::Value(position).into());
                }
                let view = oriented(&view, self.graph.graph.writes_column_to_vector(store));
                let access = self.memories.outputs[&store.parameter].at(&view);
                if store.accumulates {
                    let (old, element) = (self.builder.load(access.clone()), self.builder.value(value).element);
                    let old = self.builder.map(ScalarOp::Cast, element, &[old]);
                    let sum = self.builder.map(ScalarOp::Add, element, &[old, value]);
                    value = self.builder.map(ScalarOp::Cast, access.element, &[sum]);
                }
                Ok(Store { access, value })
            }
        }
    }

    fn address(&self, user: User, id: NodeId, view: &View) -> Access {
        self.memories.address(self.graph, self.partition, user, id, view)
    }

    fn operand(&mut self, user: User, id: NodeId, view: View) -> Result<ValueId, Wanted> {
        if self.graph.is_empty(id) {
            return Ok(self.builder.constant(Number::zero(self.graph.graph.nodes[id.0].element)));
        }
        if self.partition.cuts.contains(&(user, id)) {
            return Ok(self.builder.load(self.address(user, id, &view)));
        }
        let wanted = (id, view);
        self.lowered.get(&wanted).copied().ok_or(wanted)
    }

    fn broadcast_operand(&mut self, user: User, id: NodeId, view: &View, shape: &[Axis]) -> Result<ValueId, Wanted> {
        self.operand(user, id, broadcast(view, shape, self.graph.shape(id)))
    }

    /// The view of `operand`, whose batch axes broadcast to those of `id`, with the given rows and columns.
    fn with_plane(&self, id: NodeId, view: &View, operand: NodeId, plane: View) -> View {
        let (batch, rows, columns) = split(self.graph.shape(operand));
        let plane = plane.into_iter().zip([rows, columns]).map(|(at, axis)| at.filter(|_| *axis != Axis::One));
        broadcast(split(view).0, split(self.graph.shape(id)).0, batch).into_iter().chain(plane).collect()
    }

    fn node(&mut self, id: NodeId, view: &View) -> Result<ValueId, Wanted> {
        let (graph, user) = (self.graph, User::Node(id));
        let (shape, element, flipped) =
            (graph.shape(id), graph.graph.nodes[id.0].element, self.partition.flipped[id.0] == Some(true));
        let (_, row, column) = split(view);
        let zero = Number::zero(element);
        let stepped = |step| {
            let mut view = view.clone();
            view.last_mut().into_iter().flatten().for_each(|column| column.steps.push(step));
            view
        };
        let op = match *graph.op(id) {
            Op::Load(_) => return Ok(self.builder.load(self.address(user, id, view))),
            Op::Number(parameter) => ValueOp::Number(parameter),
            Op::Constant(number) => ValueOp::Constant(number),
            Op::Extent(ref axis) => match axis.is_fixed() {
                true => ValueOp::Constant(Number::from_i64(element, graph.extent(axis) as i64)),
                false => ValueOp::Extent(graph.axes.position(axis)),
            },
            Op::RowIndex => row.clone().map_or(ValueOp::Constant(zero), ValueOp::Coordinate),
            Op::ColumnIndex => column.clone().map_or(ValueOp::Constant(zero), ValueOp::Coordinate),
            Op::BatchIndex(place) => {
                let position = view.iter().rev().nth(place + 2).cloned().flatten();
                position.map_or(ValueOp::Constant(zero), ValueOp::Coordinate)
            }
            Op::Map(op, ref operands) => {
                let operands = operands.iter().map(|&operand| self.broadcast_operand(user, operand, view, shape));
                let operands: Vec<ValueId> = operands.collect::<Result<_, _>>()?;
                if let Some(is_shared) = graph.precisions.fast_division(graph.graph, id) {
                    return Ok(self.builder.fast_quotient(operands[0], operands[1], is_shared));
                }
                let fused = graph.precisions.fused_operand(graph.graph, id);
                match fused.and_then(|place| self.builder.multiply_add(op, &operands, place)) {
                    Some(value) => return Ok(value),
                    None => ValueOp::Map(op, graph.precisions.of(id), operands),
                }
            }
            Op::Transpose(tile) => return self.operand(user, tile, oriented(view, true)),
            Op::Top(_) if graph.takes_nothing(id) => ValueOp::Constant(Number::lowest(element)),
            Op::Cutoff(_) if graph.takes_nothing(id) => ValueOp::Constant(Number::from_i64(element, -1)),
            _ if graph.takes_nothing(id) => ValueOp::Constant(zero),
            Op::Product(factors) => return self.product(id, factors, view),
            Op::GroupIndex(ends, _) if graph.is_empty(ends) => ValueOp::Constant(Number::from_i64(element, -1)),
            Op::GroupIndex(..)
                if self.part.row_groups == Some(id) && row.as_ref().is_none_or(|row| *row == Source::Row.into()) =>
            {
                ValueOp::Coordinate(Source::Group.into())
            }
            Op::GroupIndex(..) => match self.memories.group_indices.get(&id) {
                Some(memory) => ValueOp::Load(memory.at(view)),
                None => {
                    self.unstored = Some(id);
                    ValueOp::Constant(zero)
                }
            },
            Op::Reduce(kind, _, input, positions) if graph.is_empty(input) => {
                let nothing = self.builder.constant(kind.identity(element));
                // Positions are still checked, although none can be followed.
                let Some(positions) = positions else { return Ok(nothing) };
                let position = self.broadcast_operand(user, positions, view, shape)?;
                return Ok(self.builder.masked(position, nothing, zero));
            }
            Op::Reduce(kind, over, input, positions) if graph.reduces_one(over, input) => {
                let only = self.broadcast_operand(user, input, view, shape)?;
                return Ok(match positions.map(|id| self.broadcast_operand(user, id, view, shape)).transpose()? {
                    Some(position) => self.builder.masked(position, only, zero),
                    None if kind.extreme().is_some() => self.builder.constant(zero),
                    None => only,
                });
            }
            Op::Reduce(kind, over, input, positions) => {
                let shape = graph.reduced_shape(id, over, input);
                let view = self.member_view(&shape, flipped);
                ValueOp::Reduce(Reduce {
                    kind,
                    over: if flipped { over.transposed() } else { over },
                    input: self.broadcast_operand(user, input, &view, &shape)?,
                    position: positions.map(|id| self.broadcast_operand(user, id, &view, &shape)).transpose()?,
                    precision: graph.precisions.of(id),
                    partial: false,
                })
            }
            Op::ReduceBatch(kind, _, tile) if graph.is_empty(tile) => ValueOp::Constant(kind.identity(element)),
            Op::ReduceBatch(kind, place, tile) => {
                let (mut own, rank) = (view.clone(), graph.shape(tile).len());
                own.splice(..0, vec![None; rank - view.len()]);
                if graph.folded_axis(place, tile).is_none() {
                    return self.operand(user, tile, own);
                }
                own[rank - 3 - place] = Some(Source::Row.into());
                let terms = self.operand(user, tile, own)?;
                return Ok(self.builder.reduce(kind, Over::Rows, terms));
            }
            Op::CumSum(tile) => ValueOp::Scan(self.operand(user, tile, view.clone())?, Over::Columns),
            Op::Top(tile) => {
                let input = self.operand(user, tile, self.member_view(graph.shape(tile), flipped))?;
                ValueOp::Top(Top { input, labels: None, over: Over::Columns, count: graph.extent(split(shape).2) })
            }
            Op::TopPositions(top) if graph.takes_nothing(top) => ValueOp::Constant(Number::from_i64(element, -1)),
            Op::TopPositions(top) => ValueOp::TopPositions(self.operand(user, top, view.clone())?),
            Op::Cutoff(operands) => {
                let (points, frame) = (self.points.clone(), &self.part.frame);
                let [keys, weights, target] =
                    operands.map(|operand| self.broadcast_operand(user, operand, &points, frame));
                ValueOp::Cutoff([keys?, weights?, target?])
            }
            Op::Sorted(entries, _) => ValueOp::Sorted(self.operand(user, entries, view.clone())?),
            Op::CountBelow(sorted, limits) => {
                let kind = LookupKind::CountBelow(self.broadcast_operand(user, limits, view, shape)?);
                let length = ValueOp::Extent(graph.axes.position(split(graph.shape(sorted)).2));
                let bounds = [ValueOp::Constant(zero), length].map(|bound| self.builder.push(bound, element));
                let elements = self.looked_up(id, view, sorted, vec![row.clone(), Some(Source::Depth.into())]);
                ValueOp::Lookup(Box::new(Lookup { elements, bounds, kind }))
            }
            Op::RunSum(Run { tile, order, bounds }) => {
                let [start, end] = bounds.map(|bound| self.broadcast_operand(user, bound, view, shape));
                let place = Some(Source::Depth.into());
                let kind =
                    LookupKind::Sum(order.map(|order| self.looked_up(id, view, order, vec![None, place.clone()])));
                let elements = self.looked_up(id, view, tile, vec![place, column.clone()]);
                ValueOp::Lookup(Box::new(Lookup { elements, bounds: [start?, end?], kind }))
            }
            Op::SortOrder(_) | Op::KeyEnds(_) | Op::ScatterSum(..) => unreachable!("the graph was expanded"),
            Op::CheckedIndex(index, ref axis, parameter) => {
                let index = self.broadcast_operand(user, index, view, shape)?;
                ValueOp::CheckedIndex { index, extent: graph.axes.position(axis), parameter }
            }
            Op::Gather(tile, positions) => {
                let position = self.broadcast_operand(user, positions, view, shape)?;
                let view = self.with_plane(id, view, tile, vec![Some(Source::Value(position).into()), column.clone()]);
                let value = self.operand(user, tile, view)?;
                let is_masked = self.is_zero_without(value, position);
                return Ok(if is_masked { value } else { self.builder.masked(position, value, zero) });
            }
            Op::Repeat(tile) => {
                let view = stepped(Step::Cycle(graph.extent(split(graph.shape(tile)).2)));
                return self.operand(user, tile, self.with_plane(id, &view, tile, view[view.len() - 2..].to_vec()));
            }
            Op::SwapColumns(tile, width) if self.partition.flipped[id.0].is_some() => {
                ValueOp::SwapColumns(self.operand(user, tile, view.clone())?, width)
            }
            Op::SwapColumns(tile, width) => return self.operand(user, tile, stepped(Step::Swap(width))),
        };
        Ok(self.builder.push(op, element))
    }

    /// The address of an operand that the node `id` goes through in memory.
    fn looked_up(&self, id: NodeId, view: &View, operand: NodeId, plane: View) -> Access {
        self.address(User::Node(id), operand, &self.with_plane(id, view, operand, plane))
    }

    fn product(&mut self, id: NodeId, factors: Factors, view: &View) -> Result<ValueId, Wanted> {
        let (graph, user, Factors { operands, scales, groups, range, mode }) = (self.graph, User::Node(id), factors);
        let ((_, row, column), along) = (split(view), Some(Source::Depth.into()));
        let planes = [vec![row.clone(), along.clone()], vec![along, column.clone()]];
        let is_grouped = |side| side == 1 && groups.is_some();
        // The view of an operand, or of something that broadcasts to it, given the source of a grouped one's batch.
        let view_of = |lowering: &Self, side: usize, tile: NodeId, group: Source| {
            let (operand, plane) = (operands[side], planes[side].clone());
            let own = match is_grouped(side) {
                true => vec![Some(group.into()); graph.shape(operand).len() - 2].into_iter().chain(plane).collect(),
                false => lowering.with_plane(id, view, operand, plane),
            };
            broadcast(&own, graph.shape(operand), graph.shape(tile))
        };
        let address = |side, tile| self.address(user, tile, &view_of(self, side, tile, Source::Group));

        let gathered = graph.gathered_operand(factors);
        let left = match gathered {
            Some((tile, ..)) => {
                let plane = vec![Some(Source::Row.into()), Some(Source::Depth.into())];
                self.address(user, tile, &self.with_plane(id, view, tile, plane))
            }
            None => address(0, operands[0]),
        };
        let in_main_loop = |side: usize| scales[side].filter(|&scales| graph.changes_along_depth(scales, side));
        let mut product = Product {
            left,
            right: address(1, operands[1]),
            depth: graph.axes.position(split(graph.shape(operands[0])).2),
            mode,
            scales: [0, 1].map(|side| in_main_loop(side).map(|scales| address(side, scales))),
            gathered: gathered.map(|(tile, index, parameter)| RowIndex {
                positions: self.address(user, index, &broadcast(view, graph.shape(id), graph.shape(index))),
                extent: graph.axes.position(split(graph.shape(tile)).1),
                parameter,
            }),
            range: range.map(|bounds| {
                bounds.map(|at| self.address(user, at, &broadcast(view, graph.shape(id), graph.shape(at))))
            }),
            formulas: [None, None],
        };
        let is_scaled_in_loop = product.is_scaled() || scales != [None, None] && graph.class.may_wrap.contains(&id);
        let element = if is_scaled_in_loop { ElementType::F32 } else { product.left.element.product_sum() };
        if self.partition.flipped[id.0] == Some(true) {
            std::mem::swap(&mut product.left, &mut product.right);
            product.scales.reverse();
        }
        let sum = self.builder.accumulator(Accumulator { element, products: vec![product] });

        let element = graph.graph.nodes[id.0].element;
        let mut value = self.builder.map(ScalarOp::Cast, element, &[sum]);
        for side in [0, 1].into_iter().filter(|&side| in_main_loop(side).is_none()) {
            let Some(scales) = scales[side] else { continue };
            let group = groups.map(|_| self.builder.push(ValueOp::Coordinate(Source::Group.into()), ElementType::I64));
            let view = view_of(self, side, scales, group.map_or(Source::Group, Source::Value));
            let mut scale = self.operand(user, scales, view)?;
            if let Some(group) = group.filter(|&group| !self.is_zero_without(scale, group)) {
                scale = self.builder.masked(group, scale, Number::zero(element));
            }
            value = self.builder.map(ScalarOp::Mul, element, &[value, scale]);
        }
        Ok(value)
    }

    /// Whether `value` is zero anyway where `position` is -1: a load at that position, perhaps cast.
    fn is_zero_without(&self, mut value: ValueId, position: ValueId) -> bool {
        while let ValueOp::Map(ScalarOp::Cast, _, operands) = &self.builder.value(value).op {
            value = operands[0];
        }
        matches!(&self.builder.value(value).op, ValueOp::Load(access) if access.values().any(|id| id == position))
    }
}
