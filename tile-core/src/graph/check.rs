//! Refuses a graph that tile code could not have recorded. Every later pass, and memory safety, rests on this.

use super::{Axis, Factors, Graph, MAX_TOP, Node, NodeId, Op, Over, Parameter, Pin, Role, Store, as_tile, split};
use crate::PlanError;
use crate::element::{ElementType, Number};
use crate::scalar::{Reduction, ScalarOp};

impl Graph {
    /// Checks that every position is in range, and that the types and axes of all nodes and stores agree.
    pub fn check(&self) -> Result<(), PlanError> {
        let refuse = |part: String| Err(PlanError::MalformedGraph { kernel: self.name.clone(), part });
        if let Some(parameter) = self.parameters.iter().find(|parameter| !self.is_valid_parameter(parameter)) {
            return refuse(format!("parameter `{}`", parameter.name));
        }
        for (position, node) in self.nodes.iter().enumerate() {
            let ordered = node.op.operands().iter().all(|operand| operand.0 < position);
            if !(ordered && node.shape.len() >= 2 && self.are_valid_axes(&node.shape) && self.is_valid_node(node)) {
                return refuse(format!("node {position}, {node:?},"));
            }
        }
        let mut stored = vec![false; self.parameters.len()];
        for store in &self.stores {
            if !self.is_valid_store(store) || std::mem::replace(&mut stored[store.parameter], true) {
                return refuse(format!("{store:?}"));
            }
        }
        let is_valid = |pin: &Pin| self.nodes.get(pin.nodes.clone()).and(self.stores.get(pin.stores.clone())).is_some();
        match self.pins.iter().position(|pin| !is_valid(pin)) {
            Some(position) => refuse(format!("pin {position}")),
            None => Ok(()),
        }
    }

    fn is_valid_axis(&self, axis: &Axis) -> bool {
        match axis {
            Axis::One | Axis::Const(_) => true,
            Axis::Named(position) => *position < self.axis_names.len(),
            Axis::Groups(axis, width) => *width > 0 && self.is_valid_axis(axis),
        }
    }

    fn are_valid_axes(&self, axes: &[Axis]) -> bool {
        axes.iter().all(|axis| self.is_valid_axis(axis))
    }

    fn is_valid_parameter(&self, parameter: &Parameter) -> bool {
        let suits_role = match parameter.role {
            Role::Number => parameter.shape.is_empty(),
            Role::Sparse => matches!(&parameter.shape[..], [.., _, columns] if *columns != Axis::One),
            _ => true,
        };
        suits_role && self.are_valid_axes(&parameter.shape)
    }

