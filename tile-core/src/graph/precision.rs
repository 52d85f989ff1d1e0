//! Decides which operations may be approximated, and which multiplications may fuse into an addition.
//!
//! Both depend on the graph alone, so a value has the same bits in every launch that computes it.

use super::{Graph, Node, NodeId, Op};
use crate::element::ElementType;
use crate::scalar::{Precision, ScalarOp};

/// How each node of a graph is computed on a GPU.
#[derive(Clone, Debug)]
pub(crate) struct Precisions {
    precisions: Vec<Precision>,
    /// How often each node is used by stores, and by nodes that reach one.
    uses: Vec<usize>,
    /// Whether each node only goes on to be rounded to an integer, so that the last bit of a tiny value is never seen.
    is_quantised: Vec<bool>,
}

impl Precisions {
    /// `math` is the precision of every node, if one is asked for.
    pub fn new(graph: &Graph, math: Option<Precision>) -> Self {
        let mut uses = vec![0; graph.nodes.len()];
        graph
            .stores
            .iter()
            .flat_map(|store| store.scatter.into_iter().chain([store.value]))
            .for_each(|id| uses[id.0] += 1);
        let mut is_quantised: Vec<bool> = uses.iter().map(|&stores| stores == 0).collect();
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            if uses[position] > 0 {
                let hides_tiny = quantises(node) || is_quantised[position] && keeps_tiny(graph, node);
                for operand in node.op.operands() {
                    uses[operand.0] += 1;
                    is_quantised[operand.0] &= hides_tiny;
                }
            }
        }
        let precisions = math.map_or_else(|| by_default(graph, &uses), |math| vec![math; uses.len()]);
        Self { precisions, uses, is_quantised }
    }

    pub fn of(&self, id: NodeId) -> Precision {
        self.precisions[id.0]
    }

    /// If a node is a division that may go through its divisor's reciprocal, whether several elements share that.
    pub fn fast_division(&self, graph: &Graph, id: NodeId) -> Option<bool> {
        let node @ Node { op: Op::Map(ScalarOp::Div, operands), element: ElementType::F32, .. } = &graph.nodes[id.0]
        else {
            return None;
        };
        let is_shared = plane(&graph.nodes[operands[1].0]) != plane(node);
        (self.of(id) == Precision::Fast || is_shared && self.is_quantised[id.0]).then_some(is_shared)
    }

    /// Which operand of an addition or subtraction is a multiplication that fuses into it, if either is.
    pub fn fused_operand(&self, graph: &Graph, id: NodeId) -> Option<usize> {
        let Node { op: Op::Map(op @ (ScalarOp::Add | ScalarOp::Sub), terms), element: ElementType::F32, .. } =
            &graph.nodes[id.0]
        else {
            return None;
        };
        let is_product = |term: &NodeId| matches!(graph.nodes[term.0].op, Op::Map(ScalarOp::Mul, _));
        // Equal products must cancel, which they would not if only one were rounded.
        if self.of(id) == Precision::Exact || *op == ScalarOp::Sub && terms.iter().all(is_product) {
            return None;
        }
        terms.iter().position(|term| is_product(term) && self.of(*term) == Precision::Fast && self.uses[term.0] == 1)
    }
}

/// Fast where a narrow input has already cost more bits, unless an error could show as a jump or would save no time.
fn by_default(graph: &Graph, uses: &[usize]) -> Vec<Precision> {
    let nodes = &graph.nodes;
    let (mut reaches_jump, mut is_broadcast) = (vec![false; nodes.len()], vec![false; nodes.len()]);
    for (position, node) in nodes.iter().enumerate().rev().filter(|&(position, _)| uses[position] > 0) {
        for (place, operand) in node.op.operands().into_iter().enumerate() {
            reaches_jump[operand.0] |= reaches_jump[position] || jumps(node, place);
            is_broadcast[operand.0] |= match node.op {
                Op::Map(..) => is_broadcast[position] || plane(node) != plane(&nodes[operand.0]),
                Op::Transpose(_) => is_broadcast[position],
                _ => false,
            };
        }
    }

    let (mut is_narrow, mut is_reduced) = (Vec::<bool>::new(), Vec::<bool>::new());
    let precision = |(position, node): (usize, &Node)| {
        let operands = node.op.operands();
        let is_narrow_input = matches!(node.op, Op::Load(_) | Op::Number(_)) && node.element.is_narrow_float();
        is_narrow.push(is_narrow_input || operands.iter().any(|operand| is_narrow[operand.0]));
        is_reduced.push(match node.op {
            Op::Reduce(..) => true,
            Op::Transpose(tile) => is_reduced[tile.0],
            Op::Map(..) => operands.iter().any(|id| is_reduced[id.0] && plane(&nodes[id.0]) == plane(node)),
            _ => false,
        });
        // A reduction's own functions run for each element that it takes in.
        let is_rare = matches!(node.op, Op::Map(..)) && (is_reduced[position] || is_broadcast[position]);
        if is_narrow[position] && !reaches_jump[position] && !is_rare { Precision::Fast } else { Precision::Exact }
    };
    nodes.iter().enumerate().map(precision).collect()
}

fn plane(node: &Node) -> &[super::Axis] {
    &node.shape[node.shape.len() - 2..]
}

/// Whether a node takes all tiny operands to zero.
fn quantises(node: &Node) -> bool {
    match node.op {
        Op::Map(ScalarOp::Round | ScalarOp::RoundTiesEven | ScalarOp::Trunc, _) => true,
        Op::Map(ScalarOp::Cast, _) => node.element.is_integer(),
        _ => false,
    }
}

/// Whether a tiny operand of a node stays tiny or is lost.
fn keeps_tiny(graph: &Graph, node: &Node) -> bool {
    use ScalarOp::*;
    let is_moderate = |id: &NodeId| matches!(graph.nodes[id.0].op, Op::Constant(number) if number.to_f64().abs() < 1e6);
    match &node.op {
        Op::Map(Add | Sub | Neg | Abs | Min | Max | Minimum | Maximum, _) | Op::Transpose(_) => true,
        Op::Map(Mul, factors) => factors.iter().any(is_moderate),
        _ => false,
    }
}

/// Whether the least change in a node's operand at this place can change its result by much.
fn jumps(node: &Node, place: usize) -> bool {
    use ScalarOp::*;
    match node.op {
        Op::Map(Floor | Ceil | Round | RoundTiesEven | Trunc | Rem | Signum | Bitcast, _) => true,
        Op::Map(Copysign, _) => place == 1,
        // Comparisons, casts to integers, and so every position.
        Op::Map(..) | Op::Reduce(..) | Op::TopPositions(_) | Op::Cutoff(_) => !node.element.is_float(),
        _ => false,
    }
}
