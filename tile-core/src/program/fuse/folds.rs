//! Finds the products whose sums are only added up along a batch axis, as a broadcast operand's gradient is.

use super::finder::{Finder, only_stores, overwrites};
use super::outline::Step;
use crate::graph::Over;
use crate::program::builder::Builder;
use crate::program::{Buffer, Program, Source, Term, ValueOp};
use crate::scalar::Reduction;

/// What follows such a product.
#[derive(Clone)]
pub struct Fold {
    /// The program that adds up the temporary that the product would write.
    pub apart: Program,
    pub temporary: Buffer,
    /// The same over the product's domain, where the temporary stands for the whole sum.
    epilogue: Program,
    /// The batch dimension of that domain which is summed.
    pub dimension: usize,
}

impl Fold {
    /// `product` with this epilogue. Its accumulators are still to be summed along the dimension.
    pub fn after(&self, product: &Program) -> Program {
        let mut builder = Builder::default();
        let stores = builder.import(&self.epilogue, |builder, _, value| match value.op {
            ValueOp::Load(load) if load.buffer == self.temporary => {
                builder.accumulator(product.accumulators[0].clone())
            }
            op => builder.push(op, value.element),
        });
        builder.finish(product.domain.clone(), stores, product.pipelines.clone())
    }

    /// One program whose K counts on through the batch entries, if the operands' strides allow that.
    pub(super) fn along_depth(&self, product: &Program) -> Option<Program> {
        let (mut program, source) = (self.after(product), Source::Batch(self.dimension));
        let entries = std::mem::replace(&mut program.domain.batch[self.dimension], 1);
        for product in &mut program.accumulators[0].products {
            for operand in [&mut product.left, &mut product.right] {
                let stride = operand.stride(if product.depth == 1 { source } else { Source::Depth });
                (stride.checked_mul(product.depth)? == operand.stride(source) && stride > 0).then_some(())?;
                operand.terms.retain(|term| ![source, Source::Depth].contains(&term.coordinate.source));
                operand.terms.push(Term { coordinate: Source::Depth.into(), stride });
            }
            product.depth = product.depth.checked_mul(entries)?;
        }
        Some(program)
    }

    pub(super) fn with_programs(&self, change: impl Fn(&Program) -> Program) -> Self {
        Self { apart: change(&self.apart), epilogue: change(&self.epilogue), ..*self }
    }
}

impl Finder<'_> {
    /// Joins each such product with its fold.
    pub fn join_folds(&mut self) {
        for first in 0..self.steps.len() {
            let Step::Program(product) = &self.steps[first] else { continue };
            let Some((last, fold)) = self.fold_of(product).filter(|&(last, _)| self.can_wait(product, first, last))
            else {
                continue;
            };
            if self.steps[last].programs()[0].stores.len() == fold.apart.stores.len() {
                let product = self.take(first, |_| true).expect("it is a program");
                self.steps[last] = Step::Folded(Box::new(([product, fold.apart.clone()], fold)));
            }
        }
    }

    /// The fold of a program that stores nothing but one plain accumulator, and the step that has it.
    pub fn fold_of(&self, product: &Program) -> Option<(usize, Fold)> {
        let ([store], [sum]) = (&product.stores[..], &product.accumulators[..]) else { return None };
        let (written, temporary) = (&store.access, store.access.buffer);
        let is_bare = product[store.value].op == ValueOp::Accumulator(0) && sum.element.is_float();
        let is_plain = product.groups.is_none() && sum.products.iter().all(|product| product.is_plain());
        if !is_bare || !is_plain || !self.writers.contains_key(&temporary) || self.readers.get(&temporary) != Some(&1) {
            return None;
        }
        let (position, whole) = self.steps.iter().enumerate().find_map(|(position, step)| match step {
            Step::Program(program) if program.reads(temporary) => Some((position, program)),
            _ => None,
        })?;
        let is_term =
            |program: &Program, id| matches!(&program[id].op, ValueOp::Load(load) if load.buffer == temporary);
        let from_terms = whole.computed_from(|id| is_term(whole, id));
        let apart = only_stores(whole, |store| store.values().any(|id| from_terms[id.0]));

        // The program's one reduction must be all that reads the terms.
        let terms = apart.ids().find(|&id| is_term(&apart, id))?;
        let mut joining =
            apart.values.iter().filter(|value| value.op.joins_points() || value.op.operands().contains(&terms));
        let (Some(ValueOp::Reduce(reduce)), None) = (joining.next().map(|value| &value.op), joining.next()) else {
            return None;
        };
        let ValueOp::Load(read) = &apart[terms].op else { return None };
        let is_sum = (reduce.kind, reduce.over, reduce.input) == (Reduction::Sum, Over::Rows, terms);
        let is_stored = apart.stores.iter().any(|store| store.value == terms);
        if !is_sum || is_stored || !read.is_strided() || !apart.pipelines.is_empty() || overwrites(&apart, product) {
            return None;
        }

        // In an outline, a stride names an axis of its buffer.
        let renamed = |source: Source| {
            let axis = read.terms.iter().find(|term| term.coordinate.source == source)?.stride;
            Some(written.terms.iter().find(|term| term.stride == axis)?.coordinate.source)
        };
        let Source::Batch(dimension) = renamed(Source::Row)? else { return None };
        let (mut builder, mut is_named) = (Builder::default(), true);
        let stores = builder.import(&apart, |builder, _, value| match value.op {
            ValueOp::Reduce(reduce) => reduce.input,
            op => builder.push(op, value.element),
        });
        let mut epilogue = builder.finish(product.domain.clone(), stores, Vec::new());
        epilogue.for_each_coordinate(|coordinate| match renamed(coordinate.source) {
            Some(source) => coordinate.source = source,
            None => is_named &= coordinate.value().is_some(),
        });
        is_named.then_some((position, Fold { apart, temporary, epilogue, dimension }))
    }
}
