//! Rewrites a program that needs whole rows of scores as one that takes them a block at a time: online softmax, and
//! every other normalisation by a factor for each row.
//!
//! Such a factor moves to after the second product. `exp(x - c)` becomes `exp(x - m)` for the maximum `m` so far, times
//! the factor `exp(m - c)`.

use super::Chain;
use super::drift::Softmax;
use super::states::{self, Shift, State};
use crate::element::Element;
use crate::element::ElementType::{self, F32};
use crate::graph::Over;
use crate::program::builder::Builder;
use crate::program::{Buffer, Grain, Link, Program, Reduce, Source, Store, ValueId, ValueOp};
use crate::scalar::{Precision, Reduction, ScalarOp};

/// A value at each key, as one of the feeder's times a factor for each row that the outer program applies.
#[derive(Clone, Copy)]
struct Scaled {
    base: ValueId,
    shift: Option<Shift>,
    factor: Option<ValueId>,
    /// Whether the base is at most 1, and no less than the value. It then leaves no range that the value stays in.
    is_bounded: bool,
}

/// What is known of one of the producer's values.
#[derive(Clone, Copy, Default)]
struct Form {
    /// It in the feeder, if it needs no reduction.
    early: Option<ValueId>,
    /// It in the outer program, if it is the same for all keys.
    late: Option<ValueId>,
    scaled: Option<Scaled>,
    /// The scores that it is at least the maximum of.
    tops: Option<ValueId>,
    /// The exponentials that it is at least the sum of, and those that it is at most one over the sum of.
    totals: Option<ValueId>,
    shares: Option<ValueId>,
}

/// The exponentials of some scores, less their maximum so far.
#[derive(Clone, Copy, PartialEq)]
struct Exponentials {
    /// Them, in the feeder.
    value: ValueId,
    shift: Shift,
    /// What they are less in the end, in the outer program.
    by: ValueId,
    /// The state of the maximum of the scores before their scale.
    unscaled: usize,
    /// If they are [lazy](super::lazy), whether that maximum is large.
    is_large: Option<ValueId>,
}

struct Rewriter<'a> {
    producer: &'a Program,
    /// The exponential that the softmax takes, if it is to be lazy.
    lazy: Option<ScalarOp>,
    forms: Vec<Form>,
    feeder: Builder,
    outer: Builder,
    /// Each state with its input, and its value once a block is taken in.
    states: Vec<(State, ValueId)>,
    updated: Vec<ValueId>,
    exponentials: Vec<Exponentials>,
    /// The outer program's sums of exponentials.
    totals: Vec<ValueId>,
}

impl Chain {
    /// The chain of two programs with one batch and rows, where the producer's columns are the consumer's K. It stores
    /// nothing to the `private` temporaries. Unless it `may_reorder`, no factor crosses the operand's rounding.
    pub fn new(producer: &Program, consumer: &Program, private: &[Buffer], may_reorder: bool) -> Option<Self> {
        let rewritten = |lazy| Self::rewritten(producer, consumer, private, may_reorder, lazy);
        let online = rewritten(None)?;
        online.shift.and_then(|shift| rewritten(Some(shift.op))).or(Some(online))
    }

