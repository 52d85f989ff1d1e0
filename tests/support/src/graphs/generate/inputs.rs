//! The parameters of a random graph, with their values and placements.

use rand::Rng;
use rand::seq::SliceRandom;
use tile_runtime::element::ElementType::{self, *};
use tile_runtime::element::Number;
use tile_runtime::graph::{Axis, NodeId, Op, Parameter, Role};

use super::{EXPERTS, Generator, Shape, grouped, plane, with_plane};
use crate::{Array, Placement};

/// What the inputs of one graph are like.
#[derive(Clone, Default)]
pub(super) struct Diet {
    /// If floats are small whole numbers, their deviation. Sums are then exact, and ties and whole quotients common.
    pub whole: Option<f64>,
    /// Otherwise the exponents by which they are scaled, from the lowest to the highest.
    pub exponents: (i32, i32),
    /// Whether a tensor may have a NaN or an infinity.
    pub has_specials: bool,
    /// Whether a tensor may have constant or fully masked lines.
    pub has_flat_lines: bool,
    /// An axis along which every input repeats, and the period.
    pub equal_lines: Option<(Axis, usize)>,
}

impl Generator {
    pub(super) fn diet(&mut self) -> Diet {
        let (axis, period) = (self.choose(&[0, 0, 0, 1]), self.choose(&[1, 2, 3, 5]));
        Diet {
            whole: self.choose(&[None, None, None, Some(2.0), Some(2.0), Some(20.0)]),
            // The last two reach the zeros of functions, and squares that are subnormal.
            exponents: self.choose(&[(0, 0), (0, 0), (0, 0), (-10, 10), (-26, 0), (-70, -60)]),
            has_specials: self.chance(0.2),
            has_flat_lines: self.chance(0.35),
            equal_lines: self.chance(0.3).then_some((Axis::Named(axis), period)),
        }
    }