    fn is_valid_node(&self, Node { op, element, shape }: &Node) -> bool {
        let node = |id: NodeId| &self.nodes[id.0];
        let (batch, rows, columns) = split(shape);
        let parameter = |position: usize| self.parameters.get(position).filter(|found| found.element == *element);
        let keeps = |tile: NodeId, rows: &Axis, columns: &Axis| {
            let (own_batch, own_rows, own_columns) = split(&node(tile).shape);
            broadcasts(own_batch, batch) && own_rows == rows && own_columns == columns
        };
        let is_arithmetic = |tile: NodeId| {
            node(tile).element == *element && element.compute() == *element && *element != ElementType::Bool
        };
        let has_own_columns =
            |tile: NodeId| node(tile).shape.split_last().map(|own| own.1) == Some(&shape[..shape.len() - 1]);
        match *op {
            Op::Load(position) => parameter(position).is_some_and(|found| {
                matches!(found.role, Role::In | Role::Sparse | Role::InOut) && as_tile(&found.shape) == *shape
            }),
            Op::Number(position) => parameter(position).is_some_and(|found| found.role == Role::Number),
            Op::Constant(number) => number.element == *element && number.is_valid(),
            Op::Extent(ref axis) => *element == ElementType::I64 && self.is_valid_axis(axis),
            Op::RowIndex | Op::ColumnIndex => *element == ElementType::I64,
            Op::BatchIndex(place) => *element == ElementType::I64 && place < batch.len(),
            Op::Map(op, ref operands) => {
                let types: Vec<ElementType> = operands.iter().map(|&id| node(id).element).collect();
                operands.iter().all(|&id| broadcasts(&node(id).shape, shape)) && is_defined(op, &types, *element)
            }
            Op::Transpose(tile) => node(tile).element == *element && split(&node(tile).shape) == (batch, columns, rows),
            Op::Product(factors) => self.is_valid_product(factors, *element, shape),
            Op::GroupIndex(ends, blamed) => {
                let typed = node(ends).element.is_integer() && *element == ElementType::I64;
                let shaped = matches!(node(ends).shape[..], [Axis::One, _]) && matches!(shape[..], [_, Axis::One]);
                typed && shaped && blamed < self.parameters.len()
            }
            Op::Reduce(kind, over, input, positions) => {
                let (own, (_, own_rows, own_columns)) = (node(input).element, split(&node(input).shape));
                let shaped = match over {
                    Over::Columns => *columns == Axis::One && keeps(input, rows, own_columns),
                    Over::Rows => *rows == Axis::One && keeps(input, own_rows, columns),
                    Over::Groups(width) => {
                        matches!(kind, Reduction::Sum | Reduction::Max | Reduction::Min)
                            && *columns == Axis::Groups(Box::new(own_columns.clone()), width)
                            && keeps(input, rows, own_columns)
                    }
                };
                let suited = match (kind, positions) {
                    (Reduction::Pick, Some(id)) => over == Over::Columns && self.are_positions(id, own_columns, shape),
                    (Reduction::Pick, None) | (_, Some(_)) => false,
                    (Reduction::LogSumExp, _) => own.is_float(),
                    _ => own != ElementType::Bool,
                };
                let result = if kind.extreme().is_some() { ElementType::I64 } else { own };
                shaped && suited && own == own.compute() && result == *element
            }
            Op::CheckedIndex(index, ref axis, blamed) => {
                let typed =
                    node(index).element.is_integer() && *element == ElementType::I64 && blamed < self.parameters.len();
                typed && self.is_valid_axis(axis) && node(index).shape == *shape
            }
            Op::Gather(tile, positions) => {
                let own_rows = split(&node(tile).shape).1;
                node(tile).element == *element
                    && keeps(tile, own_rows, columns)
                    && self.are_positions(positions, own_rows, shape)
            }
            Op::Repeat(tile) => node(tile).element == *element && keeps(tile, rows, split(&node(tile).shape).2),
            Op::SwapColumns(tile, width) => width > 0 && node(tile).element == *element && node(tile).shape == *shape,
            Op::ReduceBatch(kind, place, tile) => {
                let mut reduced = node(tile).shape.clone();
                reduced.iter_mut().rev().nth(place.saturating_add(2)).map(|axis| *axis = Axis::One).is_some()
                    && matches!(kind, Reduction::Sum | Reduction::Max | Reduction::Min)
                    && (is_arithmetic(tile) && reduced == *shape)
            }
            Op::CumSum(tile) => is_arithmetic(tile) && element.bytes() >= 4 && node(tile).shape == *shape,
            Op::Top(tile) => {
                is_arithmetic(tile) && matches!(columns, Axis::Const(1..=MAX_TOP)) && has_own_columns(tile)
            }
            Op::TopPositions(top) => {
                matches!(node(top).op, Op::Top(_)) && *element == ElementType::I64 && node(top).shape == *shape
            }
            Op::Cutoff([keys, weights, target]) => {
                let sum = node(target).element;
                (*element == ElementType::I64 && node(keys).element != ElementType::Bool)
                    && (sum.is_float() && node(weights).element.compute() == sum)
                    && [&Axis::One, split(&node(keys).shape).2].contains(&split(&node(weights).shape).2)
                    && (*columns == Axis::One && has_own_columns(keys))
                    && (broadcasts(&node(weights).shape, &node(keys).shape) && broadcasts(&node(target).shape, shape))
            }
            Op::SortOrder(keys) | Op::KeyEnds(keys) => {
                let Op::CheckedIndex(_, ref axis, _) = node(keys).op else { return false };
                let counted = if let Op::KeyEnds(_) = op { axis } else { split(&node(keys).shape).2 };
                *element == ElementType::I64 && columns == counted && has_own_columns(keys)
            }
            Op::ScatterSum(tile, positions) => {
                let (own_batch, _, own_columns) = split(&node(tile).shape);
                is_arithmetic(tile)
                    && (own_batch == batch && own_columns == columns)
                    && self.are_positions_of_rows(positions, rows, tile)
            }
            Op::Sorted(..) | Op::CountBelow(..) | Op::RunSum(_) => false,
        }
    }

    /// Whether `id` has a position along `axis` for each row of `tile`.
    fn are_positions_of_rows(&self, id: NodeId, axis: &Axis, tile: NodeId) -> bool {
        let (Node { op, shape, .. }, whole) = (&self.nodes[id.0], &self.nodes[tile.0].shape);
        matches!(op, Op::CheckedIndex(..)) && split(shape).1 == split(whole).1 && self.are_positions(id, axis, whole)
    }