    fn rewritten(
        producer: &Program,
        consumer: &Program,
        private: &[Buffer],
        may_reorder: bool,
        lazy: Option<ScalarOp>,
    ) -> Option<Self> {
        let mut rewriter = Rewriter::new(producer, lazy);
        let Scaled { base, shift, factor, .. } = rewriter.operand(consumer, may_reorder)?;
        let mut stores = rewriter.consume(consumer, factor)?;
        for store in producer.stores.iter().filter(|store| !private.contains(&store.access.buffer)) {
            let is_late = store.values().all(|id| rewriter.forms[id.0].late.is_some());
            let mut access = (is_late && !store.access.depends_on(Source::Column)).then(|| store.access.clone())?;
            access.rename(|id| rewriter.late(id));
            stores.push(Store { access, value: rewriter.late(store.value) });
        }

        let Rewriter { mut feeder, outer, states, updated, exponentials, totals, .. } = rewriter;
        let (states, inputs): (Vec<_>, Vec<_>) = states.into_iter().unzip();
        let outer = outer.finish(consumer.domain.clone(), stores, Vec::new());
        let mut links = states::kept(&updated);
        let rescale = shift.map(|shift| shift.rescale(&mut feeder, &updated));
        links.extend(rescale.map(|value| Store { access: Link::Rescale.into(), value }));
        links.push(Store { access: Link::Operand(0).into(), value: base });
        let mut lazy_total = None;
        if lazy.is_some() {
            let [Exponentials { value, shift: own, by, unscaled, is_large }] = exponentials[..] else { return None };
            let (maxima, shifted_states) = (&[own.maximum, unscaled], states.iter().map(|state| state.shift.is_some()));
            let softmax =
                Softmax { op: own.op, shift: by, shifted_states: shifted_states.collect(), maxima, totals: &totals };
            let mut others = states.iter().enumerate().filter(|(position, _)| !maxima.contains(position));
            if !others.all(|(_, state)| state.is_sum()) || !softmax.takes_any_shift(&outer) {
                return None;
            }
            lazy_total = Some((0..states.len()).find(|&at| states[at].is_sum() && inputs[at] == value)?);
            links.push(Store { access: Link::Unsettled.into(), value: is_large? });
        }
        let programs =
            [outer, feeder.finish(producer.domain.clone(), links, Vec::new())].map(|program| program.pruned());
        let multiplies = programs.iter().all(|program| !program.accumulators.is_empty());
        multiplies.then(|| Self {
            programs: programs.into(),
            lines: [None; 2],
            states,
            shift,
            lazy_total,
            summed: None,
        })
    }
}

impl Program {
    /// For a program that only stores the left operand of all of `consumer`'s products, normalised by sums along its rows:
    /// one that stores it without its factor and then the terms of each sum, and `consumer` with that factor.
    pub(crate) fn without_row_factor(&self, consumer: &Self, may_reorder: bool) -> Option<[Self; 2]> {
        let mut rewriter = Rewriter::new(self, None);
        let Scaled { base, factor, .. } = rewriter.operand(consumer, may_reorder)?;
        let stores = rewriter.consume(consumer, Some(factor?))?;
        let Rewriter { mut feeder, outer, states, .. } = rewriter;
        let mut outer = outer.finish(consumer.domain.clone(), stores, consumer.pipelines.clone());
        let access = self.stores[0].access.clone();
        for sum in &mut outer.accumulators {
            sum.products[0].left = consumer.accumulators[0].products[0].left.clone();
        }

        let operand = Store { value: feeder.map(ScalarOp::Cast, access.element, &[base]), access };
        let terms = states::kept(&states.iter().map(|&(_, input)| input).collect::<Vec<_>>());
        let copy = feeder.finish(self.domain.clone(), [vec![operand], terms].concat(), Vec::new());
        states.iter().all(|(state, _)| state.is_sum()).then(|| [copy.pruned(), outer.pruned()])
    }
}

impl<'a> Rewriter<'a> {
    fn new(producer: &'a Program, lazy: Option<ScalarOp>) -> Self {
        let (forms, feeder, outer, states, updated, exponentials, totals) = Default::default();
        let mut rewriter = Self { producer, lazy, forms, feeder, outer, states, updated, exponentials, totals };
        for (id, span) in producer.ids().zip(producer.spans()) {
            let form = rewriter.form(id, span.columns == Grain::Whole);
            rewriter.forms.push(form);
        }
        rewriter
    }

    /// The consumer's left operand, unless it has a factor that may not cross its rounding.
    fn operand(&mut self, consumer: &Program, may_reorder: bool) -> Option<Scaled> {
        let left = &consumer.accumulators[0].products[0].left;
        let written = self.producer.stores.iter().find(|store| store.access.buffer == left.buffer)?.value;
        // bf16 has the range of the `f32` that the base is computed in.
        let may_move = |scaled: &Scaled| may_reorder && (scaled.is_bounded || left.element == ElementType::Bf16);
        self.unrounded(written).filter(|scaled| scaled.factor.is_none() || may_move(scaled))
    }

