//! Products whose operand is computed: quantised weights, and activations that are normalised, cast or quantised.

pub mod kernels;
pub mod references;

use std::sync::Arc;

use rand::seq::index::sample;
use tile_runtime::element::ElementType;
use tile_runtime::graph::{Parameter, Role};

use super::{Fill, Workload};
use crate::Random;

/// The experts that each token is routed to.
const ROUTES: usize = 4;

/// How a packed or scaling tensor is drawn, for weights of so many inputs.
pub(super) fn fill(kind: &str, parameter: &Parameter, depth: usize) -> Option<Fill> {
    Some(match (&*parameter.name, parameter.element) {
        ("weight_packed" | "qweight" | "qzeros", _) => Fill::Integers(i32::MIN.into()..1 << 31),
        ("scales", ElementType::U8) if kind.starts_with("mx") => Fill::Integers(118..122),
        ("weight" | "blocks", ElementType::U8) => Fill::Integers(0..256),
        ("weight_scale" | "scales" | "absmax", _) if parameter.role == Role::In => {
            Fill::Normal { fan_in: depth, pruned: false }
        }
        _ => return None,
    })
}

impl Workload {
    /// Routes a mixture's tokens at random, and counts only the weights of the experts that get some.
    pub(super) fn route(&mut self, experts: usize) {
        let ([m, n, k], random) = (self.product.expect("a mixture has a product"), &mut Random::new(7).0);
        let mut chosen: Vec<usize> =
            (0..m.div_ceil(ROUTES)).flat_map(|_| sample(random, experts, ROUTES.min(experts))).take(m).collect();
        chosen.sort_unstable();
        let end = |expert: usize| (chosen.partition_point(|&other| other <= expert) as f64).to_bits();
        self.inputs[2].fill = Fill::Listed((0..experts).map(end).collect::<Arc<_>>());
        chosen.dedup();
        let weights: usize = self.inputs[3..].iter().map(|input| input.bytes() / experts * chosen.len()).sum();
        let bytes = weights + self.inputs[0].bytes() + self.outputs[0].bytes();
        self.least_work = Some([2.0 * (m * n * k) as f64, bytes as f64]);
    }
}
