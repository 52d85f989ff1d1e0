//! Finds the masks in a feeder's code, and whether a block that one covers wholly can be skipped.

use super::Chain;
use super::scales::is_positive;
use crate::element::ElementType::{self, F32, I64};
use crate::element::Number;
use crate::program::builder::Builder;
use crate::program::{Grain, Link, Program, Source, Store, ValueId, ValueOp};
use crate::scalar::{Reduction, ScalarOp};

/// A condition that needs no score, and that replaces scores by a constant or multiplies them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mask {
    /// It, in the feeder.
    pub value: ValueId,
    /// The outcome that leaves a score as it is.
    pub keeps: bool,
    /// Whether a key with the other outcome adds nothing to any result.
    pub hides: bool,
}

impl Chain {
    pub fn masks(&self) -> Vec<Mask> {
        let (feeder, mut masks) = (self.feeder(), Vec::<Mask>::new());
        let is_constant = |id: ValueId| matches!(feeder[id].op, ValueOp::Constant(_));
        let is_known = feeder.is_known_ahead();
        for value in feeder.values.iter().filter(|value| value.element.is_float()) {
            let ValueOp::Map(op @ (ScalarOp::Select | ScalarOp::Cast), _, operands) = &value.op else { continue };
            let condition = operands[0];
            let is_new = masks.iter().all(|mask| mask.value != condition);
            if feeder[condition].element != ElementType::Bool || !is_known[condition.0] || !is_new {
                continue;
            }
            let hidden_by = [false, true].into_iter().find(|&outcome| feeder.adds_nothing_if(condition, outcome));
            let by_form = match op {
                ScalarOp::Select if is_constant(operands[1]) != is_constant(operands[2]) => {
                    Some(is_constant(operands[2]))
                }
                _ => None,
            };
            let keeps = hidden_by.map(|outcome| !outcome).or(by_form);
            masks.extend(keeps.map(|keeps| Mask { value: condition, keeps, hides: hidden_by.is_some() }));
        }
        masks
    }

    /// Whether `masks` hide the first keys from the last rows, as a causal one does once it is transposed.
    pub fn first_rows_see_most(&self, masks: &[Mask]) -> bool {
        let (feeder, extent) = (self.feeder(), 1 << 20);
        let at_corner = |id: ValueId| match &feeder[id].op {
            ValueOp::Extent(_) => Some(extent),
            ValueOp::Coordinate(at) if *at == Source::Row.into() => Some(extent - 1),
            op => matches!(op, ValueOp::Coordinate(at) if at.source == Source::Column).then_some(0),
        };
        let known = feeder.known_given(|id| at_corner(id).map(|number| Number::from_i64(I64, number)));
        masks.iter().any(|mask| mask.hides && known[mask.value.0].is_some_and(|is| (is.to_i64() != 0) != mask.keeps))
    }

    /// The feeder for any block. The keys from the input at position 0 on are padding, and add nothing. The input at
    /// position 1 is the thread's first key.
    pub fn masked(&self) -> Program {
        let (feeder, mut builder) = (self.feeder(), Builder::default());
        let is_key = |builder: &mut Builder| {
            let (key, end) =
                (builder.push(ValueOp::Coordinate(Source::Column.into()), I64), builder.load(Link::Input(0).into()));
            builder.compare(ScalarOp::Lt, key, end)
        };
        let guarded = |builder: &mut Builder, value: ValueId, nothing: Number| {
            let (is_key, nothing) = (is_key(builder), builder.constant(nothing));
            builder.map(ScalarOp::Select, F32, &[is_key, value, nothing])
        };
        // Hiding the scores of a softmax mostly hides all that follows from them, and takes no more registers.
        let is_topped = |id| feeder.reductions().any(|(_, reduce)| reduce.kind == Reduction::Max && reduce.input == id);
        let spans = feeder.spans();
        let stores = builder.import_with(feeder, |builder, id, value| {
            let own = match value.op {
                ValueOp::Accumulator(at) => builder.accumulator(feeder.accumulators[at].clone()),
                ValueOp::Map(op, _, operands)
                    if matches!(
                        op,
                        ScalarOp::Eq | ScalarOp::Ne | ScalarOp::Lt | ScalarOp::Le | ScalarOp::Gt | ScalarOp::Ge
                    ) =>
                {
                    builder.compare(op, operands[0], operands[1])
                }
                op => builder.push(op, value.element),
            };
            let is_by_key = spans[id.0].columns == Grain::EACH;
            if is_topped(id) && is_by_key { guarded(builder, own, Number::lowest(F32)) } else { own }
        });
        let condition = is_key(&mut builder);
        let hidden = builder.finish(feeder.domain.clone(), stores, Vec::new());

        let (known, mut builder) = (hidden.known_if(condition, false), Builder::default());
        let unless_known = |builder: &mut Builder, old: ValueId, new: ValueId, nothing: Number| {
            if is(known[old.0], nothing) { new } else { guarded(builder, new, nothing) }
        };
        let mut stores = builder.import(&hidden, |builder, id, mut value| {
            if let (ValueOp::Reduce(new), ValueOp::Reduce(old)) = (&mut value.op, &hidden[id].op) {
                new.input = unless_known(builder, old.input, new.input, old.kind.identity(F32));
            }
            builder.push(value.op, value.element)
        });
        for (new, old) in stores.iter_mut().zip(&hidden.stores).filter(|(store, _)| is_operand(store)) {
            new.value = unless_known(&mut builder, old.value, new.value, Number::zero(F32));
        }
        builder.finish(hidden.domain.clone(), stores, Vec::new()).pruned()
    }