    fn late(&self, id: ValueId) -> ValueId {
        self.forms[id.0].late.expect("it was seen to be the same for all keys")
    }

    fn form(&mut self, id: ValueId, is_per_row: bool) -> Form {
        let (value, mut form) = (&self.producer[id], self.bounds(id));
        let copy = |builder: &mut Builder, place: fn(&Form) -> Option<ValueId>| {
            let mut op =
                value.op.operands().iter().all(|id| place(&self.forms[id.0]).is_some()).then(|| value.op.clone())?;
            op.rename(|id| place(&self.forms[id.0]).unwrap_or(id));
            Some(builder.push(op, value.element))
        };
        match &value.op {
            ValueOp::Accumulator(at) => {
                form.early = Some(self.feeder.accumulator(self.producer.accumulators[*at].clone()))
            }
            ValueOp::Reduce(reduce) => form.late = self.reduced(reduce),
            op if op.joins_points() => {}
            _ => {
                form.early = copy(&mut self.feeder, |form| form.early);
                form.late = is_per_row.then(|| copy(&mut self.outer, |form| form.late)).flatten();
            }
        }
        form.scaled = match form.early {
            _ if value.element != F32 => None,
            Some(base) => Some(Scaled { base, shift: None, factor: None, is_bounded: false }),
            None if is_per_row => None,
            None => self.scaled(id),
        };
        form
    }

    /// The part of a value's form that says what it is at least, or at most.
    fn bounds(&self, id: ValueId) -> Form {
        use ScalarOp::*;
        let (of, none) = (|id: ValueId| self.forms[id.0], Form::default());
        let is_constant = |id: ValueId| matches!(self.producer[id].op, ValueOp::Constant(_));
        let is_nonnegative = |id: ValueId| match self.producer[id].op {
            ValueOp::Constant(number) => number.to_f64() >= 0.0,
            ref op => matches!(op, ValueOp::Map(Exp | Exp2, ..)),
        };
        match &self.producer[id].op {
            &ValueOp::Reduce(Reduce { kind, input, .. }) => match kind {
                Reduction::Max | Reduction::LogSumExp => Form { tops: Some(input), ..none },
                Reduction::Sum => Form { totals: Some(input), ..none },
                _ => none,
            },
            ValueOp::Map(op, _, operands) => match (op, &operands[..]) {
                (Max | Maximum, &[a, b]) => {
                    Form { tops: of(a).tops.or(of(b).tops), totals: of(a).totals.or(of(b).totals), ..none }
                }
                (Add, &[a, b]) if is_nonnegative(b) => Form { totals: of(a).totals, ..none },
                (Add, &[a, b]) if is_nonnegative(a) => Form { totals: of(b).totals, ..none },
                (Recip, &[a]) => Form { shares: of(a).totals, ..none },
                // A guard for rows that have no keys.
                (Select, &[test, a, b]) if of(test).early.is_none() && (is_constant(a) || is_constant(b)) => {
                    Form { tops: of(a).tops.or(of(b).tops), totals: of(a).totals.or(of(b).totals), ..none }
                }
                _ => none,
            },
            _ => none,
        }
    }

    /// The position of the state that takes in `input`, a value of the feeder. `updated` gives its next value.
    fn find_state(&mut self, state: State, input: ValueId, updated: impl FnOnce(&mut Self) -> ValueId) -> usize {
        self.states.iter().position(|&known| known == (state, input)).unwrap_or_else(|| {
            let value = updated(self);
            self.updated.push(value);
            self.states.push((state, input));
            self.states.len() - 1
        })
    }

