//! Formulas that real kernels have, and in which one wrong bit becomes a wrong answer.

use rand::Rng;
use tile_runtime::element::ElementType::{Bool, F32, I8, I64};
use tile_runtime::graph::{Axis, NodeId, Op, Over};
use tile_runtime::scalar::Reduction;
use tile_runtime::scalar::ScalarOp::*;

use super::{Generator, plane};

impl Generator {
    /// One of the formulas, applied to `tile`.
    pub(super) fn idiom(&mut self, tile: NodeId) -> Option<NodeId> {
        let (shape, over) = (self.shape(tile), self.choose(&[Over::Columns, Over::Columns, Over::Rows]));
        Some(match self.random.0.random_range(0..10) {
            0 | 1 => {
                let scores = self.scaled(tile);
                let scores = if self.chance(0.4) { self.masked(scores) } else { scores };
                self.softmax(scores, over)
            }
            2 => {
                let scaled = self.scaled(tile);
                let least = self.reduce(Reduction::Min, over, scaled, None);
                let above = self.float(Sub, &[scaled, least]);
                self.float(Sqrt, &[above])
            }
            3 => self.normalised(tile, over),
            4 => self.quantised(tile, over),
            5 | 6 => {
                let divisor = self.partner(&shape)?;
                let multiple = if self.chance(0.6) { self.map(Mul, F32, &[tile, divisor])? } else { tile };
                let (quotient, rounding) = (self.map(Div, F32, &[multiple, divisor])?, self.choose(&[Floor, Ceil]));
                if self.chance(0.6) { self.float(rounding, &[quotient]) } else { quotient }
            }
            7 => {
                let other = self.partner(&shape)?;
                let squares = [tile, other].map(|side| self.float(Mul, &[side, side]));
                self.map(Sub, F32, &squares)?
            }
            8 => self.looked_up(tile),
            _ => {
                let (negated, one) = (self.float(Neg, &[tile]), self.constant(1.0));
                let exponential = self.float(Exp, &[negated]);
                let denominator = self.float(Add, &[one, exponential]);
                self.float(Div, &[tile, denominator])
            }
        })
    }

    /// What `row_softmax` and `column_softmax` record.
    pub(super) fn softmax(&mut self, tile: NodeId, over: Over) -> NodeId {
        let largest = self.reduced_to_at_least(Reduction::Max, over, tile, f32::MIN.into());
        let below = self.float(Sub, &[tile, largest]);
        let weights = self.float(Exp, &[below]);
        self.tiles.push(weights);
        let sum = self.reduced_to_at_least(Reduction::Sum, over, weights, 1.0);
        let share = self.float(Recip, &[sum]);
        self.float(Mul, &[weights, share])
    }

    fn reduced_to_at_least(&mut self, kind: Reduction, over: Over, tile: NodeId, least: f64) -> NodeId {
        let operands = [self.reduce(kind, over, tile, None), self.constant(least)];
        self.float(Maximum, &operands)
    }

    fn scaled(&mut self, tile: NodeId) -> NodeId {
        let factor = if self.chance(0.5) { self.number() } else { self.constant(128_f64.sqrt().recip()) };
        self.float(Mul, &[tile, factor])
    }

    /// The tile with -inf from its diagonal on, so that its first row is fully masked.
    fn masked(&mut self, tile: NodeId) -> NodeId {
        let (rows, columns) = plane(&self.shape(tile));
        let column = self.add(Op::ColumnIndex, I64, vec![Axis::One, columns]);
        let row = self.add(Op::RowIndex, I64, vec![rows, Axis::One]);
        let operands =
            [self.map(Lt, Bool, &[column, row]).expect("indices broadcast"), tile, self.constant(f64::NEG_INFINITY)];
        self.float(Select, &operands)
    }

    pub(super) fn mean(&mut self, tile: NodeId, over: Over) -> NodeId {
        let (rows, columns) = plane(&self.shape(tile));
        let count = self.add(Op::Extent(if over == Over::Rows { rows } else { columns }), I64, vec![Axis::One; 2]);
        let operands = [self.reduce(Reduction::Sum, over, tile, None), self.cast(count, F32)];
        self.float(Div, &operands)
    }

    /// A layer norm whose epsilon is so small that a constant row shows any error in its mean.
    fn normalised(&mut self, tile: NodeId, over: Over) -> NodeId {
        let mean = self.mean(tile, over);
        let centred = self.float(Sub, &[tile, mean]);
        let squares = self.float(Mul, &[centred, centred]);
        let terms = [self.mean(squares, over), self.constant(1e-12)];
        let variance = self.float(Add, &terms);
        let factor = self.float(Rsqrt, &[variance]);
        self.float(Mul, &[centred, factor])
    }

    /// A checked position at every point, as a table's index is. In the padding it would be past the end.
    fn looked_up(&mut self, tile: NodeId) -> NodeId {
        let (rows, columns) = plane(&self.shape(tile));
        let [least, most, past] = [0.0, 15.0, 16.0].map(|bound| self.constant(bound));
        let raised = self.float(Maximum, &[tile, least]);
        let mut index = self.float(Minimum, &[raised, most]);
        for (op, axis, place) in [(Op::RowIndex, rows, 0), (Op::ColumnIndex, columns, 1)] {
            let mut shape = vec![Axis::One; 2];
            let end = self.add(Op::Extent(axis.clone()), I64, shape.clone());
            shape[place] = axis;
            let position = self.add(op, I64, shape);
            let is_inside = self.map(Lt, Bool, &[position, end]).expect("a number broadcasts");
            index = self.float(Select, &[is_inside, index, past]);
        }
        let index = self.cast(index, I64);
        let checked = self.add(Op::CheckedIndex(index, Axis::Const(16), 0), I64, self.shape(index));
        self.cast(checked, F32)
    }

    /// The tile as bytes, in which each line's peak must reach 127.
    fn quantised(&mut self, tile: NodeId, over: Over) -> NodeId {
        let (sizes, over) = (self.float(Abs, &[tile]), self.choose(&[over, over, Over::Groups(32)]));
        let peak = self.reduce(Reduction::Max, over, sizes, None);
        let factors = [self.float(Div, &[tile, peak]), self.constant(127.0)];
        let levels = self.float(Mul, &factors);
        let levels = if self.chance(0.5) { self.float(RoundTiesEven, &[levels]) } else { levels };
        let bytes = self.cast(levels, I8);
        self.cast(bytes, F32)
    }
}
