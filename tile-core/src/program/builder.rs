//! Builds a program's values, so that each is computed once and in its simplest form.

use rustc_hash::FxHashMap;

use super::{
    Access, Accumulator, Domain, Link, Program, Reduce, RowGroups, Source, Step, Store, Value, ValueId, ValueOp,
};
use crate::element::{ElementType, Number};
use crate::graph::Over;
use crate::scalar::{Precision, Reduction, ScalarOp};
use crate::schedule::Pipeline;

#[derive(Default)]
pub(super) struct Builder {
    values: Vec<Value>,
    known: FxHashMap<Value, ValueId>,
    accumulators: Vec<Accumulator>,
    pub groups: Option<RowGroups>,
}

impl Builder {
    pub fn value(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }

    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn push(&mut self, op: ValueOp, element: ElementType) -> ValueId {
        if let Some(simpler) = self.simplify(&op, element) {
            return simpler;
        }
        *self.known.entry(Value { op, element }).or_insert_with_key(|value| {
            self.values.push(value.clone());
            ValueId(self.values.len() - 1)
        })
    }

    pub fn constant(&mut self, number: Number) -> ValueId {
        self.push(ValueOp::Constant(number), number.element)
    }

    pub fn load(&mut self, access: Access) -> ValueId {
        let element = access.element;
        self.push(ValueOp::Load(access), element)
    }

    /// An operation that has no approximation.
    pub fn map(&mut self, op: ScalarOp, element: ElementType, operands: &[ValueId]) -> ValueId {
        self.push(ValueOp::Map(op, Precision::Exact, operands.to_vec()), element)
    }

    /// A whole, exact reduction that gives its input's type.
    pub fn reduce(&mut self, kind: Reduction, over: Over, input: ValueId) -> ValueId {
        let reduce = Reduce { kind, over, input, position: None, precision: Precision::Exact, partial: false };
        self.push(ValueOp::Reduce(reduce), self.value(input).element)
    }

    /// The sum or difference of two `f32` terms, rounded once, if the one at `place` is a multiplication.
    pub fn multiply_add(&mut self, op: ScalarOp, terms: &[ValueId], place: usize) -> Option<ValueId> {
        let ValueOp::Map(ScalarOp::Mul, _, factors) = &self.value(terms[place]).op else { return None };
        let mut operands = [factors[0], factors[1], terms[1 - place]];
        if op == ScalarOp::Sub {
            let subtracted = &mut operands[if place == 0 { 2 } else { 1 }];
            *subtracted = self.map(ScalarOp::Neg, ElementType::F32, &[*subtracted]);
        }
        Some(self.map(ScalarOp::MulAdd, ElementType::F32, &operands))
    }

    /// `value`, or `otherwise` where a checked position is -1.
    pub fn masked(&mut self, position: ValueId, value: ValueId, otherwise: Number) -> ValueId {
        let (zero, fill) = (self.constant(Number::zero(ElementType::I64)), self.constant(otherwise));
        let absent = self.map(ScalarOp::Lt, ElementType::Bool, &[position, zero]);
        self.map(ScalarOp::Select, otherwise.element, &[absent, fill, value])
    }

    pub fn accumulator(&mut self, accumulator: Accumulator) -> ValueId {
        let element = accumulator.element;
        let position = self.accumulators.iter().position(|known| *known == accumulator).unwrap_or_else(|| {
            self.accumulators.push(accumulator);
            self.accumulators.len() - 1
        });
        self.push(ValueOp::Accumulator(position), element)
    }

    /// Copies the values of `program` that reach a store, and returns its stores. `rewrite` adds each value, whose
    /// operands have already been copied.
    pub fn import(
        &mut self,
        program: &Program,
        mut rewrite: impl FnMut(&mut Self, ValueId, Value) -> ValueId,
    ) -> Vec<Store> {
        self.import_with(program, |builder, id, value| match value.op {
            ValueOp::Accumulator(position) => builder.accumulator(program.accumulators[position].clone()),
            _ => rewrite(builder, id, value),
        })
    }

    /// An [`import`](Self::import) in which `rewrite` adds the accumulators too.
    pub fn import_with(
        &mut self,
        program: &Program,
        mut rewrite: impl FnMut(&mut Self, ValueId, Value) -> ValueId,
    ) -> Vec<Store> {
        self.groups.clone_from(&program.groups);
        let needed = program.needed_by(program.stores.iter().flat_map(Store::values));
        let mut copies = vec![ValueId(usize::MAX); program.values.len()];
        for id in program.ids().filter(|id| needed[id.0]) {
            let mut value = program[id].clone();
            value.op.rename(|operand| copies[operand.0]);
            copies[id.0] = rewrite(self, id, value);
        }
        let copy = |store: &Store| {
            let mut access = store.access.clone();
            access.rename(|value| copies[value.0]);
            Store { access, value: copies[store.value.0] }
        };
        program.stores.iter().map(copy).collect()
    }

    /// Copies one value of `program`, with all that it is computed from.
    pub fn copy(&mut self, program: &Program, value: ValueId) -> ValueId {
        let only = Program { stores: vec![Store { access: Link::Output(0).into(), value }], ..program.clone() };
        self.import(&only, |builder, _, value| builder.push(value.op, value.element))[0].value
    }

    pub fn finish(self, domain: Domain, stores: Vec<Store>, pipelines: Vec<Pipeline>) -> Program {
        let is_group = |value: &Value| value.op == ValueOp::Coordinate(Source::Group.into());
        let groups = self.groups.filter(|_| !self.accumulators.is_empty() || self.values.iter().any(is_group));
        Program { domain, accumulators: self.accumulators, groups, values: self.values, stores, pipelines }
    }

    pub fn constant_of(&self, id: ValueId) -> Option<Number> {
        if let ValueOp::Constant(number) = self.value(id).op { Some(number) } else { None }
    }

    fn simplify(&mut self, op: &ValueOp, element: ElementType) -> Option<ValueId> {
        match op {
            ValueOp::Map(op, precision, operands) => {
                if let Some(numbers) = operands.iter().map(|&id| self.constant_of(id)).collect::<Option<Vec<_>>>() {
                    return op.evaluate(element, &numbers).map(|number| self.constant(number));
                }
                match (op, &operands[..]) {
                    (ScalarOp::Cast | ScalarOp::CastTruncating | ScalarOp::Bitcast, &[x]) => {
                        (self.value(x).element == element).then_some(x)
                    }
                    (ScalarOp::Recip, &[x])
                        if op.is_approximated(element, *precision)
                            && self.is_one_plus(x, &[ScalarOp::Exp, ScalarOp::Exp2]) =>
                    {
                        Some(self.flushing_recip(x))
                    }
                    _ => None,
                }
            }
            &ValueOp::SwapColumns(value, width) => match self.value(value).op.clone() {
                ValueOp::Load(mut access) if access.values().next().is_none() && !access.is_sparse() => {
                    let columns = access.terms.iter_mut().filter(|term| term.coordinate.source == Source::Column);
                    columns.for_each(|term| term.coordinate.steps.insert(0, Step::Swap(width)));
                    Some(self.load(access))
                }
                _ => None,
            },
            _ => None,
        }
    }
}
