//! Chained products, with random masks and normalisations between them.

use rand::Rng;
use tile_runtime::element::ElementType::{Bf16, Bool, F16, F32, I32, I64};
use tile_runtime::element::Number;
use tile_runtime::graph::{Axis, Factors, NodeId, Op, Over, ProductMode, Role};
use tile_runtime::scalar::Reduction;
use tile_runtime::scalar::ScalarOp::*;

use super::inputs::Diet;
use super::{BATCH, EXPERTS, Generator, MAX_WORK, plane, with_plane};

const ROWS: Axis = Axis::Named(0);
const KEYS: Axis = Axis::Named(1);
const DEPTH: Axis = Axis::Named(2);

impl Generator {
    pub(super) fn grow_chain(&mut self) {
        // Whether a NaN behind a mask reaches the result is left open, and the sums of tiny inputs are all alike.
        self.diet = Diet { has_specials: false, has_flat_lines: false, exponents: (0, 0), ..self.diet.clone() };
        self.is_aligned = self.chance(0.9);
        let extents = loop {
            let sizes: [&[usize]; 5] = [
                &[1, 1, 3, 17, 40, 130, 200],
                &[2, 24, 128, 129, 264, 400, 777],
                &[8, 16, 24, 72, 136],
                &[1, 2, 3],
                &[1, 3],
            ];
            let extents = sizes.map(|sizes| self.choose(sizes));
            if extents.iter().product::<usize>() <= 2 * MAX_WORK {
                break extents;
            }
        };
        self.declare_axes(extents.into());
        // The entries of the outer batch axis share their keys.
        let [own, shared] =
            if self.chance(0.6) { [vec![BATCH, EXPERTS], vec![EXPERTS]] } else { [Vec::new(), Vec::new()] };
        let (element, width) = (self.choose(&[F16, Bf16]), self.choose(&[DEPTH, Axis::Const(40)]));
        let shape = |batch: &[Axis], plane: [Axis; 2]| [batch, &plane].concat();

        let queries = self.load(Role::In, element, shape(&own, [ROWS, DEPTH]));
        let keys = self.load(Role::In, element, shape(&shared, [KEYS, DEPTH]));
        if self.case.seed % 40 == 39 {
            let others = [shape(&own, [ROWS, width.clone()]), shape(&shared, [KEYS, width])];
            let others = others.map(|shape| self.load(Role::In, element, shape));
            return self.fan_out([queries, keys], others);
        }
        let (keys, values) =
            (self.some_lines(keys), self.load(Role::In, element, shape(&shared, [KEYS, width.clone()])));
        let (keys, values) = (self.transpose(keys), self.some_lines(values));
        let scores = self.multiply(Factors::plain(queries, keys, ProductMode::Full), &shape(&own, [ROWS, KEYS]));
        let weights = self.weights(scores, 0.7);
        let operand = self.cast(weights, element);
        let sums = self.multiply(Factors::plain(operand, values, ProductMode::Full), &shape(&own, [ROWS, width]));
        self.tiles = vec![sums];
        let result = if self.chance(0.4) { self.step(sums).unwrap_or(sums) } else { sums };
        self.store(result);
    }

    /// Scores that several products multiply, along either axis, as in attention's backward pass.
    fn fan_out(&mut self, [queries, keys]: [NodeId; 2], [dy, values]: [NodeId; 2]) {
        let (element, batch) = (self.case.graph.nodes[keys.0].element, self.shape(queries));
        let [scores, dweights] = [[queries, keys], [dy, values]].map(|[rows, lines]| {
            let lines = self.transpose(lines);
            self.multiply(Factors::plain(rows, lines, ProductMode::Full), &with_plane(&batch, ROWS, KEYS))
        });
        let (weights, of_rows) = (self.weights(scores, 0.0), self.float_input(with_plane(&batch, ROWS, Axis::One)));
        let (centred, shrink) = (self.float(Sub, &[dweights, of_rows]), self.constant(2_f64.powi(-8)));
        let dscores = self.float(Mul, &[weights, centred]);
        let dscores = self.float(Mul, &[dscores, shrink]);
        let left_out = self.choose(&[0, 1, 2, 3, 3, 3]);
        for (number, (tile, lines)) in [(dscores, keys), (dscores, queries), (weights, dy)].into_iter().enumerate() {
            let operand = self.cast(tile, element);
            let operand = if lines == keys { operand } else { self.transpose(operand) };
            let shape = with_plane(&batch, plane(&self.shape(operand)).0, plane(&self.shape(lines)).1);
            let mut sums = self.multiply(Factors::plain(operand, lines, ProductMode::Full), &shape);
            if lines != keys && batch.len() > 2 && self.chance(0.8) {
                sums = self.add(
                    Op::ReduceBatch(Reduction::Sum, shape.len() - 3, sums),
                    F32,
                    [&[Axis::One], &shape[1..]].concat(),
                );
            }
            if number != left_out {
                self.output(sums);
            }
        }
    }

