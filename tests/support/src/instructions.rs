//! Every matrix instruction that a selector can name, each with a kernel that is pinned to it.

use tile_runtime::element::ElementType;
use tile_runtime::graph::{Axis, Factors, Graph, Node, NodeId, Op, Parameter, ProductMode, Role, Store};
use tile_runtime::schedule::Pipeline;
use tile_runtime::target::{Family, Instruction, Selection};
use tile_runtime::{Kernel, Target};

/// The instructions of the multistage main loop on `target`.
pub fn selectable(target: Target) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    for family in [Family::Mfma, Family::Smfmac, Family::Mma, Family::SparseMma] {
        for operands in ElementType::ALL.into_iter().flat_map(|a| ElementType::ALL.map(|b| [a, b])) {
            let select = |shape| Selection { family, operands, shape }.on(target).ok();
            instructions.extend([[16, 8], [16, 16], [32, 32]].into_iter().filter_map(select));
        }
    }
    instructions
}

/// The kernel `(a: (M, K), b: (N, K), y: (M, N))` that multiplies with `instruction`. `a` is sparse if that is.
pub fn pinned_product(instruction: &Instruction) -> Kernel {
    let (&Instruction { target, family, operands, m, n, tf32, .. }, sum) = (instruction, instruction.sum());
    let shape = |axes: [usize; 2]| axes.map(Axis::Named).to_vec();
    let parameter =
        |name: &str, role, element, axes| Parameter { name: name.into(), role, element, shape: shape(axes) };
    let node = |op, element, axes| Node { op, element, shape: shape(axes) };
    let (role, mode) = (
        if family.is_sparse() { Role::Sparse } else { Role::In },
        if tf32 { ProductMode::Tf32 } else { ProductMode::Full },
    );
    let graph = Graph {
        name: "pinned_product".into(),
        axis_names: ["M", "N", "K"].map(String::from).into(),
        parameters: vec![
            parameter("a", role, operands[0], [0, 2]),
            parameter("b", Role::In, operands[1], [1, 2]),
            parameter("y", Role::Out, sum, [0, 1]),
        ],
        nodes: vec![
            node(Op::Load(0), operands[0], [0, 2]),
            node(Op::Load(1), operands[1], [1, 2]),
            node(Op::Transpose(NodeId(1)), operands[1], [2, 1]),
            node(Op::Product(Factors::plain(NodeId(0), NodeId(2), mode)), sum, [0, 1]),
        ],
        stores: vec![Store::whole(2, NodeId(3))],
        ..Graph::default()
    };
    Kernel::new(graph).with_pipeline(Pipeline::on(target).mma(Selection { family, operands, shape: [m, n] }))
}