    fn state(&mut self, kind: Reduction, shift: Option<Shift>, input: ValueId) -> usize {
        let state = State { kind, shift };
        if kind != Reduction::Max {
            let more = self.feeder.reduce(kind, Over::Columns, input);
            return self.find_state(state, input, |this| state.updated(&mut this.feeder, &this.updated, more));
        }
        // Scaling keeps the order of scores, so it can follow their maximum.
        let (terms, scale) = self.unscaled(input);
        let unscaled = self.find_state(state, terms, |Self { feeder, updated, lazy, .. }| {
            let (old, more) =
                (feeder.load(Link::State(updated.len()).into()), feeder.reduce(kind, Over::Columns, terms));
            match *lazy {
                Some(op) => feeder.lazy_maximum(op, [old, more], scale),
                None => state.updated(feeder, updated, more),
            }
        });
        self.find_state(state, input, |this| this.feeder.map(ScalarOp::Mul, F32, &[this.updated[unscaled], scale]))
    }

    /// Scores without their positive scale, and that scale, which may be 1.
    fn unscaled(&mut self, scores: ValueId) -> (ValueId, ValueId) {
        self.feeder.unscaled(scores).unwrap_or_else(|| (scores, self.feeder.constant(1_f32.to_number())))
    }

    fn result(&mut self, kind: Reduction, shift: Option<Shift>, input: ValueId) -> ValueId {
        let position = self.state(kind, shift, input);
        self.outer.load(Link::State(position).into())
    }

    fn shifted(&mut self, scores: ValueId, op: ScalarOp, precision: Precision) -> Exponentials {
        let shift = Shift { maximum: self.state(Reduction::Max, None, scores), op, precision };
        let (terms, scale) = self.unscaled(scores);
        let own = (self.states[shift.maximum].0, terms);
        let unscaled = self.states.iter().position(|&known| known == own).expect("the maximum is made from it");
        let [so_far, scaled_so_far] =
            [unscaled, shift.maximum].map(|at| Shift::finite(&mut self.feeder, self.updated[at]));
        let (value, is_large) = match precision {
            Precision::Fast if self.lazy.is_some() => {
                let [value, is_large] = shift.fused_exponential(&mut self.feeder, terms, so_far, scale);
                (value, Some(is_large))
            }
            Precision::Fast => (self.feeder.scaled_exponential(op, terms, so_far, scale), None),
            _ => (shift.exponential(&mut self.feeder, scores, scaled_so_far), None),
        };
        let maximum = self.result(Reduction::Max, None, scores);
        let found = Exponentials { value, shift, by: Shift::finite(&mut self.outer, maximum), unscaled, is_large };
        self.exponentials.extend(Some(found).filter(|found| !self.exponentials.contains(found)));
        found
    }

    fn reduced(&mut self, reduce: &Reduce) -> Option<ValueId> {
        let Scaled { base, shift, factor, is_bounded } =
            self.forms[reduce.input.0].scaled.filter(|_| reduce.over == Over::Columns)?;
        match (reduce.kind, factor) {
            (Reduction::Sum, _) => {
                let sum = self.result(Reduction::Sum, shift, base);
                let sum = self.times(factor, sum);
                self.totals.extend(is_bounded.then_some(sum));
                Some(sum)
            }
            (Reduction::Max | Reduction::Min, None) => Some(self.result(reduce.kind, None, base)),
            (Reduction::LogSumExp, None) => {
                let Exponentials { value, shift, by, .. } = self.shifted(base, ScalarOp::Exp, reduce.precision);
                let sum = self.result(Reduction::Sum, Some(shift), value);
                let logarithm = self.outer.map(ScalarOp::Ln, F32, &[sum]);
                Some(self.outer.map(ScalarOp::Add, F32, &[logarithm, by]))
            }
            _ => None,
        }
    }

    fn times(&mut self, factor: Option<ValueId>, value: ValueId) -> ValueId {
        factor.map_or(value, |factor| self.outer.map(ScalarOp::Mul, F32, &[value, factor]))
    }

