//! What fusion depends on, of all that a call's sizes say.

use rustc_hash::FxHashMap;

use crate::PlanError;
use crate::element::ElementType;
use crate::graph::{Axis, Graph, Node, NodeId, Op, split};
use crate::problem::{Problem, TensorLayout};
use crate::target::Target;

/// Stands for every extent of a named axis from 2 up.
const MANY: usize = 1 << 10;
/// Positions up to this leave 32 bits room for padding.
const MAX_ORDERED: usize = 1 << 30;

/// The distinct axes and shapes of a graph. An outline refers to an axis by its position here.
pub struct Axes {
    axes: Vec<Axis>,
    positions: FxHashMap<Axis, usize>,
    /// Whether each axis's extent is compiled in.
    is_constant: Vec<bool>,
    shapes: Vec<Vec<usize>>,
    /// The columns and the width of each `swap_columns`.
    swaps: Vec<(usize, usize)>,
    /// The axes whose positions are kept in 32 bits, to be put in order.
    ordered: Vec<usize>,
    /// Each product of 8-bit integers, with its K, and the deepest K whose sum fits an `i32` whatever the operands.
    byte_products: Vec<(NodeId, usize, usize)>,
}

/// The calls that share an outline.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ShapeClass {
    /// For each axis: its extent if that is 0, 1 or compiled in, and otherwise a stand-in.
    pub extents: Vec<usize>,
    /// Each axis that a tensor is broadcast along by a stride of 0: the tensor's position, then the axis's.
    pub broadcasts: Vec<(usize, usize)>,
    /// The products of 8-bit integers whose sums could wrap.
    pub may_wrap: Vec<NodeId>,
    /// The parameters whose old values are copied before anything is written.
    pub snapshots: Vec<usize>,
    /// Whether the device has no approximations.
    pub is_exact: bool,
}

impl Axes {
    pub fn of(graph: &Graph) -> Self {
        let (axes, positions, is_constant, shapes, swaps, ordered, byte_products) = Default::default();
        let mut all = Self { axes, positions, is_constant, shapes, swaps, ordered, byte_products };
        all.add(&Axis::One);
        graph.parameters.iter().flat_map(|parameter| &parameter.shape).for_each(|axis| _ = all.add(axis));
        for (position, node) in graph.nodes.iter().enumerate() {
            let shape: Vec<usize> = node.shape.iter().map(|axis| all.add(axis)).collect();
            match &node.op {
                Op::Extent(axis) | Op::CheckedIndex(_, axis, _) => _ = all.add(axis),
                Op::SwapColumns(_, width) => all.swaps.push((*split(&shape).2, *width)),
                Op::Repeat(tile) => all.is_constant[all.positions[split(&graph.nodes[tile.0].shape).2]] = true,
                &Op::Top(row) | &Op::Cutoff([row, ..]) => {
                    all.ordered.push(all.positions[split(&graph.nodes[row.0].shape).2])
                }
                Op::Sorted(_, keys) => {
                    let keys = all.add(keys);
                    all.ordered.extend([*split(&shape).2, keys]);
                }
                Op::Product(factors) => {
                    let [left, right] = factors.operands.map(|operand| &graph.nodes[operand.0]);
                    let largest = |operand: &Node| match operand.element {
                        ElementType::I8 => 128,
                        ElementType::U8 => 255,
                        _ => 0,
                    };
                    let deepest = (i32::MAX as usize).checked_div(largest(left) * largest(right));
                    let depth = all.positions[split(&left.shape).2];
                    all.byte_products.extend(deepest.map(|deepest| (NodeId(position), depth, deepest)));
                }
                _ => {}
            }
            all.shapes.push(shape);
        }
        all.shapes.sort_unstable();
        all.shapes.dedup();
        all
    }

    fn add(&mut self, axis: &Axis) -> usize {
        *self.positions.entry(axis.clone()).or_insert_with(|| {
            self.axes.push(axis.clone());
            self.is_constant.push(axis.is_fixed());
            self.axes.len() - 1
        })
    }

    pub fn position(&self, axis: &Axis) -> usize {
        self.positions[axis]
    }

    /// The extent of each axis in a call, once its tensors are seen to suit the graph.
    pub fn extents(&self, graph: &Graph, problem: &Problem) -> Result<Vec<usize>, PlanError> {
        let named = problem.extents(graph)?;
        problem.check(graph)?;
        let extents: Vec<usize> = self.axes.iter().map(|axis| axis.extent(&named)).collect();
        for shape in self.shapes.iter().map(|shape| shape.iter().map(|&axis| extents[axis])) {
            if !TensorLayout::is_addressable(shape.clone()) {
                return Err(PlanError::TooLarge { name: graph.name.clone(), shape: shape.collect() });
            }
        }
        if let Some(&axis) = self.ordered.iter().find(|&&axis| extents[axis] > MAX_ORDERED) {
            let (axis, extent) = (self.axes[axis].spelled(&graph.axis_names), extents[axis]);
            return Err(PlanError::TooLongToOrder { axis, extent, limit: MAX_ORDERED });
        }
        match self.swaps.iter().find(|&&(axis, width)| !extents[axis].is_multiple_of(width.saturating_mul(2))) {
            Some(&(axis, width)) => {
                let (axis, extent) = (self.axes[axis].spelled(&graph.axis_names), extents[axis]);
                Err(PlanError::UnpairedColumns { width, axis, extent })
            }
            None => Ok(extents),
        }
    }

    /// The class of a call whose axes have these extents.
    pub fn class(&self, extents: &[usize], problem: &Problem) -> ShapeClass {
        let stand_in = |((axis, &extent), &is_constant): ((&Axis, _), _)| match axis {
            _ if is_constant || extent <= 1 => extent,
            Axis::Groups(..) => MANY / 2,
            _ => MANY,
        };
        let broadcasts = problem.tensors.iter().enumerate().flat_map(|(tensor, layout)| {
            let is_broadcast = |&axis: &usize| layout.strides[axis] == 0 && layout.shape[axis] > 1;
            (0..layout.shape.len()).filter(is_broadcast).map(move |axis| (tensor, axis))
        });
        let too_deep = self.byte_products.iter().filter(|&&(_, depth, deepest)| extents[depth] > deepest);
        ShapeClass {
            extents: self.axes.iter().zip(extents).zip(&self.is_constant).map(stand_in).collect(),
            broadcasts: broadcasts.collect(),
            may_wrap: too_deep.map(|&(product, ..)| product).collect(),
            snapshots: Vec::new(),
            is_exact: problem.target == Target::Cpu,
        }
    }
}
