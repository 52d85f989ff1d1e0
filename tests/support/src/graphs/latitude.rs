//! What the manual lets a device do with each node, worked out from its words and not by the planner's code.

use tile_runtime::Target;
use tile_runtime::graph::{Axis, Graph, NodeId, Op, Over};
use tile_runtime::scalar::{Precision, Reduction, ScalarOp};

use super::Case;

#[derive(Clone, Copy, Debug, Default)]
pub struct Latitude {
    /// It may be approximated.
    pub is_fast: bool,
    /// It is a multiplication that its one user may take unrounded.
    pub may_fuse: bool,
    /// It divides by `1 + exp(x)`, whose reciprocal may be flushed.
    pub is_logistic: bool,
    /// It is a product that may be summed in one accumulator with others.
    pub may_share_sum: bool,
    /// How many of its batch entries are summed, which a product may do in one accumulator.
    pub summed_entries: Option<usize>,
    /// It rounds a product's operand to 16 bits, and may do so before a factor for each row is applied.
    pub may_round_early: bool,
}

impl Case {
    pub(super) fn latitudes(&self, target: Target) -> Vec<Latitude> {
        let (graph, users) = (&self.graph, self.users());
        let (rough, jumps, per_line) = (depends_on_narrow_input(graph), could_jump(graph), once_per_line(graph));
        let mut latitudes = vec![Latitude::default(); graph.nodes.len()];
        for (at, node) in graph.nodes.iter().enumerate() {
            let by_default = rough[at] && !jumps[at] && !per_line[at];
            let is_fast = target != Target::Cpu && graph.math.map_or(by_default, |math| math == Precision::Fast);
            latitudes[at].is_fast = is_fast;
            match node.op {
                Op::Map(ScalarOp::Mul, _) => latitudes[at].may_fuse = is_fast && users[at] == 1,
                Op::Map(ScalarOp::Div | ScalarOp::Recip, ref operands) => {
                    latitudes[at].is_logistic = is_fast && is_one_plus_exp(graph, operands[operands.len() - 1]);
                }
                Op::Product(factors) if target != Target::Cpu && graph.math != Some(Precision::Exact) => {
                    for operand in factors.operands.map(|operand| origin(graph, operand)) {
                        latitudes[operand.0].may_round_early = rounds_a_scaled_row(graph, operand);
                    }
                }
                Op::Map(ScalarOp::Add, ref terms) => {
                    let terms = terms.iter().map(|&term| origin(graph, term));
                    let is_sum =
                        |id: NodeId| matches!(graph.nodes[id.0].op, Op::Product(_)) || latitudes[id.0].may_share_sum;
                    if terms.clone().all(is_sum) {
                        terms.chain([NodeId(at)]).for_each(|id| latitudes[id.0].may_share_sum = true);
                    }
                }
                _ => {}
            }
        }
        for (at, node) in graph.nodes.iter().enumerate().rev() {
            if let Op::ReduceBatch(Reduction::Sum, place, input) = node.op {
                let shape = &graph.nodes[input.0].shape;
                let entries = shape[shape.len() - 3 - place].extent(&self.extents);
                let entries = entries * latitudes[at].summed_entries.unwrap_or(1);
                let summed = &mut latitudes[origin(graph, input).0].summed_entries;
                *summed = (*summed).max((entries > 1).then_some(entries));
            }
        }
        latitudes
    }

    /// How many stores and nodes use each node, leaving out those with no elements.
    fn users(&self) -> Vec<usize> {
        let nodes = &self.graph.nodes;
        let is_empty = |shape: &[Axis]| shape.iter().any(|axis| axis.extent(&self.extents) == 0);
        let mut users = vec![0; nodes.len()];
        for store in self.graph.stores.iter().filter(|store| !is_empty(&self.graph.parameters[store.parameter].shape)) {
            users[store.value.0] += 1;
        }
        for (at, node) in nodes.iter().enumerate().rev() {
            if users[at] > 0 && !is_empty(&node.shape) {
                node.op.operands().iter().for_each(|operand| users[operand.0] += 1);
            }
        }
        users
    }
}

