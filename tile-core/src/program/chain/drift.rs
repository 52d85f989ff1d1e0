//! Whether a softmax's results stay the same when its scores are shifted by something other than their maximum.

use std::collections::BTreeMap;

use crate::program::{Link, Program, ValueId, ValueOp};
use crate::scalar::{Reduction, ScalarOp, ScalarOp::*};

/// How a value follows the values that change in unknown ways, each with its coefficient.
#[derive(Clone, Default, PartialEq)]
struct Drift {
    /// Whether the value is multiplied by the exponential of that sum. Otherwise the sum is added to it.
    is_factor: bool,
    terms: BTreeMap<ValueId, i32>,
}

/// The parts that the values of an outer program play in its softmax.
pub(super) struct Softmax<'a> {
    /// `Exp` or `Exp2`.
    pub op: ScalarOp,
    /// What the scores were shifted by.
    pub shift: ValueId,
    /// Whether each state is a sum of the exponentials, as the second product is.
    pub shifted_states: Vec<bool>,
    /// The states that hold the maximum.
    pub maxima: &'a [usize],
    /// The sums of exponentials, which are at least 1 unless they do not depend on the maximum.
    pub totals: &'a [ValueId],
}

impl Drift {
    fn new(is_factor: bool, terms: impl IntoIterator<Item = (ValueId, i32)>) -> Self {
        let mut sum = BTreeMap::new();
        terms.into_iter().for_each(|(id, coefficient)| *sum.entry(id).or_insert(0) += coefficient);
        sum.retain(|_, coefficient| *coefficient != 0);
        Self { is_factor: is_factor && !sum.is_empty(), terms: sum }
    }

    fn is_fixed(&self) -> bool {
        self.terms.is_empty()
    }

    /// Its terms times `sign`, if it is of this kind or fixed.
    fn terms(&self, is_factor: bool, sign: i32) -> Option<impl Iterator<Item = (ValueId, i32)>> {
        let signed = self.terms.iter().map(move |(&id, coefficient)| (id, sign * coefficient));
        (self.is_fixed() || self.is_factor == is_factor).then_some(signed)
    }
}

impl Softmax<'_> {
    /// Whether `outer` stores the same, but for rounding, if the maximum is taken to be somewhat less than it is.
    pub fn takes_any_shift(&self, outer: &Program) -> bool {
        let (mut drifts, shifted) = (Vec::<Drift>::new(), Drift::new(true, [(self.shift, -1)]));
        for (id, value) in outer.ids().zip(&outer.values) {
            let known = match &value.op {
                _ if id == self.shift => None,
                ValueOp::Accumulator(_) => Some(shifted.clone()),
                ValueOp::Load(load) if let Some(Link::State(position)) = load.link() => {
                    let drift = if self.shifted_states[position] { shifted.clone() } else { Drift::default() };
                    (!self.maxima.contains(&position)).then_some(drift)
                }
                op if op.operands().iter().all(|operand| drifts[operand.0].is_fixed()) => Some(Drift::default()),
                _ if let Some(operands) = outer.quotient(id) => self.mapped(outer, Div, &operands, &drifts),
                ValueOp::Map(op, _, operands) if value.element.is_float() => self.mapped(outer, *op, operands, &drifts),
                ValueOp::Reduce(reduce) if reduce.kind == Reduction::Sum => {
                    Some(drifts[reduce.input.0].clone()).filter(|drift| drift.is_factor)
                }
                _ => None,
            };
            drifts.push(known.unwrap_or_else(|| Drift::new(false, [(id, 1)])));
        }
        outer.stores.iter().flat_map(|store| store.values()).all(|id| drifts[id.0].is_fixed())
    }

    fn mapped(&self, outer: &Program, op: ScalarOp, operands: &[ValueId], drifts: &[Drift]) -> Option<Drift> {
        let of = |place: usize| &drifts[operands[place].0];
        let joined = |is_factor: bool, sign: i32| {
            Some(Drift::new(is_factor, of(0).terms(is_factor, 1)?.chain(of(1).terms(is_factor, sign)?)))
        };
        let is_at_most_one = |id: ValueId| matches!(outer[id].op, ValueOp::Constant(number) if number.to_f64() <= 1.0);
        match op {
            Add | Sub if of(0).is_factor && of(0) == of(1) => Some(of(0).clone()),
            Add => joined(false, 1),
            Sub => joined(false, -1),
            Mul => joined(true, 1),
            Div => joined(true, -1),
            MulAdd => joined(true, 1).filter(|product| product == of(2)),
            Recip => Some(Drift::new(true, of(0).terms(true, -1)?)),
            Exp | Exp2 if op == self.op => Some(Drift::new(true, of(0).terms(false, 1)?)),
            Ln | Log2 if (op == Ln) == (self.op == Exp) => Some(Drift::new(false, of(0).terms(true, 1)?)),
            // A guard for rows that have no keys.
            Max | Maximum if self.totals.contains(&operands[0]) && is_at_most_one(operands[1]) => Some(of(0).clone()),
            _ => None,
        }
    }
}
