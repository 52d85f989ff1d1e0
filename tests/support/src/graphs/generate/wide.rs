//! Graphs that repeat one thing many times, and so have more arguments than a launch takes.

use tile_runtime::element::ElementType::{Bf16, F32};
use tile_runtime::graph::{Axis, Factors, NodeId, Over, ProductMode, Role, Store};
use tile_runtime::scalar::{Reduction, ScalarOp};

use super::{Case, Generator};

const M: Axis = Axis::Named(0);
const N: Axis = Axis::Named(1);
const K: Axis = Axis::Named(2);

/// What a [wide](Case::wide) graph has many of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Many {
    /// Multiples of one product, each stored.
    Outputs,
    /// Row maxima of multiples of one product, each stored.
    RowReductions,
    /// Products that are added up, as a convolution's taps are.
    Products,
    /// Tensors that are scaled by numbers, and then all used twice: for their sum and for their maximum.
    Inputs,
    /// Tensors that each take the old values of the next.
    Updates,
}

impl Case {
    /// A graph with `count` of something, over these rows, columns and depth. Odd seeds misalign its tensors.
    pub fn wide(many: Many, count: usize, [rows, columns, depth]: [usize; 3], seed: u64) -> Self {
        let mut generator = Generator::new(seed);
        generator.is_aligned = seed.is_multiple_of(2);
        generator.declare_axes(vec![rows, columns, depth, 1, 1]);
        generator.repeat(many, count);
        generator.case
    }
}

impl Generator {
    pub(super) fn repeat(&mut self, many: Many, count: usize) {
        match many {
            Many::Outputs | Many::RowReductions => {
                let product = self.plain_product();
                for n in 0..count {
                    let factor = self.constant(n as f64 + 2.0);
                    let mut value = self.float(ScalarOp::Mul, &[product, factor]);
                    if many == Many::RowReductions {
                        value = self.reduce(Reduction::Max, Over::Columns, value, None);
                    }
                    self.output(value);
                }
            }
            Many::Products => {
                let products: Vec<NodeId> = (0..count).map(|_| self.plain_product()).collect();
                self.output_fold(ScalarOp::Add, &products);
            }
            Many::Inputs => {
                let scaled = |_| {
                    let operands = [self.load(Role::In, F32, vec![M, N]), self.number()];
                    self.float(ScalarOp::Mul, &operands)
                };
                let terms: Vec<NodeId> = (0..count).map(scaled).collect();
                self.output_fold(ScalarOp::Add, &terms);
                self.output_fold(ScalarOp::Maximum, &terms);
            }
            Many::Updates => {
                let first = self.case.graph.parameters.len();
                let olds: Vec<NodeId> = (0..count).map(|_| self.load(Role::InOut, F32, vec![M, N])).collect();
                let store = |n| Store::whole(first + n, olds[(n + 1) % count]);
                self.case.graph.stores.extend((0..count).map(store));
            }
        }
    }

    fn plain_product(&mut self) -> NodeId {
        let [left, right] = [[M, K], [K, N]].map(|shape| self.load(Role::In, Bf16, shape.into()));
        self.multiply(Factors::plain(left, right, ProductMode::Full), &[M, N])
    }

    fn output_fold(&mut self, op: ScalarOp, terms: &[NodeId]) {
        let total = terms[1..].iter().fold(terms[0], |total, &term| self.float(op, &[total, term]));
        self.output(total);
    }
}