    /// The form of a value that changes from key to key, and needs a reduction.
    fn scaled(&mut self, id: ValueId) -> Option<Scaled> {
        if let Some([dividend, divisor]) = self.producer.quotient(id) {
            let (scaled, of_divisor) = (self.forms[dividend.0].scaled?, self.forms[divisor.0]);
            let reciprocal = self.outer.map(ScalarOp::Recip, F32, &[of_divisor.late?]);
            let is_bounded = scaled.is_bounded && of_divisor.totals == Some(dividend);
            return Some(Scaled { factor: Some(self.times(scaled.factor, reciprocal)), is_bounded, ..scaled });
        }
        let ValueOp::Map(op, precision, operands) = &self.producer[id].op else { return None };
        match (op, &operands[..]) {
            (ScalarOp::Mul, &[a, b]) => self.product(a, b).or_else(|| self.product(b, a)),
            // A dropout.
            (ScalarOp::Select, &[test, a, b]) => {
                let is_zero = |id: ValueId| self.producer[id].op == ValueOp::Constant(0_f32.to_number());
                let kept = self.forms[if is_zero(b) { a } else { b }.0].scaled.filter(|_| is_zero(a) || is_zero(b))?;
                let [a, b] = [a, b].map(|id| self.forms[id.0].early.unwrap_or(kept.base));
                Some(Scaled {
                    base: self.feeder.map(ScalarOp::Select, F32, &[self.forms[test.0].early?, a, b]),
                    ..kept
                })
            }
            (ScalarOp::Exp | ScalarOp::Exp2, &[exponent]) => {
                let ValueOp::Map(ScalarOp::Sub, _, terms) = &self.producer[exponent].op else { return None };
                let (scores, top) = (self.forms[terms[0].0].early?, self.forms[terms[1].0]);
                let top = top.late.filter(|_| top.tops == Some(terms[0]))?;
                let Exponentials { value: base, shift, by, .. } = self.shifted(scores, *op, *precision);
                let factor = Shift { precision: Precision::Exact, ..shift }.exponential(&mut self.outer, by, top);
                Some(Scaled { base, shift: Some(shift), factor: Some(factor), is_bounded: true })
            }
            _ => None,
        }
    }

    fn product(&mut self, id: ValueId, other: ValueId) -> Option<Scaled> {
        let (scaled, other) = (self.forms[id.0].scaled?, self.forms[other.0]);
        if let Some(early) = other.early {
            let base = self.feeder.map(ScalarOp::Mul, F32, &[scaled.base, early]);
            return Some(Scaled { base, is_bounded: false, ..scaled });
        }
        let factor = Some(self.times(scaled.factor, other.late?));
        Some(Scaled { factor, is_bounded: scaled.is_bounded && other.shares == Some(id), ..scaled })
    }

    /// The operand as an `f32`, which rounds to what was written.
    fn unrounded(&mut self, id: ValueId) -> Option<Scaled> {
        match &self.producer[id].op {
            ValueOp::Map(ScalarOp::Cast, _, wide) if self.producer[wide[0]].element == F32 => {
                self.forms[wide[0].0].scaled
            }
            _ => {
                let base = self.feeder.map(ScalarOp::Cast, F32, &[self.forms[id.0].early?]);
                Some(Scaled { base, shift: None, factor: None, is_bounded: false })
            }
        }
    }

    /// Adds the consumer to the outer program, and returns its stores.
    fn consume(&mut self, consumer: &Program, factor: Option<ValueId>) -> Option<Vec<Store>> {
        let (producer, forms, mut is_possible) = (self.producer, &self.forms, true);
        let stores = self.outer.import_with(consumer, |builder, _, value| match value.op {
            ValueOp::Accumulator(at) => {
                let mut sum = consumer.accumulators[at].clone();
                let left = &mut sum.products[0].left;
                *left = Chain::operand_link(0, left.element);
                let sum = builder.accumulator(sum);
                factor.map_or(sum, |factor| builder.map(ScalarOp::Mul, F32, &[sum, factor]))
            }
            ValueOp::Load(ref load)
                if let Some(store) = producer.stores.iter().find(|store| store.access.buffer == load.buffer) =>
            {
                let is_own_row = store.access == *load && load.is_strided() && !load.depends_on(Source::Column);
                let late = forms[store.value.0].late.filter(|_| is_own_row);
                is_possible &= late.is_some();
                late.unwrap_or_else(|| builder.push(value.op, value.element))
            }
            op => builder.push(op, value.element),
        });
        is_possible.then_some(stores)
    }
}
