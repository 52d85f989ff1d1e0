//! Scans, tops, cutoffs, sorts, summing scatters, reductions along a batch axis and random numbers, among other steps.

use rand::Rng;
use tile_runtime::element::ElementType::{self, Bf16, F16, F32, I8, I32, I64, U32};
use tile_runtime::element::Number;
use tile_runtime::graph::{Axis, Factors, NodeId, Op, Over, ProductMode, Role, Store};
use tile_runtime::scalar::{Reduction, ScalarOp};

use super::{ALIGNED, BATCH, EXPERTS, Generator, MAX_WORK, RAGGED, SMALL_ALIGNED, SMALL_RAGGED, plane, with_plane};

impl Generator {
    pub(super) fn grow_ordered(&mut self) {
        match self.random.0.random_range(0..10) {
            0..4 => self.choose_extents(SMALL_ALIGNED, SMALL_RAGGED),
            4..8 => self.choose_extents(ALIGNED, RAGGED),
            // No tile holds one of these axes.
            _ => {
                let mut extents = vec![self.choose(&[1, 2, 3]), self.choose(&[8200, 9001, 17_000]), 8, 2, 3];
                extents[..2].rotate_left(self.choose(&[0, 0, 1]));
                self.declare_axes(extents);
            }
        }
        let mut tile = if self.chance(0.15) { self.product_by_ranges() } else { self.first_tile(0.4) };
        let (count, first) = (self.random.0.random_range(1..5), self.choose(&[0, 0, 1]));
        for number in 0..count + first {
            let is_ordered = number == first || number > first && self.chance(0.4);
            let next = if is_ordered { self.ordered_step(tile) } else { self.step(tile) };
            tile = next.filter(|&next| self.count(&self.shape(next)) <= MAX_WORK / 4).unwrap_or(tile);
            self.tiles.push(tile);
        }
        if self.chance(0.15) {
            self.accumulate(tile)
        } else {
            self.store(tile)
        }
        self.store_some_more();
    }

    /// A product whose batch entries each sum a range of K. The ranges may be empty, overlap, or reach past K.
    fn product_by_ranges(&mut self) -> NodeId {
        let ([rows, columns, depth], element) = ([0, 1, 2].map(Axis::Named), self.choose(&[Bf16, Bf16, F16, F32, I8]));
        let mut operands = [rows.clone(), columns.clone()].map(|lines| match self.chance(0.85) {
            true => self.load(Role::In, element, vec![depth.clone(), lines]),
            false => self.input(element, vec![depth.clone(), lines]),
        });
        operands[0] = self.transpose(operands[0]);
        let range = [-1, 3].map(|shift| {
            let (bound, middle) =
                (self.load(Role::In, I64, vec![EXPERTS, Axis::One, Axis::One]), self.extent(&depth) as i64);
            let values = self
                .random
                .integers([self.extent(&EXPERTS)], middle * shift / 8 - 1..middle * (shift + 6) / 8 + 2)
                .values;
            self.fill(values);
            bound
        });
        let factors = Factors { range: Some(range), ..Factors::plain(operands[0], operands[1], ProductMode::Full) };
        let sums = self.add(Op::Product(factors), element.product_sum(), vec![EXPERTS, rows, columns]);
        self.cast(sums, F32)
    }

    fn ordered_step(&mut self, mut tile: NodeId) -> Option<NodeId> {
        let is_turned = self.chance(0.25);
        if is_turned {
            tile = self.transpose(tile);
        }
        let result = match self.random.0.random_range(0..17) {
            0..3 => {
                let terms = self.as_bytes(tile, I32);
                self.add(Op::CumSum(terms), self.element(terms), self.shape(terms))
            }
            3..7 => self.top(tile),
            7 | 8 => self.cutoff(tile),
            9 => self.sort(&self.shape(tile)),
            10 | 11 => {
                let ((rows, columns), target) = (plane(&self.shape(tile)), self.any_axis());
                (self.count(&self.shape(tile)) * self.extent(&target) <= 40 * MAX_WORK).then_some(())?;
                let (terms, positions) = (self.as_bytes(tile, I32), self.crowded_positions(rows, target.clone()));
                self.add(
                    Op::ScatterSum(terms, positions),
                    self.element(terms),
                    with_plane(&self.shape(tile), target, columns),
                )
            }
            12 | 13 => self.reduce_batch(tile),
            14 => {
                // Both in one pass, as in a norm's gradient.
                let along = self.reduce(Reduction::Max, Over::Columns, tile, None);
                let centred = self.float(ScalarOp::Sub, &[tile, along]);
                let kind = self.choose(&[Reduction::Sum, Reduction::Sum, Reduction::Min, Reduction::LogSumExp]);
                let down = self.reduce(kind, Over::Rows, centred, None);
                self.output(down);
                centred
            }
            _ => {
                let noise = self.noise(&self.shape(tile));
                self.float(ScalarOp::Add, &[tile, noise])
            }
        };
        let result = self.cast(result, F32);
        Some(if is_turned && self.chance(0.7) { self.transpose(result) } else { result })
    }

    fn element(&self, id: NodeId) -> ElementType {
        self.case.graph.nodes[id.0].element
    }

    /// Mostly the tile itself, and otherwise its values as bytes, in this type.
    fn as_bytes(&mut self, tile: NodeId, element: ElementType) -> NodeId {
        if self.chance(0.8) {
            return tile;
        }
        let bytes = self.cast(tile, I8);
        self.cast(bytes, element)
    }