    /// The feeder for a block in which each of `masks` keeps every score, and a [lazy](super::lazy) maximum stays.
    pub fn quick(&self, masks: &[Mask]) -> Program {
        let (feeder, settled, mut builder) = (self.feeder(), self.settled_values(), Builder::default());
        let stores = builder.import(feeder, |builder, id, value| {
            if let Some((_, op)) = settled.iter().find(|(known, _)| *known == id) {
                return builder.push(op.clone(), value.element);
            }
            if let Some(mask) = masks.iter().find(|mask| mask.value == id) {
                return builder.constant(Number::from_i64(value.element, mask.keeps.into()));
            }
            match &value.op {
                ValueOp::Map(ScalarOp::Select, _, operands) if let Some(outcome) = builder.constant_of(operands[0]) => {
                    operands[if outcome.to_i64() != 0 { 1 } else { 2 }]
                }
                _ => builder.push(value.op, value.element),
            }
        });
        builder.finish(feeder.domain.clone(), stores, Vec::new()).pruned()
    }
}

impl Program {
    /// For each value, whether it needs no product, reduction or link.
    pub(super) fn is_known_ahead(&self) -> Vec<bool> {
        let is_link = |op: &ValueOp| matches!(op, ValueOp::Load(load) if load.link().is_some());
        let unknown = self.computed_from(|id| self[id].op.joins_points() || is_link(&self[id].op));
        unknown.into_iter().map(|is_unknown| !is_unknown).collect()
    }

    /// Whether a feeder's operands are 0, and its reductions take in nothing, wherever `condition` has this outcome.
    fn adds_nothing_if(&self, condition: ValueId, outcome: bool) -> bool {
        let known = self.known_if(condition, outcome);
        self.stores.iter().filter(|store| is_operand(store)).all(|store| is(known[store.value.0], Number::zero(F32)))
            && self.reductions().all(|(_, reduce)| is(known[reduce.input.0], reduce.kind.identity(F32)))
    }

    /// The values that are constants wherever `condition` has this outcome.
    fn known_if(&self, condition: ValueId, outcome: bool) -> Vec<Option<Number>> {
        self.known_given(|id| (id == condition).then(|| Number::from_i64(self[id].element, outcome.into())))
    }

    fn known_given(&self, given: impl Fn(ValueId) -> Option<Number>) -> Vec<Option<Number>> {
        let mut known = Vec::<Option<Number>>::new();
        for (id, value) in self.ids().zip(&self.values) {
            known.push(match &value.op {
                _ if let Some(number) = given(id) => Some(number),
                &ValueOp::Constant(number) => Some(number),
                ValueOp::Map(op, _, operands) => {
                    let numbers: Vec<_> = operands.iter().map(|id| known[id.0]).collect();
                    match numbers.iter().copied().collect::<Option<Vec<_>>>() {
                        Some(numbers) => op.evaluate(value.element, &numbers),
                        None => absorbed(*op, &numbers, |place| is_positive(&self.values, operands[place])),
                    }
                }
                _ => None,
            });
        }
        known
    }
}

fn is_operand(store: &Store) -> bool {
    matches!(store.access.link(), Some(Link::Operand(_)))
}

fn is(known: Option<Number>, wanted: Number) -> bool {
    known.is_some_and(|number| number.to_f64() == wanted.to_f64())
}

/// An operation's result where only some operands are known, if any finite values of the others give the same. What a
/// mask hides need not be read, so its infinities and NaNs do not count.
fn absorbed(op: ScalarOp, operands: &[Option<Number>], is_positive: impl Fn(usize) -> bool) -> Option<Number> {
    let infinite = |place: usize| operands[place].filter(|number| number.to_f64().is_infinite());
    let product = || {
        let of = |place: usize| {
            let zero = operands[place].filter(|number| number.to_f64() == 0.0);
            zero.or(infinite(place).filter(|_| is_positive(1 - place)))
        };
        of(0).or(of(1))
    };
    match op {
        ScalarOp::Select => match operands[0] {
            Some(outcome) => operands[if outcome.to_i64() != 0 { 1 } else { 2 }],
            None => operands[1].filter(|_| operands[1] == operands[2]),
        },
        ScalarOp::And => operands.iter().flatten().find(|number| number.to_i64() == 0).copied(),
        ScalarOp::Add => infinite(0).or(infinite(1)),
        ScalarOp::Sub => infinite(0),
        ScalarOp::Div => operands[0].filter(|number| number.to_f64() == 0.0).or(infinite(0).filter(|_| is_positive(1))),
        ScalarOp::Mul => product(),
        ScalarOp::MulAdd => infinite(2).or(product().filter(|number| number.to_f64().is_infinite())),
        _ => None,
    }
}
