//! The products of a random graph.

use rand::Rng;
use tile_runtime::element::ElementType::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F16, F32, I8};
use tile_runtime::graph::{Axis, Factors, NodeId, Op, Over, ProductMode};
use tile_runtime::scalar::{Reduction, ScalarOp};

use super::{BATCH, EXPERTS, Generator, MAX_WORK, plane, with_plane};

impl Generator {
    pub(super) fn multiply(&mut self, factors: Factors, shape: &[Axis]) -> NodeId {
        let sum = self.case.graph.nodes[factors.operands[0].0].element.product_sum();
        let product =
            self.add(Op::Product(factors), if factors.scales == [None; 2] { sum } else { F32 }, shape.to_vec());
        self.products.push(factors);
        self.cast(product, F32)
    }

    /// A product of new operands.
    pub(super) fn product(&mut self, shape: &[Axis], depth: Axis) -> NodeId {
        let halves = [[F16; 2], [Bf16; 2]];
        let others = [[F32; 2], [F32; 2], [I8; 2], [F8E4M3; 2], [F8E4M3; 2], [F8E4M3, F8E5M2], [F8E4M3Fnuz; 2]];
        let types = if self.chance(0.55) { self.choose(&halves) } else { self.choose(&others) };
        let (rows, columns) = plane(shape);
        let groups =
            (shape.len() == 2 && rows != Axis::One && self.chance(0.2)).then(|| self.group_index(rows.clone()));
        let (sparse, shared) = (self.choose(&[0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2]), self.choose(&[0, 1, 2]));
        let batched = |side: usize| if side == shared { &shape[shape.len() - 2..] } else { shape };
        let left = self.operand(0, types[0], with_plane(batched(0), rows, depth.clone()), sparse == 0);
        let right =
            if groups.is_some() { vec![EXPERTS, depth, columns] } else { with_plane(batched(1), depth, columns) };
        let operands = [left, self.operand(1, types[1], right, sparse == 1)];
        let scales = [0, 1]
            .map(|side| (types[side].bytes() == 1 && self.chance(0.5)).then(|| self.scales(side, operands[side])));
        let mode = match types[0] {
            F32 if self.chance(0.4) => ProductMode::Tf32,
            F8E4M3 if self.chance(0.3) => ProductMode::FastAccumulate,
            _ => ProductMode::Full,
        };
        self.multiply(Factors { operands, scales, groups, range: None, mode }, shape)
    }

    /// A step that more often takes a tensor as it lies in memory, but here takes a computed tile.
    pub(super) fn consume(&mut self, tile: NodeId) -> Option<NodeId> {
        let (shape, other) = (self.shape(tile), self.any_axis());
        let (rows, columns) = plane(&shape);
        let is_small = self.count(&shape) * self.extent(&other).max(self.extent(&rows)) <= MAX_WORK;
        Some(match self.random.0.random_range(0..6) {
            0 => {
                let wider = self.choose(&[other, rows.clone(), Axis::Const(12), Axis::One]);
                (self.extent(&columns) > 0).then(|| self.add(Op::Repeat(tile), F32, with_plane(&shape, rows, wider)))?
            }
            1 => {
                let positions = self.given_positions(other, rows, false);
                self.gather(tile, positions)
            }
            2 if is_small => {
                let element = self.choose(&[Bf16, F32]);
                let left = self.cast(tile, element);
                let right = self.transpose(left);
                self.multiply(Factors::plain(left, right, ProductMode::Full), &with_plane(&shape, rows.clone(), rows))
            }
            3 if is_small => {
                let element = self.choose(&[F16, F32, F8E4M3]);
                let (left, right) =
                    (self.operand(0, element, vec![other.clone(), rows], true), self.cast(tile, element));
                self.multiply(Factors::plain(left, right, ProductMode::Full), &with_plane(&shape, other, columns))
            }
            4 if is_small => {
                // Quantises the tile, with scales of its own, which are never infinite.
                let over = self.choose(&[Over::Columns, Over::Groups(128), Over::Groups(32), Over::Rows]);
                let largest = self.reduce(Reduction::Max, over, tile, None);
                let scales = self.map(ScalarOp::Tanh, F32, &[largest])?;
                let operands = [self.cast(tile, F8E4M3), self.input(F8E4M3, vec![columns, other.clone()])];
                let factors = Factors {
                    scales: [Some(scales), None],
                    ..Factors::plain(operands[0], operands[1], ProductMode::Full)
                };
                self.multiply(factors, &with_plane(&shape, rows, other))
            }
            _ => {
                let batch = self.choose(&[BATCH, EXPERTS]);
                let partner = (shape.len() < 4).then(|| self.float_input([&[batch], &shape[..]].concat()))?;
                self.map(ScalarOp::Add, F32, &[tile, partner])?
            }
        })
    }
}