    fn values(&mut self, element: ElementType, extents: &[usize]) -> Array {
        let Diet { whole, exponents: (lowest, highest), has_specials, has_flat_lines, .. } = self.diet;
        let whole = if element.is_float() { whole } else { Some(20.0) };
        let mut array = self.random.scaled::<f32>(extents, whole.unwrap_or(1.0));
        // Types with few exponents would have only zeros at the smallest scale.
        let (lowest, highest) =
            if matches!(element, F32 | Bf16) { (lowest, highest) } else { (lowest.max(-10), highest.max(0)) };
        for value in &mut array.values {
            let scale = || 2_f64.powi(self.random.0.random_range(lowest..=highest));
            *value =
                if whole.is_some() { value.round() } else { *value * (lowest < highest).then(scale).unwrap_or(1.0) };
        }
        let (count, columns) = (array.values.len(), extents.last().copied().unwrap_or(1));
        if has_flat_lines && count > 1 && self.chance(0.7) {
            for _ in 0..3 {
                let at = self.random.0.random_range(..count);
                let own = array.values[at];
                let value = self.choose(&[own, own, own, own, f64::NEG_INFINITY, f32::MIN.into(), -1e30]);
                let value = if element.is_float() && extents.len() > 1 { value } else { own };
                match self.chance(0.7) {
                    true => array.values[at - at % columns..][..columns].fill(value),
                    false => array.values[at % columns..].iter_mut().step_by(columns).for_each(|held| *held = value),
                }
            }
        }
        if has_specials && count > 1 && self.chance(0.5) {
            array.values[self.random.0.random_range(..count)] =
                self.choose(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
        }
        array
    }

    /// Declares a parameter that holds random values, and returns its position.
    pub(super) fn parameter(&mut self, role: Role, element: ElementType, shape: Shape) -> usize {
        let extents: Vec<usize> = shape.iter().map(|axis| self.extent(axis)).collect();
        let mut values = if role == Role::Out { Array::full(&extents, 0.0) } else { self.values(element, &extents) };
        if let Some((axis, period)) = self.diet.equal_lines.as_ref().filter(|_| role != Role::Out) {
            for at in (0..shape.len()).filter(|&at| shape[at] == *axis) {
                let inner: usize = extents[at + 1..].iter().product();
                for position in 0..values.values.len() {
                    let line = position / inner % extents[at];
                    values.values[position] = values.values[position - (line - line % period) * inner];
                }
            }
        }
        if role == Role::Sparse {
            for group in values.values.chunks_mut(extents[extents.len() - 1].max(1)).flat_map(|row| row.chunks_mut(4)) {
                let mut kept = [true, self.chance(0.8), false, false];
                kept.shuffle(&mut self.random.0);
                group.iter_mut().zip(kept).filter(|(_, kept)| !kept).for_each(|(value, _)| *value = 0.0);
            }
        }
        let (offset, padding) = if self.is_aligned {
            (0, self.choose(&[0, 0, 16]))
        } else {
            self.choose(&[(0, 0), (0, 0), (1, 0), (0, 3), (2, 2)])
        };
        let may_repeat = role == Role::In && element.is_float();
        let repeated = (may_repeat && self.chance(0.1)).then(|| self.random.0.random_range(..extents.len()));
        if let Some(axis) = repeated {
            values = Array::from_fn(&extents, |index| values.at(&[&index[..axis], &[0], &index[axis + 1..]].concat()));
        }
        let placement = Placement { offset, padding, transposed: self.chance(0.2), repeated };
        let name = format!("p{}", self.case.inputs.len());
        // A sparse tensor keeps the sign of a zero only where it has room to store that zero.
        let unsigned_zero = if role == Role::Sparse { 0.0 } else { -0.0 };
        let values = values.map(|value| Number::from_f64(element, value).to_f64() + unsigned_zero);
        self.case.inputs.push((values, placement));
        self.case.graph.parameters.push(Parameter { name, role, element, shape });
        self.case.inputs.len() - 1
    }

    pub(super) fn number(&mut self) -> NodeId {
        let position = self.parameter(Role::Number, F32, Vec::new());
        self.add(Op::Number(position), F32, vec![Axis::One; 2])
    }

    pub(super) fn load(&mut self, role: Role, element: ElementType, shape: Shape) -> NodeId {
        let declared = if shape.len() == 2 && shape[0] == Axis::One && role == Role::In {
            shape[1..].to_vec()
        } else {
            shape.clone()
        };
        let position = self.parameter(role, element, declared);
        self.add(Op::Load(position), element, shape)
    }

    /// A load, as it is or of a transposed tensor. A few are of sparse tensors, expanded.
    pub(super) fn input(&mut self, element: ElementType, shape: Shape) -> NodeId {
        let is_sparse = matches!(element, F16 | Bf16) && !shape.contains(&Axis::One) && self.chance(0.15);
        let role = if is_sparse { Role::Sparse } else { Role::In };
        if self.chance(0.6) {
            return self.load(role, element, shape);
        }
        let (rows, columns) = plane(&shape);
        let load = self.load(role, element, with_plane(&shape, columns, rows));
        self.transpose(load)
    }

    pub(super) fn float_input(&mut self, shape: Shape) -> NodeId {
        let element = self.choose(&[F32, F32, F16, Bf16, Bf16, F8E4M3, I8]);
        let input = self.input(element, shape);
        self.cast(input, F32)
    }

    /// Replaces the values of the parameter that was declared last.
    pub(super) fn fill(&mut self, values: impl IntoIterator<Item = f64>) {
        let held = &mut self.case.inputs.last_mut().expect("a parameter was just declared").0;
        *held = Array::new(&held.shape, values.into_iter().take(held.values.len()).collect::<Vec<_>>());
    }

    pub(super) fn group_index(&mut self, rows: Axis) -> NodeId {
        let known = self
            .case
            .graph
            .nodes
            .iter()
            .position(|node| matches!(node.op, Op::GroupIndex(..)) && node.shape[0] == rows);
        if let Some(known) = known.filter(|_| self.chance(0.8)) {
            return NodeId(known);
        }
        let (ends, last) = (self.load(Role::In, I32, vec![Axis::One, EXPERTS]), self.extent(&rows));
        let mut values: Vec<usize> =
            (0..self.extent(&EXPERTS)).map(|_| self.random.0.random_range(..=last * 5 / 4).min(last)).collect();
        values.sort_unstable();
        self.fill(values.into_iter().map(|end| end as f64));
        self.add(Op::GroupIndex(ends, self.case.inputs.len() - 1), I64, vec![rows, Axis::One])
    }

    /// The operand on `side` with this shape: dense, sparse, gathered or computed.
    pub(super) fn operand(&mut self, side: usize, element: ElementType, shape: Shape, may_be_sparse: bool) -> NodeId {
        let (rows, columns) = plane(&shape);
        if may_be_sparse && [&columns, &rows][side] != &Axis::One {
            let stored = if side == 0 { shape } else { with_plane(&shape, columns, rows) };
            let load = self.load(Role::Sparse, element, stored);
            return if side == 0 { load } else { self.transpose(load) };
        }
        if side == 0 && self.chance(0.15) {
            let source = self.any_axis();
            let (tile, positions) = (
                self.input(element, with_plane(&shape, source.clone(), columns)),
                self.given_positions(rows, source, false),
            );
            return self.gather(tile, positions);
        }
        if matches!(element, F16 | Bf16) && self.chance(0.1) {
            self.computed(side, element, shape)
        } else {
            self.input(element, shape)
        }
    }

    pub(super) fn scales(&mut self, side: usize, operand: NodeId) -> NodeId {
        let (shape, width) = (self.shape(operand), self.choose(&[128, 128, 32, 20]));
        let (rows, columns) = plane(&shape);
        let (line, depth) = if side == 0 { (rows, columns) } else { (columns, rows) };
        let line = self.choose(&[line.clone(), grouped(&line, 128), Axis::One]);
        let depth = self.choose(&[grouped(&depth, width), grouped(&depth, width), Axis::One]);
        let scales =
            self.input(F32, if side == 0 { with_plane(&shape, line, depth) } else { with_plane(&shape, depth, line) });
        let held = &mut self.case.inputs.last_mut().expect("the scales were just declared").0;
        *held = held.map(|scale| if scale.is_finite() { scale.abs().clamp(0.125, 4.0) } else { 1.0 });
        scales
    }
}
