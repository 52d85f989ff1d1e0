//! Operands that are computed from tensors, as quantised weights are.

use rand::Rng;
use tile_runtime::element::ElementType::{self, Bf16, Bool, F8E4M3, F16, F32, I8, I32, I64, U8, U32};
use tile_runtime::element::Number;
use tile_runtime::graph::{Axis, Factors, NodeId, Op, Over, ProductMode, Role};
use tile_runtime::scalar::ScalarOp::{self, *};

use super::{BATCH, EXPERTS, Generator, Shape, grouped, plane, with_plane};

impl Generator {
    /// A product with a computed operand and a K of several stages, or a few that share the other operand, then some steps.
    pub(super) fn grow_computed(&mut self) {
        let [lines, others] = [&[24, 130, 136, 260][..], &[1, 3, 8, 17]].map(|sizes| self.choose(sizes));
        let depth = self.choose(if self.is_aligned { &[64, 256, 320, 512, 768] } else { &[8, 40, 203, 264, 600] });
        let (side, element) = (self.choose(&[0, 1, 1]), self.choose(&[F16, Bf16]));
        let [rows, columns] = if side == 0 { [lines, others] } else { [others, lines] };
        self.declare_axes(vec![rows, columns, depth, 2, 3]);

        let ([rows, columns, depth], arrangement) = ([0, 1, 2].map(Axis::Named), self.random.0.random_range(0..6));
        let groups = (arrangement < 2).then(|| self.group_index(rows.clone()));
        let batch = if arrangement == 2 { vec![BATCH] } else { Vec::new() };
        let of_right = if groups.is_some() { vec![EXPERTS] } else { batch.clone() };
        let shapes = [vec![rows.clone(), depth.clone()], [of_right, vec![depth, columns.clone()]].concat()];
        let (other, shape) =
            (self.operand(1 - side, element, shapes[1 - side].clone(), false), [batch, vec![rows, columns]].concat());
        let product = |generator: &mut Self| {
            let mut operands = [other; 2];
            operands[side] = generator.computed(side, element, shapes[side].clone());
            generator
                .multiply(Factors { operands, scales: [None; 2], groups, range: None, mode: ProductMode::Full }, &shape)
        };
        let mut tile = product(self);
        for _ in 0..self.choose(&[0, 0, 0, 0, 1, 1, 2]) {
            let (op, terms) = (self.choose(&[Mul, Mul, Add]), [tile, product(self)]);
            tile = self.float(op, &terms);
        }
        self.tiles.push(tile);
        let last = self.chance(0.5).then(|| self.step(tile)).flatten().unwrap_or(tile);
        self.store(last);
    }

    /// An operand on `side`, from codes, a table or a float, with scales and zero points of any grain.
    pub(super) fn computed(&mut self, side: usize, element: ElementType, shape: Shape) -> NodeId {
        let (rows, columns) = plane(&shape);
        let by_lines = if side == 0 { shape } else { with_plane(&shape, columns, rows) };
        let mut value = match self.random.0.random_range(0..8) {
            0..4 => {
                let codes = self.codes(&by_lines);
                let coarse = self.coarser(&by_lines);
                let zero = if self.chance(0.5) { self.constant(8.0) } else { self.codes(&coarse) };
                self.float(Sub, &[codes, zero])
            }
            4 | 5 => {
                let operands = [self.codes(&by_lines), self.constant(2.5)];
                let (is_low, negated) =
                    (self.map(Lt, Bool, &operands).expect("a constant broadcasts"), self.float(Neg, &operands[..1]));
                let squared = self.float(Mul, &[operands[0]; 2]);
                self.float(Select, &[is_low, negated, squared])
            }
            _ => {
                let stored = self.choose(&[I8, I8, U8, F8E4M3, F32]);
                let input = self.input(stored, by_lines.clone());
                self.cast(input, F32)
            }
        };
        if self.chance(0.85) {
            let (coarse, stored) = (self.coarser(&by_lines), self.choose(&[element, element, F32]));
            let scales = self.input(stored, coarse);
            // A quotient is not finite in the padding.
            let (op, scales) = (self.choose(&[Mul, Mul, Mul, Div]), self.cast(scales, F32));
            value = self.float(op, &[value, scales]);
        }
        if side == 0 && self.chance(0.4) {
            value = self.rms_normalised(value);
        }
        let operand = self.cast(value, element);
        if side == 0 { operand } else { self.transpose(operand) }
    }

    fn rms_normalised(&mut self, tile: NodeId) -> NodeId {
        let squares = self.float(Mul, &[tile, tile]);
        let terms = [self.mean(squares, Over::Columns), self.constant(1e-6)];
        let mean = self.float(Add, &terms);
        let factors = [tile, self.float(Rsqrt, &[mean])];
        self.float(Mul, &factors)
    }

    fn coarser(&mut self, shape: &[Axis]) -> Shape {
        let ((lines, depth), width) = (plane(shape), self.choose(&[128, 128, 32, 16, 512, 24]));
        let coarser = |axis: &Axis, width| if *axis == Axis::One { Axis::One } else { grouped(axis, width) };
        let lines = self.choose(&[lines.clone(), lines.clone(), lines.clone(), coarser(&lines, 128), Axis::One]);
        let depth = self.choose(&[coarser(&depth, width), coarser(&depth, width), coarser(&depth, width), Axis::One]);
        with_plane(shape, lines, depth)
    }

    /// What `unpack` and a cast to `f32` record, for words that are packed along either axis and lie either way round.
    fn codes(&mut self, shape: &[Axis]) -> NodeId {
        let ((word, count), (rows, columns)) =
            (self.choose(&[(I32, 8), (I32, 8), (U8, 2), (U8, 4), (U32, 16), (U32, 4)]), plane(shape));
        let (width, is_turned) = (8 * word.bytes() / count, self.chance(0.2));
        let (lines, along) = if is_turned { (columns, rows) } else { (rows, columns) };
        let words = if along == Axis::One { Axis::One } else { grouped(&along, count) };
        let loaded = match self.chance(0.7) {
            true => self.load(Role::In, word, with_plane(shape, lines, words)),
            false => {
                let load = self.load(Role::In, word, with_plane(shape, words, lines));
                self.transpose(load)
            }
        };
        // Each value is spread over all the bits, so that lines which were equal stay so.
        let held = &mut self.case.inputs.last_mut().expect("the words were just declared").0;
        *held = held.map(|value| Number::from_i64(word, (value as i64 + 99).wrapping_mul(0x9e37_79b9)).to_f64());

        let position = self.add(Op::ColumnIndex, I64, vec![Axis::One, along]);
        let [position, loaded] = [position, loaded].map(|id| self.cast(id, U32));
        let place = self.with_integer(And, position, count - 1);
        let shift = self.with_integer(Mul, place, width);
        let shifted = self.map(Shr, U32, &[loaded, shift]).expect("words broadcast to their codes");
        let code = self.with_integer(And, shifted, (1 << width) - 1);
        let code = self.cast(code, U8);
        let code = self.cast(code, F32);
        if is_turned { self.transpose(code) } else { code }
    }

    fn with_integer(&mut self, op: ScalarOp, tile: NodeId, integer: usize) -> NodeId {
        let constant = self.add(Op::Constant(Number::from_i64(U32, integer as i64)), U32, vec![Axis::One; 2]);
        self.map(op, U32, &[tile, constant]).expect("a constant broadcasts")
    }
}