    /// One of the values and the positions, with the other perhaps stored.
    fn top(&mut self, tile: NodeId) -> NodeId {
        let (element, count) = (self.choose(&[I8, I64]), self.choose(&[1, 2, 3, 8, 8, 16, 17, 50, 300]));
        let (keys, shape) = (self.as_bytes(tile, element), self.shape(tile));
        let shape = with_plane(&shape, plane(&shape).0, Axis::Const(count));
        let values = self.add(Op::Top(keys), self.element(keys), shape.clone());
        let mut both = [values, self.add(Op::TopPositions(values), I64, shape.clone())];
        both.rotate_left(self.choose(&[0, 1]));
        if self.chance(0.6) {
            let parameter = self.parameter(Role::Out, self.element(both[1]), shape);
            self.store_in(parameter, both[1], None);
        }
        both[0]
    }

    fn cutoff(&mut self, tile: NodeId) -> NodeId {
        let (shape, element) = (self.shape(tile), self.choose(&[F32, Bf16]));
        let (rows, columns) = plane(&shape);
        let keys = if self.chance(0.5) { self.as_bytes(tile, I8) } else { self.input(element, shape.clone()) };
        let weights = match self.random.0.random_range(0..3) {
            0 => self.constant(1.0),
            1 => self.input(element, vec![Axis::One, columns.clone()]),
            _ => self.input(element, shape.clone()),
        };
        let (target, most) =
            (self.load(Role::In, F32, vec![rows.clone(), Axis::One]), self.extent(&columns) as i64 / 2 + 3);
        let targets = self.random.integers([self.extent(&rows)], -1..most).values;
        self.case.inputs.last_mut().expect("it was just declared").1.repeated = None;
        self.fill(targets);
        self.add(Op::Cutoff([keys, weights, target]), I64, with_plane(&shape, rows, Axis::One))
    }

    /// The order or the ends of new keys of this shape.
    fn sort(&mut self, shape: &[Axis]) -> NodeId {
        let (axis, element) = (self.choose(&[BATCH, Axis::Const(40), Axis::One]), self.choose(&[I8, I32, I64]));
        let keys = self.load(Role::In, element, shape.to_vec());
        let values = self.random.integers([self.count(shape)], -2..self.extent(&axis) as i64).values;
        self.fill(values);
        let checked = self.add(Op::CheckedIndex(keys, axis.clone(), self.case.inputs.len() - 1), I64, shape.to_vec());
        let ends = self.add(Op::KeyEnds(checked), I64, with_plane(shape, plane(shape).0, axis));
        let mut both = [self.add(Op::SortOrder(checked), I64, shape.to_vec()), ends];
        both.rotate_left(self.choose(&[0, 1]));
        self.output(both[1]);
        both[0]
    }

    /// A column of checked positions along `axis`, of which perhaps most are the same.
    fn crowded_positions(&mut self, rows: Axis, axis: Axis) -> NodeId {
        let (positions, share) = (self.given_positions(rows, axis.clone(), false), self.choose(&[0.0, 0.5, 0.95]));
        let (given, crowded) =
            (self.case.inputs[self.case.inputs.len() - 1].0.values.clone(), self.extent(&axis) as f64 - 1.0);
        let values: Vec<f64> = given.into_iter().map(|own| if self.chance(share) { crowded } else { own }).collect();
        self.fill(values);
        positions
    }

    fn accumulate(&mut self, value: NodeId) {
        let (shape, element, target) = (self.shape(value), self.choose(&[F32, F32, Bf16, F16]), self.any_axis());
        let (rows, columns) = plane(&shape);
        if self.count(&shape) * self.extent(&target) > 40 * MAX_WORK {
            return self.store(value);
        }
        let scatter = Some(self.crowded_positions(rows, target.clone()));
        let parameter = self.parameter(Role::InOut, element, with_plane(&shape, target, columns));
        self.case.graph.stores.push(Store { parameter, value, scatter, accumulates: true });
    }

    /// A reduction along the outermost batch axis, which is added if there is none.
    fn reduce_batch(&mut self, mut tile: NodeId) -> NodeId {
        if self.shape(tile).len() == 2 {
            let partner = self.float_input([&[BATCH], &self.shape(tile)[..]].concat());
            tile = self.float(ScalarOp::Mul, &[tile, partner]);
        }
        let (mut shape, kind) =
            (self.shape(tile), self.choose(&[Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min]));
        shape[0] = Axis::One;
        let reduced = self.add(Op::ReduceBatch(kind, shape.len() - 3, tile), F32, shape.clone());
        self.add(Op::Map(ScalarOp::Cast, vec![reduced]), F32, shape[1..].to_vec())
    }

    /// Random whole numbers below 8, at positions that go by every axis of a shape.
    fn noise(&mut self, shape: &[Axis]) -> NodeId {
        let integer = |this: &mut Self, element, value| {
            this.add(Op::Constant(Number::from_i64(element, value)), element, vec![Axis::One; 2])
        };
        let mut position = self.add(Op::ColumnIndex, I64, shape.to_vec());
        for op in [Op::RowIndex].into_iter().chain((0..shape.len() - 2).map(Op::BatchIndex)) {
            let index = self.add(op, I64, shape.to_vec());
            position = self.map(ScalarOp::Add, I64, &[position, index]).expect("they have one shape");
        }
        let operands = [integer(self, I64, self.case.seed as i64), integer(self, I64, -3), position];
        let word = self.map(ScalarOp::Philox, I64, &operands).expect("numbers broadcast");
        let operands = [self.cast(word, U32), integer(self, U32, 29)];
        let top_bits = self.map(ScalarOp::Shr, U32, &operands).expect("a number broadcasts");
        self.cast(top_bits, F32)
    }
}
