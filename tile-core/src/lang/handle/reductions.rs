//! The untyped operations that combine several elements of a tile, or put them in order.

use super::{
    Handle, Recorded, broadcast, cast, checked_positions, column_axis, constant, index_node, map, recorded, reshaped,
    row_axis, row_axis_mut, scalar_shape, set_columns,
};
use crate::PlanError;
use crate::element::{ElementType, Number};
use crate::graph::{Axis, MAX_TOP, Node, NodeId, Op, Over};
use crate::lang::recorder::Recorder;
use crate::scalar::{Reduction, ScalarOp};

impl Handle {
    pub(in crate::lang) fn pick(self, columns: Self) -> Self {
        recorded(|recorder| {
            let input = recorder.id(self)?;
            let axis = column_axis(&recorder[input].shape).clone();
            let columns = checked_positions(recorder, columns, axis, recorder.origin(input))?;
            reduce(recorder, input, Reduction::Pick, Over::Columns, Some(columns))
        })
    }

    pub(in crate::lang) fn reduce(self, kind: Reduction, over: Over) -> Self {
        recorded(|recorder| reduce(recorder, recorder.id(self)?, kind, over, None))
    }

    pub(in crate::lang) fn softmax(self, over: Over) -> Self {
        recorded(|recorder| {
            let input = recorder.id(self)?;
            let element = recorder[input].element.compute();
            let input = cast(recorder, input, element)?;
            let reduced_to_at_least = |recorder: &mut Recorder, input, kind, least| {
                let reduced = reduce(recorder, input, kind, over, None)?;
                let least = constant(recorder, Number::from_f64(element, least))?;
                map(recorder, ScalarOp::Maximum, element, vec![reduced, least])
            };
            // The two bounds change only a line that is all -inf, and need no comparison, which would make `exp` exact.
            let lowest = if element == ElementType::F64 { f64::MIN } else { f32::MIN.into() };
            let largest = reduced_to_at_least(recorder, input, Reduction::Max, lowest)?;
            let below = map(recorder, ScalarOp::Sub, element, vec![input, largest])?;
            let weights = map(recorder, ScalarOp::Exp, element, vec![below])?;
            let sum = reduced_to_at_least(recorder, weights, Reduction::Sum, 1.0)?;
            let share = map(recorder, ScalarOp::Recip, element, vec![sum])?;
            map(recorder, ScalarOp::Mul, element, vec![weights, share])
        })
    }

    /// The sum divided by the number of terms, which is lower in a short last group.
    pub(in crate::lang) fn mean(self, over: Over) -> Self {
        recorded(|recorder| {
            let input = recorder.id(self)?;
            let sum = reduce(recorder, input, Reduction::Sum, over, None)?;
            let shape = &recorder[input].shape;
            let axis = if over == Over::Rows { row_axis(shape) } else { column_axis(shape) }.clone();
            let mut count = recorder.add(index_node(Op::Extent(axis), scalar_shape()))?;
            if let Over::Groups(width) = over {
                let groups = vec![Axis::One, column_axis(&recorder[sum].shape).clone()];
                let group = recorder.add(index_node(Op::ColumnIndex, groups))?;
                let width =
                    constant(recorder, Number::from_i64(ElementType::I64, width.try_into().unwrap_or(i64::MAX)))?;
                let start = map(recorder, ScalarOp::Mul, ElementType::I64, vec![group, width])?;
                let left = map(recorder, ScalarOp::Sub, ElementType::I64, vec![count, start])?;
                count = map(recorder, ScalarOp::Min, ElementType::I64, vec![left, width])?;
            }
            quotient(recorder, sum, count)
        })
    }

    /// The reduction over each axis that `shape` does not have. Those of the plane come first, since they share a launch
    /// with what makes the tile.
    pub(in crate::lang) fn reduce_to(self, kind: Reduction, shape: Vec<Axis>) -> Self {
        recorded(|recorder| {
            let mut tile = reducible(recorder, recorder.id(self)?, kind)?;
            for (place, _) in reduced_axes(&recorder[tile].shape, &shape) {
                tile = match [Over::Columns, Over::Rows].get(place) {
                    Some(&over) => reduce(recorder, tile, kind, over, None)?,
                    None => {
                        let op = |tile| Op::ReduceBatch(kind, place - 2, tile);
                        reshaped(recorder, tile, op, |shape| shape[shape.len() - 1 - place] = Axis::One)?
                    }
                };
            }
            broadcast(recorder, tile, shape)
        })
    }

    pub(in crate::lang) fn mean_to(self, shape: Vec<Axis>) -> Self {
        let sum = self.reduce_to(Reduction::Sum, shape.clone());
        recorded(|recorder| {
            let (sum, mut count) = (recorder.id(sum)?, constant(recorder, Number::from_i64(ElementType::I64, 1))?);
            for (_, axis) in reduced_axes(&recorder[recorder.id(self)?].shape, &shape) {
                let extent = recorder.add(index_node(Op::Extent(axis), scalar_shape()))?;
                count = map(recorder, ScalarOp::Mul, ElementType::I64, vec![count, extent])?;
            }
            quotient(recorder, sum, count)
        })
    }

    pub(in crate::lang) fn cumsum(self) -> Self {
        recorded(|recorder| {
            let terms = reducible(recorder, recorder.id(self)?, Reduction::Sum)?;
            reshaped(recorder, terms, Op::CumSum, |_| ())
        })
    }

