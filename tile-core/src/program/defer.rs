//! Reductions that are larger than a block: each block stores its part, and a later program folds the parts.

use std::collections::HashMap;

use super::builder::Builder;
use super::{Access, Domain, Grain, Program, Reduce, Source, Span, Store, ValueId, ValueOp, Workspace};
use crate::PlanError;
use crate::element::ElementType;
use crate::graph::Over;
use crate::scalar::Reduction;

/// Where the parts of one reduction are.
struct Partials {
    results: Access,
    /// For an argmax or argmin, the values at the positions in `results`.
    extremes: Option<Access>,
}

impl Program {
    /// Whether tiles must hold whole rows: a reduction over columns is broadcast back over them, or they are taken in order.
    /// Nothing can then be deferred: [`cut`](Self::cut) it.
    pub fn reductions_feed_tile(&self) -> bool {
        let (reduced, spans) = (self.computed_from(|id| self.reduces(id, Over::Columns)), self.spans());
        let feeds_value = |id: ValueId| match &self[id].op {
            op @ ValueOp::Reduce(_) => op.operands().iter().any(|operand| reduced[operand.0]),
            _ => reduced[id.0] && spans[id.0].columns != Grain::Whole,
        };
        let feeds_store =
            |store: &Store| store.values().any(|id| reduced[id.0]) && store.access.span(&spans).columns != Grain::Whole;
        self.ordered_runs().any(|over| over == Over::Columns)
            || self.ids().any(feeds_value)
            || self.stores.iter().any(feeds_store)
    }

    /// Makes the reductions over rows partial, if `row_parts` is given, and those over columns, if `column_parts` is:
    /// this program storing the parts, with its domain unchanged, then the programs that finish them.
    ///
    /// Parts must ascend along the axis and not be empty. A partial position is a position in the whole axis.
    ///
    /// # Panics
    /// If `column_parts` is given and the [reductions feed the tile](Self::reductions_feed_tile).
    pub fn defer_reductions(
        &self,
        row_parts: Option<usize>,
        column_parts: Option<usize>,
        workspace: &mut Workspace,
    ) -> Result<Vec<Self>, PlanError> {
        assert!(column_parts.is_none() || !self.reductions_feed_tile(), "a reduction that is broadcast back is whole");
        let mut first = self.clone();
        let mut programs = Vec::new();
        for (over, parts) in [(Over::Columns, column_parts), (Over::Rows, row_parts)] {
            if let Some(parts) = parts {
                programs.extend(first.defer(over, parts, workspace)?);
            }
        }
        programs.insert(0, first.pruned());
        Ok(programs)
    }

    fn reduces(&self, id: ValueId, over: Over) -> bool {
        matches!(&self[id].op, ValueOp::Reduce(reduce) if reduce.over == over && !reduce.partial)
    }

    /// Makes the reductions along one axis partial, and returns the program that finishes them.
    fn defer(&mut self, over: Over, parts: usize, workspace: &mut Workspace) -> Result<Option<Self>, PlanError> {
        let reduced = self.computed_from(|id| self.reduces(id, over));
        let late: Vec<Store> = self.stores.extract_if(.., |store| store.values().any(|id| reduced[id.0])).collect();
        if late.is_empty() {
            return Ok(None);
        }
        let mut rest = Self { stores: late, ..self.clone() };
        let (source, span, reason) = match over {
            Over::Rows => (Source::RowPart, Span::PER_COLUMN, "a column's reduction spans several blocks"),
            _ => (Source::ColumnPart, Span::PER_ROW, "a row's reduction spans several blocks"),
        };

        // With room for two rows, a product's partials lie alike for one row and for many, and share their binaries.
        let (has_product, mut room) = (!self.accumulators.is_empty(), self.domain.clone());
        room.rows = room.rows.max(if has_product { 2 } else { 0 });
        let mut partials = HashMap::new();
        for (id, reduce) in rest.reductions().filter(|&(id, _)| rest.reduces(id, over)) {
            let mut store_parts = |kind, element| {
                let access = room.temporary(element, span, Some((source, parts)), workspace, reason)?;
                has_product.then(|| workspace.mark_product_parts());
                let op = ValueOp::Reduce(Reduce { kind, partial: true, ..reduce.clone() });
                self.stores.push(Store { access: access.clone(), value: ValueId(self.values.len()) });
                self.values.push(super::Value { op, element });
                Ok::<_, PlanError>(access)
            };
            let results = store_parts(reduce.kind, rest[id].element)?;
            let extremes = reduce.kind.extreme().map(|kind| store_parts(kind, rest[reduce.input].element));
            partials.insert(id, Partials { results, extremes: extremes.transpose()? });
        }

        if over == Over::Rows {
            rest = rest.exchanged();
        }
        let mut builder = Builder::default();
        let stores = builder.import(&rest, |builder, id, value| match (partials.get(&id), value.op) {
            (Some(partials), ValueOp::Reduce(reduce)) => partials.fold(builder, &reduce),
            (_, op) => builder.push(op, value.element),
        });
        Ok(Some(builder.finish(Domain { columns: parts, ..rest.domain }, stores, Vec::new()).pruned()))
    }
}

impl Partials {
    /// The whole reduction, in a program that has the parts as its columns.
    fn fold(&self, builder: &mut Builder, reduce: &Reduce) -> ValueId {
        let load = |builder: &mut Builder, access: &Access, part| {
            let mut access = access.clone();
            for term in &mut access.terms {
                term.coordinate.source = match term.coordinate.source {
                    Source::RowPart | Source::ColumnPart => part,
                    Source::Column => Source::Row,
                    other => other,
                };
            }
            builder.load(access)
        };
        let fold = |builder: &mut Builder, kind, access, element| {
            let input = load(builder, access, Source::Column);
            builder.push(ValueOp::Reduce(Reduce { kind, input, position: None, ..reduce.clone() }), element)
        };
        let (results, element) = (&self.results, self.results.element);
        match (&self.extremes, reduce.kind) {
            (Some(extremes), kind) => {
                let best_part = fold(builder, kind, extremes, ElementType::I64);
                load(builder, results, Source::Value(best_part))
            }
            (None, Reduction::Pick) if element == ElementType::Bool => fold(builder, Reduction::Max, results, element),
            (None, Reduction::Pick) => fold(builder, Reduction::Sum, results, element),
            (None, kind) => fold(builder, kind, results, element),
        }
    }
}