    fn is_valid_product(&self, factors: Factors, element: ElementType, shape: &[Axis]) -> bool {
        let [left, right] = factors.operands.map(|id| &self.nodes[id.0]);
        let ((batch, rows, columns), (left_batch, left_rows, depth)) = (split(shape), split(&left.shape));
        let (right_batch, right_rows, right_columns) = split(&right.shape);
        let batched = match (factors.groups, right_batch) {
            (None, _) => broadcasts(right_batch, batch),
            (Some(id), [groups]) => {
                let index = &self.nodes[id.0];
                matches!(index.op, Op::GroupIndex(..))
                    && batch.is_empty()
                    && index.shape[0] == *rows
                    && self.are_positions(id, groups, shape)
            }
            _ => false,
        };
        let scalable = |(scales, operand): (Option<NodeId>, &Node)| {
            scales.map(|id| &self.nodes[id.0]).is_none_or(|scales| {
                scales.element == ElementType::F32
                    && operand.element.bytes() == 1
                    && broadcasts(&scales.shape, &operand.shape)
            })
        };
        let alike = left.element == right.element || (left.element.is_fp8() && right.element.is_fp8());
        let sum = if factors.scales == [None; 2] { left.element.product_sum() } else { ElementType::F32 };
        let is_bound = |id: NodeId| {
            let is_plain = left_batch.is_empty() && right_batch.is_empty() && factors.scales == [None; 2];
            let entries = [batch, &[Axis::One, Axis::One]].concat();
            is_plain && self.nodes[id.0].element == ElementType::I64 && self.nodes[id.0].shape == entries
        };
        (left_rows, right_rows, right_columns) == (rows, depth, columns)
            && factors.range.into_iter().flatten().all(is_bound)
            && (batched && broadcasts(left_batch, batch))
            && (alike && left.element != ElementType::Bool && sum == element)
            && factors.scales.into_iter().zip([left, right]).all(scalable)
    }

    fn is_valid_store(&self, store: &Store) -> bool {
        let (Some(output), Some(value)) = (self.parameters.get(store.parameter), self.nodes.get(store.value.0)) else {
            return false;
        };
        let mut shape = as_tile(&output.shape);
        if self.writes_column_to_vector(store) {
            shape.reverse();
        }
        if store.accumulates {
            let (batch, rows, columns) = split(&shape);
            let (own_batch, _, own_columns) = split(&value.shape);
            let is_placed = |id: NodeId| id.0 < self.nodes.len() && self.are_positions_of_rows(id, rows, store.value);
            return (output.role == Role::InOut && output.element != ElementType::Bool)
                && (output.element.compute() == value.element && (own_batch, own_columns) == (batch, columns))
                && store.scatter.is_some_and(is_placed);
        }
        let writable = matches!(output.role, Role::Out | Role::InOut) && output.element == value.element;
        let Some(id) = store.scatter else { return writable && broadcasts(&value.shape, &shape) };
        let Some(positions) = self.nodes.get(id.0) else { return false };
        let rank = shape.len();
        let rows = std::mem::replace(&mut shape[rank - 2], split(&positions.shape).1.clone());
        writable && broadcasts(&value.shape, &shape) && self.are_positions(id, &rows, &shape)
    }

    /// Whether `id` is a column of positions that were checked against `axis`, and broadcasts to `shape`.
    fn are_positions(&self, id: NodeId, axis: &Axis, shape: &[Axis]) -> bool {
        let column = &self.nodes[id.0].shape;
        let checked = match &self.nodes[self.untransposed(id).0.0].op {
            Op::CheckedIndex(_, checked, _) => checked,
            Op::GroupIndex(ends, _) => split(&self.nodes[ends.0].shape).2,
            _ => return false,
        };
        checked == axis && *split(column).2 == Axis::One && broadcasts(column, shape)
    }
}

fn is_defined(op: ScalarOp, operands: &[ElementType], result: ElementType) -> bool {
    let shared = match (op, operands) {
        (ScalarOp::Select, [ElementType::Bool, choices @ ..]) => choices,
        (ScalarOp::Select, _) => return false,
        _ => operands,
    };
    let zeros: Vec<Number> = operands.iter().map(|&element| Number::zero(element)).collect();
    shared.iter().all(|&element| element == shared[0])
        && op.evaluate(result, &zeros).is_some_and(|number| number.element == result)
}

fn broadcasts(from: &[Axis], to: &[Axis]) -> bool {
    let to = to.iter().rev().chain(std::iter::repeat(&Axis::One));
    from.iter().rev().zip(to).all(|(from, to)| from.broadcasts_to(to))
}
