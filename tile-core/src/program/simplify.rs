//! Brings a freshly built or rewritten program back to the rules, and to its cheapest form.

use super::builder::Builder;
use super::{Access, Grain, Program, Source, Span, Store, Term, ValueOp};
use crate::scalar::ScalarOp;

impl Program {
    /// This program with as few values, accumulators and dimensions as it can have, the way round that suits memory.
    pub(super) fn simplified(self) -> Self {
        self.tidied().reshaped()
    }

    /// The part of that which depends on no size: the fewest values and accumulators.
    pub(super) fn tidied(self) -> Self {
        let mut program = self.pruned();
        if program.accumulators.len() < 2 {
            return program;
        }
        program.sum_products();
        program.pruned()
    }

    /// The rest of it: the fewest dimensions, the way round that suits memory.
    pub(crate) fn reshaped(self) -> Self {
        let mut program = self;
        program.shrink_domain();
        program.merge_batch();
        if program.prefers_transposed()
            && let Some(transposed) = program.transposed()
        {
            program = transposed;
            program.merge_batch();
        }
        program.cover_stored_axes();
        program
    }

    /// This program without the values and accumulators that reach no store.
    pub(super) fn pruned(&self) -> Self {
        let rebuilt = |program: &Self| {
            let mut builder = Builder::default();
            let stores = builder.import(program, |builder, _, value| builder.push(value.op, value.element));
            builder.finish(program.domain.clone(), stores, program.pipelines.clone())
        };
        // The builder's own simplifications may leave a value unused.
        let program = rebuilt(self);
        let needed = program.needed_by(program.stores.iter().flat_map(Store::values));
        if needed.contains(&false) { rebuilt(&program) } else { program }
    }

    /// Turns a sum of two accumulators that have no other use into one accumulator.
    fn sum_products(&mut self) {
        let mut uses = vec![0; self.values.len()];
        let operands = self.values.iter().flat_map(|value| value.op.operands());
        operands.chain(self.stores.iter().flat_map(Store::values)).for_each(|id| uses[id.0] += 1);
        for id in self.ids() {
            let ValueOp::Map(ScalarOp::Add, _, terms) = &self[id].op else { continue };
            let unshared = |term: usize| match self[terms[term]].op {
                ValueOp::Accumulator(position) if uses[terms[term].0] == 1 => Some(position),
                _ => None,
            };
            let (Some(first), Some(second)) = (unshared(0), unshared(1)) else { continue };
            let kind = |position: usize| {
                let product = &self.accumulators[position].products[0];
                let may_join = product.scales == [None, None] && product.range.is_none();
                may_join.then_some((product.left.element, product.right.element, product.mode, &product.gathered))
            };
            if kind(first).is_some() && kind(first) == kind(second) {
                let products = std::mem::take(&mut self.accumulators[second].products);
                self.accumulators[first].products.extend(products);
                self.values[id.0].op = ValueOp::Accumulator(first);
            }
        }
    }

    /// Whether more bytes are contiguous down the columns than along the rows. A store wins a tie with a load.
    fn prefers_transposed(&self) -> bool {
        let (rows, columns) = (self.domain.rows, self.domain.columns);
        if !self.pipelines.is_empty() || rows == 1 {
            return false;
        }
        if columns == 1 {
            return self.accumulators.is_empty();
        }
        let spans = self.spans();
        let contiguous_along = |source| {
            let bytes = |access: &Access| {
                usize::from(access.stride(source) == 1 && access.span(&spans) == Span::FULL) * access.element.bytes()
            };
            let stored: usize = self.stores.iter().map(|store| bytes(&store.access)).sum();
            (self.loads().map(bytes).sum::<usize>() + stored, stored)
        };
        contiguous_along(Source::Row) > contiguous_along(Source::Column)
    }

    /// Gives each store a term for every axis along which its value may change and its address does not, so that spans
    /// agree. Such an axis has one point, or is the rows of a scatter that all have one position.
    pub(super) fn cover_stored_axes(&mut self) {
        let spans = self.spans();
        for store in &mut self.stores {
            let (value, access) = (spans[store.value.0], store.access.span(&spans));
            for (source, value, access) in
                [(Source::Row, value.rows, access.rows), (Source::Column, value.columns, access.columns)]
            {
                if access == Grain::Whole && value != Grain::Whole {
                    let stride = usize::from(source == Source::Column && self.domain.columns == 1);
                    store.access.terms.push(Term { coordinate: source.into(), stride });
                }
            }
        }
    }
}
