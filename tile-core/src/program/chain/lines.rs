//! Keys and values that are gathered, as from a paged cache, or partly replaced by zeros. A chain reads those in place.

use super::{Chain, Lines};
use crate::element::{
    ElementType::{F32, I64},
    Number,
};
use crate::program::builder::Builder;
use crate::program::{Access, Link, Program, Source, Store, ValueId, ValueOp};
use crate::scalar::ScalarOp;

impl Chain {
    /// Takes over `copy`, an outline's program that only stores the keys (0) or the values (1), if all that it does is to
    /// choose each key's line.
    pub(in crate::program) fn absorb(&mut self, operand: usize, copy: &Program) -> Option<()> {
        let ([across, along], reader, store) = (Self::AXES[operand], self.operands()[operand], &copy.stores[0]);
        let mut copy = copy.as_read_by(reader)?;
        copy.for_each_coordinate(|coordinate| match coordinate.source {
            source if source == across => coordinate.source = Source::Column,
            source if source == along => coordinate.source = Source::Depth,
            _ => {}
        });

        // The choice may be made in `f32`, which holds every narrow float.
        let uncast = |id: ValueId| match &copy[id].op {
            ValueOp::Map(ScalarOp::Cast, _, from) if [id, from[0]].iter().any(|&id| copy[id].element == F32) => from[0],
            _ => id,
        };
        let (condition, chosen) = selected(&copy, uncast(store.value));
        let ValueOp::Load(load) = &copy[uncast(chosen)].op else { return None };
        let is_key = |source| matches!(source, Source::Column | Source::Value(_));
        let mut of_keys = load.terms.iter().filter(|term| is_key(term.coordinate.source));
        let (Some(term), None) = (of_keys.next(), of_keys.next()) else { return None };
        let position = term.coordinate.value();
        let varies_along = copy.computed_from(|id| match &copy[id].op {
            ValueOp::Load(load) => load.depends_on(Source::Depth),
            op => matches!(op, ValueOp::Coordinate(at) if at.source == Source::Depth),
        });
        let is_by_line = condition.map(|(id, _)| id).into_iter().chain(position).all(|id| !varies_along[id.0]);
        let is_plain = !load.is_sparse() && load.terms.iter().all(|term| term.coordinate.steps.is_empty());
        if !(is_by_line && is_plain && load.element == reader.element) {
            return None;
        }

        let mut builder = Builder::default();
        let mut line = match position {
            Some(position) => builder.copy(&copy, position),
            None => builder.push(ValueOp::Coordinate(Source::Column.into()), I64),
        };
        if let Some((condition, keeps)) = condition {
            let (condition, none) = (builder.copy(&copy, condition), builder.constant(Number::from_i64(I64, -1)));
            line = builder.map(
                ScalarOp::Select,
                I64,
                &if keeps { [condition, line, none] } else { [condition, none, line] },
            );
        }
        let stores = vec![Store { access: Link::Output(0).into(), value: line }];
        self.lines[operand] = Some(Lines { program: self.programs.len(), is_gathered: position.is_some() });
        self.programs.push(builder.finish(self.feeder().domain.clone(), stores, Vec::new()));

        let mut access: Access = load.clone();
        for source in access.terms.iter_mut().map(|term| &mut term.coordinate.source) {
            *source = if is_key(*source) {
                across
            } else if *source == Source::Depth {
                along
            } else {
                *source
            };
        }
        self.programs[[Self::FEEDER, Self::OUTER][operand]].accumulators[0].products[0].right = access;
        Some(())
    }
}

/// A value without the choice between it and zero, if there is one; and that choice, with the outcome that keeps it.
fn selected(program: &Program, id: ValueId) -> (Option<(ValueId, bool)>, ValueId) {
    let is_zero = |id: ValueId| program[id].op == ValueOp::Constant(Number::zero(program[id].element));
    match &program[id].op {
        ValueOp::Map(ScalarOp::Select, _, operands) if is_zero(operands[2]) => (Some((operands[0], true)), operands[1]),
        ValueOp::Map(ScalarOp::Select, _, operands) if is_zero(operands[1]) => {
            (Some((operands[0], false)), operands[2])
        }
        _ => (None, id),
    }
}