/// The node whose values `id` only moves.
fn origin(graph: &Graph, mut id: NodeId) -> NodeId {
    loop {
        let node = &graph.nodes[id.0];
        id = match node.op {
            Op::Transpose(inner) | Op::Repeat(inner) | Op::SwapColumns(inner, _) => inner,
            Op::Map(ScalarOp::Cast, ref inner) if graph.nodes[inner[0].0].element == node.element => inner[0],
            Op::Reduce(_, Over::Rows | Over::Columns, inner, _) if graph.nodes[inner.0].shape == node.shape => inner,
            _ => return id,
        }
    }
}

/// Whether a node casts to 16 bits a tile that was multiplied or divided by something with one value in each line.
fn rounds_a_scaled_row(graph: &Graph, id: NodeId) -> bool {
    let (node, op) = (&graph.nodes[id.0], |id: NodeId| &graph.nodes[origin(graph, id).0].op);
    let is_per_line =
        |id: &NodeId| graph.nodes[id.0].shape.last_chunk::<2>().is_some_and(|plane| plane.contains(&Axis::One));
    let is_computed = |id: &NodeId| !matches!(op(*id), Op::Constant(_) | Op::Number(_) | Op::Load(_));
    let Op::Map(ScalarOp::Cast, inner) = &node.op else { return false };
    let is_scaled = matches!(op(inner[0]), Op::Map(ScalarOp::Mul | ScalarOp::Div, factors) if factors.iter().any(|id| is_per_line(id) && is_computed(id)));
    node.element.bytes() == 2 && is_scaled
}

fn is_one_plus_exp(graph: &Graph, id: NodeId) -> bool {
    let op = |id: NodeId| &graph.nodes[origin(graph, id).0].op;
    let Op::Map(ScalarOp::Add, terms) = op(id) else { return false };
    terms.iter().any(|&term| matches!(op(term), Op::Constant(one) if one.to_f64() == 1.0))
        && terms.iter().any(|&term| matches!(op(term), Op::Map(ScalarOp::Exp | ScalarOp::Exp2, _)))
}

fn depends_on_narrow_input(graph: &Graph) -> Vec<bool> {
    let mut depends: Vec<bool> = Vec::new();
    for node in &graph.nodes {
        let is_narrow_input = matches!(node.op, Op::Load(_) | Op::Number(_)) && node.element.is_narrow_float();
        depends.push(is_narrow_input || node.op.operands().iter().any(|operand| depends[operand.0]));
    }
    depends
}

/// Whether each node's result reaches a comparison, a rounding, an integer or a position.
fn could_jump(graph: &Graph) -> Vec<bool> {
    let mut reaches = vec![false; graph.nodes.len()];
    for (at, node) in graph.nodes.iter().enumerate().rev() {
        let rounds = matches!(node.op, Op::Map(ScalarOp::Floor | ScalarOp::Ceil | ScalarOp::RoundTiesEven, _));
        if reaches[at] || rounds || !node.element.is_float() {
            node.op.operands().iter().for_each(|operand| reaches[operand.0] = true);
        }
    }
    reaches
}

/// Whether each node is a map that is computed once for each row, column or group.
fn once_per_line(graph: &Graph) -> Vec<bool> {
    let plane = |id: NodeId| graph.nodes[id.0].shape.last_chunk::<2>();
    let maps = || {
        let ids = graph.nodes.iter().enumerate();
        ids.filter_map(
            |(at, node)| if let Op::Map(_, operands) = &node.op { Some((NodeId(at), operands)) } else { None },
        )
    };
    let mut follows_reduction = vec![false; graph.nodes.len()];
    for (id, operands) in maps() {
        let is_reduced =
            |operand: NodeId| matches!(graph.nodes[operand.0].op, Op::Reduce(..)) || follows_reduction[operand.0];
        follows_reduction[id.0] = operands.iter().any(|&operand| is_reduced(operand) && plane(operand) == plane(id));
    }
    let mut is_broadcast = vec![false; graph.nodes.len()];
    for (id, operands) in maps().rev() {
        for &operand in operands {
            is_broadcast[operand.0] |= is_broadcast[id.0] || plane(operand) != plane(id);
        }
    }
    let mut once = vec![false; graph.nodes.len()];
    maps().for_each(|(id, _)| once[id.0] = follows_reduction[id.0] || is_broadcast[id.0]);
    once
}