    /// The values, and their positions.
    pub(in crate::lang) fn top(self, count: usize) -> [Self; 2] {
        let values = recorded(|recorder| {
            if !(1..=MAX_TOP).contains(&count) {
                return Err(PlanError::TopCount { kernel: recorder.name().into(), count, limit: MAX_TOP });
            }
            let keys = reducible(recorder, recorder.id(self)?, Reduction::Max)?;
            reshaped(recorder, keys, Op::Top, |shape| set_columns(shape, Axis::Const(count)))
        });
        let positions = recorded(|recorder| {
            let values = recorder.id(values)?;
            recorder.add(index_node(Op::TopPositions(values), recorder[values].shape.clone()))
        });
        [values, positions]
    }

    pub(in crate::lang) fn cutoff(self, weights: Self, target: Self) -> Self {
        recorded(|recorder| {
            let (keys, mut weights) = (recorder.id(self)?, recorder.id(weights)?);
            let mut shape = recorder[keys].shape.clone();
            // Narrow weights are widened as they are read.
            if let Op::Map(ScalarOp::Cast, narrow) = &recorder[weights].op
                && recorder[narrow[0]].element.compute() == recorder[weights].element
            {
                weights = narrow[0];
            }
            if *column_axis(&recorder[weights].shape) != Axis::One {
                let mut spread = recorder[weights].shape.clone();
                set_columns(&mut spread, column_axis(&shape).clone());
                weights = broadcast(recorder, weights, spread)?;
            }
            let operands = [keys, weights, recorder.id(target)?];
            set_columns(&mut shape, Axis::One);
            recorder.add(index_node(Op::Cutoff(operands), shape))
        })
    }

    /// The order of these keys, which are positions along `axis`, and the ends of their runs.
    pub(in crate::lang) fn sort(self, axis: Axis) -> [Self; 2] {
        let sorted = |op: fn(NodeId) -> Op, columns: Option<Axis>| {
            recorded(|recorder| {
                let keys = recorder.id(self)?;
                let (mut shape, blamed) = (recorder[keys].shape.clone(), recorder.origin(keys).unwrap_or(0));
                let checked = recorder.add(index_node(Op::CheckedIndex(keys, axis.clone(), blamed), shape.clone()))?;
                columns.into_iter().for_each(|columns| set_columns(&mut shape, columns));
                recorder.add(index_node(op(checked), shape))
            })
        };
        [sorted(Op::SortOrder, None), sorted(Op::KeyEnds, Some(axis.clone()))]
    }

    pub(in crate::lang) fn scatter_sum(self, rows: Self, axis: Axis) -> Self {
        let spread = recorded(|recorder| {
            let mut rows = recorder.id(rows)?;
            if *column_axis(&recorder[rows].shape) != Axis::One {
                rows = super::transpose(recorder, rows)?;
            }
            let mut shape = recorder[rows].shape.clone();
            row_axis_mut(&mut shape).clone_from(row_axis(&recorder[recorder.id(self)?].shape));
            broadcast(recorder, rows, shape)
        });
        recorded(|recorder| {
            let terms = reducible(recorder, recorder.id(self)?, Reduction::Max)?;
            let rows = checked_positions(recorder, spread, axis.clone(), recorder.origin(terms))?;
            reshaped(recorder, terms, |terms| Op::ScatterSum(terms, rows), |shape| *row_axis_mut(shape) = axis)
        })
    }
}

/// Each axis of `from` that `to` does not have, with its place counted from the last.
fn reduced_axes(from: &[Axis], to: &[Axis]) -> Vec<(usize, Axis)> {
    let is_kept = |&(place, axis): &(usize, &Axis)| axis == to.iter().rev().nth(place).unwrap_or(&Axis::One);
    from.iter().rev().enumerate().filter(|axis| !is_kept(axis)).map(|(place, axis)| (place, axis.clone())).collect()
}

/// A tile in the type in which it is reduced.
fn reducible(recorder: &mut Recorder, input: NodeId, kind: Reduction) -> Recorded {
    let own = recorder[input].element;
    cast(recorder, input, if kind == Reduction::Sum { own.product_sum() } else { own.compute() })
}

/// A sum over the `i64` number of its terms.
fn quotient(recorder: &mut Recorder, sum: NodeId, count: NodeId) -> Recorded {
    let element = recorder[sum].element;
    let count = cast(recorder, count, element)?;
    map(recorder, ScalarOp::Div, element, vec![sum, count])
}

fn reduce(recorder: &mut Recorder, input: NodeId, kind: Reduction, over: Over, position: Option<NodeId>) -> Recorded {
    let input = reducible(recorder, input, kind)?;
    let mut shape = recorder[input].shape.clone();
    match over {
        Over::Columns => set_columns(&mut shape, Axis::One),
        Over::Rows => *row_axis_mut(&mut shape) = Axis::One,
        Over::Groups(width) => {
            let groups = Axis::Groups(Box::new(column_axis(&shape).clone()), width);
            set_columns(&mut shape, groups);
        }
    }
    let element = if kind.extreme().is_some() { ElementType::I64 } else { recorder[input].element };
    recorder.add(Node { op: Op::Reduce(kind, over, input, position), element, shape })
}