    /// Keys or values as they are, or gathered, or with some replaced by zeros.
    fn some_lines(&mut self, lines: NodeId) -> NodeId {
        match self.random.0.random_range(0..6) {
            0 => {
                let positions = self.given_positions(KEYS, KEYS, false);
                self.gather(lines, positions)
            }
            1 => {
                let (element, operands) = (self.case.graph.nodes[lines.0].element, [self.key_term(), self.integer()]);
                let is_kept = self.map(Lt, Bool, &operands).expect("a number broadcasts");
                let zero = self.add(Op::Constant(Number::zero(element)), element, vec![Axis::One; 2]);
                let is_kept = self.transpose(is_kept);
                self.map(Select, element, &[is_kept, lines, zero]).expect("a column broadcasts")
            }
            _ => lines,
        }
    }

    fn weights(&mut self, mut scores: NodeId, softmax_chance: f64) -> NodeId {
        let scale = self
            .constant((self.extent(&DEPTH) as f64).sqrt().recip() / self.diet.whole.map_or(1.0, |size| size * size));
        scores = self.float(Mul, &[scores, scale]);
        if self.chance(0.3) {
            let plane = self.choose(&[[ROWS, KEYS], [Axis::One, KEYS]]);
            let bias = self.load(Role::In, Bf16, plane.into());
            let bias = self.cast(bias, F32);
            scores = self.float(Add, &[scores, bias]);
        }
        let is_softmax = self.chance(softmax_chance);
        while self.chance(0.55) {
            let (condition, hidden) =
                (self.condition(), self.constant(if is_softmax { f64::NEG_INFINITY } else { 0.0 }));
            let operands = if self.chance(0.7) { [condition, scores, hidden] } else { [condition, hidden, scores] };
            scores = self.float(Select, &operands);
        }
        if self.chance(0.3) {
            let kind = self.choose(&[Reduction::LogSumExp, Reduction::Max, Reduction::Min]);
            let of_rows = self.reduce(kind, Over::Columns, scores, None);
            self.output(of_rows);
        }
        if is_softmax { self.softmax(scores, Over::Columns) } else { scores }
    }

    /// A comparison of something about a key with something about a row, or two of them joined.
    fn condition(&mut self) -> NodeId {
        let row = if self.chance(0.7) {
            self.add(Op::RowIndex, I64, vec![ROWS, Axis::One])
        } else {
            self.runs(vec![ROWS, Axis::One])
        };
        let (mut key, terms, shift) = (self.key_term(), [row, self.integer()], self.choose(&[Add, Add, Sub]));
        let mut bound = self.map(shift, I64, &terms).expect("a number broadcasts");
        if self.chance(0.3) {
            let difference = self.map(Sub, I64, &[key, row]).expect("indices broadcast");
            (key, bound) = (self.map(Abs, I64, &[difference]).expect("it is one tile"), terms[1]);
        }
        let op = self.choose(&[Lt, Le, Le, Gt, Ge, Ne]);
        let condition = self.map(op, Bool, &[key, bound]).expect("indices broadcast");
        if self.chance(0.7) {
            return condition;
        }
        let (join, other) = (self.choose(&[And, Or]), self.condition());
        self.map(join, Bool, &[condition, other]).expect("masks broadcast")
    }

    fn key_term(&mut self) -> NodeId {
        if self.chance(0.7) {
            self.add(Op::ColumnIndex, I64, vec![Axis::One, KEYS])
        } else {
            self.runs(vec![Axis::One, KEYS])
        }
    }

    /// Integers that rise in runs, as documents' numbers do.
    fn runs(&mut self, shape: Vec<Axis>) -> NodeId {
        let (loaded, run) = (self.load(Role::In, I32, shape), self.choose(&[20, 128, 150]));
        self.fill((0..).map(|position: u32| f64::from(position / run * 90)));
        self.cast(loaded, I64)
    }

    fn integer(&mut self) -> NodeId {
        let value = self.choose(&[0, 1, 64, 127, 128, 256, 300]);
        self.add(Op::Constant(Number::from_i64(I64, value)), I64, vec![Axis::One; 2])
    }
}
