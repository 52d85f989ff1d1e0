//! The reductions that a chain keeps for each row as it goes along the keys, and how the parts of a split are merged.

use super::Chain;
use crate::element::{Element, ElementType::F32, Number};
use crate::program::builder::Builder;
use crate::program::{Access, Link, Program, Store, ValueId, ValueOp};
use crate::scalar::{Precision, Reduction, ScalarOp};

/// A sum, a maximum or a minimum of `f32` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub(super) kind: Reduction,
    /// What the terms of a sum are relative to, if they are exponentials.
    pub(super) shift: Option<Shift>,
}

/// Exponentials are taken of scores less their maximum so far. When that grows, all that was summed shrinks to match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shift {
    /// The position of the maximum's state, which comes before those of the sums.
    pub maximum: usize,
    /// `Exp` or `Exp2`.
    pub op: ScalarOp,
    pub precision: Precision,
}

impl State {
    /// Its value before the first key.
    pub fn initial(self) -> Number {
        self.kind.identity(F32)
    }

    pub fn is_sum(self) -> bool {
        self.kind == Reduction::Sum
    }

    /// Its value once `more` is taken in. `maxima` has the new values of the earlier states.
    pub(super) fn updated(self, builder: &mut Builder, maxima: &[ValueId], more: ValueId) -> ValueId {
        let old = builder.load(Link::State(maxima.len()).into());
        match (self.kind, self.shift) {
            (Reduction::Max, _) => builder.map(ScalarOp::Maximum, F32, &[old, more]),
            (Reduction::Min, _) => builder.map(ScalarOp::Minimum, F32, &[old, more]),
            (_, shift) => rescaled_sum(builder, shift, maxima, old, more),
        }
    }
}

impl Builder {
    /// What a score is multiplied by to give a power of two, if it has this `scale` before `op`.
    pub(super) fn rate(&mut self, op: ScalarOp, scale: ValueId) -> ValueId {
        let base = self.constant(if op == ScalarOp::Exp { std::f32::consts::LOG2_E } else { 1.0 }.to_number());
        self.map(ScalarOp::Mul, F32, &[scale, base])
    }

    /// The fast exponential `op` of `(value - by) * scale`, with no more operations at each value.
    pub(super) fn scaled_exponential(&mut self, op: ScalarOp, value: ValueId, by: ValueId, scale: ValueId) -> ValueId {
        let factors = [self.map(ScalarOp::Sub, F32, &[value, by]), self.rate(op, scale)];
        let exponent = self.map(ScalarOp::Mul, F32, &factors);
        self.push(ValueOp::Map(ScalarOp::Exp2, Precision::Fast, vec![exponent]), F32)
    }
}

impl Shift {
    /// What is subtracted for a maximum. An infinite one would make a NaN of every score that equals it.
    pub fn finite(builder: &mut Builder, maximum: ValueId) -> ValueId {
        let [lowest, highest] = [f32::MIN, f32::MAX].map(|bound| builder.constant(bound.to_number()));
        let raised = builder.map(ScalarOp::Maximum, F32, &[maximum, lowest]);
        builder.map(ScalarOp::Minimum, F32, &[raised, highest])
    }

    /// The exponential of `value - by`.
    pub fn exponential(self, builder: &mut Builder, value: ValueId, by: ValueId) -> ValueId {
        let difference = builder.map(ScalarOp::Sub, F32, &[value, by]);
        builder.push(ValueOp::Map(self.op, self.precision, vec![difference]), F32)
    }

    /// The factor that takes a sum from the maximum `from` to the one among `maxima`.
    fn decay(self, builder: &mut Builder, from: ValueId, maxima: &[ValueId]) -> ValueId {
        let [from, to] = [from, maxima[self.maximum]].map(|maximum| Self::finite(builder, maximum));
        self.exponential(builder, from, to)
    }

    /// The same from the maximum that the state still holds.
    pub fn rescale(self, builder: &mut Builder, maxima: &[ValueId]) -> ValueId {
        let old = builder.load(Link::State(self.maximum).into());
        self.decay(builder, old, maxima)
    }
}

fn rescaled_sum(
    builder: &mut Builder,
    shift: Option<Shift>,
    maxima: &[ValueId],
    old: ValueId,
    more: ValueId,
) -> ValueId {
    let Some(shift) = shift else { return builder.map(ScalarOp::Add, F32, &[old, more]) };
    let factor = shift.rescale(builder, maxima);
    builder.map(ScalarOp::MulAdd, F32, &[old, factor, more])
}

/// The stores that keep the states' new values.
pub(super) fn kept(updated: &[ValueId]) -> Vec<Store> {
    updated.iter().enumerate().map(|(position, &value)| Store { access: Link::State(position).into(), value }).collect()
}

impl Chain {
    /// The program that takes one more part of a split into the links. `parts` stored its sums, and then its states.
    pub fn merging(&self, parts: &Program) -> Program {
        let mut builder = Builder::default();
        let loaded: Vec<_> = parts.stores.iter().map(|store| builder.load(store.access.clone())).collect();
        let (sums, states) = (loaded[0], &loaded[1..]);
        let aligned = |builder: &mut Builder, value, shift: Option<Shift>, maxima: &[ValueId]| {
            let factor = shift.map(|shift| shift.decay(builder, states[shift.maximum], maxima));
            factor.map_or(value, |factor| builder.map(ScalarOp::Mul, F32, &[value, factor]))
        };
        let mut updated = Vec::new();
        for (state, &value) in self.states.iter().zip(states) {
            let more = aligned(&mut builder, value, state.shift, &updated);
            updated.push(state.updated(&mut builder, &updated, more));
        }
        let (access, more) = (Access::from(Link::Sums), aligned(&mut builder, sums, self.shift, &updated));
        let old = builder.load(access.clone());
        let value = rescaled_sum(&mut builder, self.shift, &updated, old, more);
        let stores = kept(&updated).into_iter().chain([Store { access, value }]).collect();
        builder.finish(parts.domain.clone(), stores, Vec::new())
    }
}
