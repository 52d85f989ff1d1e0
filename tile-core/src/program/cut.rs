//! Rewrites that pass values or operands from one program to the next through the workspace.

use super::{Access, Domain, Grain, Program, Source, Span, Step, Store, ValueId, ValueOp, Workspace};
use crate::PlanError;
use crate::element::ElementType;

impl Program {
    /// Stores these values, each at its own span, and reloads them: the program that stores them, then those that
    /// use them.
    ///
    /// A store stays in the first program if it needs no cut value, and no product, reduction or swap that the cut
    /// values do not need too. A later program recomputes whatever else it needs, so cut all that is costly.
    pub fn cut(&self, values: &[ValueId], workspace: &mut Workspace, reason: &str) -> Result<Vec<Self>, PlanError> {
        let first_needs = self.needed_by(values.iter().copied());
        let late = self.computed_from(|id| values.contains(&id) || (self[id].op.joins_points() && !first_needs[id.0]));
        let (mut early_stores, mut late_stores): (Vec<_>, Vec<_>) =
            self.stores.iter().cloned().partition(|store| store.values().all(|id| !late[id.0]));
        // What is updated in place must stay as it was until its last reader has run.
        late_stores.extend(early_stores.extract_if(.., |store| self.reads(store.access.buffer)));
        // A cheap store that rows share gains nothing from staying, and would stop the groups from being split.
        let (spans, costly) = (self.spans(), self.computed_from(|id| self[id].op.joins_points()));
        let is_aside = |store: &mut Store| !costly[store.value.0] && store.access.span(&spans).rows != Grain::EACH;
        late_stores.extend(early_stores.extract_if(.., is_aside));

        let mut rest = Self { stores: late_stores, ..self.clone() };
        for &id in values {
            rest.values[id.0].op = ValueOp::Extent(0);
        }
        let reloaded = rest.needed_by(rest.stores.iter().flat_map(Store::values));
        let grouped = self.computed_from(|id| self[id].op == ValueOp::Coordinate(Source::Group.into()));
        for id in self.ids().filter(|id| values.contains(id) && reloaded[id.0]) {
            let span = if grouped[id.0] { spans[id.0].join(Span::PER_ROW) } else { spans[id.0] };
            let access = self.domain.temporary(self[id].element, span, None, workspace, reason)?;
            early_stores.push(Store { access: access.clone(), value: id });
            rest.values[id.0].op = ValueOp::Load(access);
        }
        let first = Self { stores: early_stores, ..self.clone() };
        Ok([first].into_iter().chain(rest.split_by_span()).filter_map(|part| self.successor(&part)).collect())
    }

    /// The values that are the accumulator at a position, or else any.
    pub(crate) fn sums(&self, position: Option<usize>) -> Vec<ValueId> {
        let is_wanted = |at| position.is_none_or(|wanted| wanted == at);
        self.ids().filter(|&id| matches!(self[id].op, ValueOp::Accumulator(at) if is_wanted(at))).collect()
    }

    /// A part of this program in its simplest form, unless it stores nothing. Pins follow the products.
    pub(super) fn successor(&self, part: &Self) -> Option<Self> {
        let mut part = (!part.stores.is_empty()).then(|| part.pruned())?;
        if part.accumulators.is_empty() && !self.accumulators.is_empty() {
            part.pipelines.clear();
        }
        Some(part.simplified())
    }

    /// Parts stores for each row from those for each column, where nothing else needs the whole domain.
    pub(super) fn split_by_span(self) -> Vec<Self> {
        let program = self.pruned();
        let spans = program.spans();
        let (per_column, others): (Vec<_>, Vec<_>) =
            program.stores.iter().cloned().partition(|store| store.access.span(&spans).rows == Grain::Whole);
        let in_place = |store: &Store| program.reads(store.access.buffer);
        let is_full = |store: &Store| store.access.span(&spans) == Span::FULL;
        if !program.is_elementwise() || others.iter().any(is_full) || program.stores.iter().any(in_place) {
            return vec![program];
        }
        [others, per_column].map(|stores| Self { stores, ..program.clone() }).into()
    }
}

pub(super) fn batch_dimensions(batch: &[usize]) -> Vec<(Source, usize)> {
    let dimensions = batch.iter().enumerate().map(|(at, &extent)| (Source::Batch(at), extent));
    dimensions.filter(|&(_, extent)| extent > 1).collect()
}

impl Domain {
    /// A temporary with one element for each run of `span` in each batch entry, and in each of `parts` if given.
    pub(super) fn temporary(
        &self,
        element: ElementType,
        span: Span,
        parts: Option<(Source, usize)>,
        workspace: &mut Workspace,
        reason: &str,
    ) -> Result<Access, PlanError> {
        let axes = [(Source::Row, span.rows, self.rows), (Source::Column, span.columns, self.columns)];
        let changing = axes.into_iter().filter(|&(_, grain, _)| grain != Grain::Whole);
        let mut dimensions: Vec<_> = parts.into_iter().chain(batch_dimensions(&self.batch)).collect();
        dimensions.extend(changing.map(|(source, grain, extent)| (source, grain.count(extent))));
        let mut access = workspace.allocate(element, &dimensions, reason)?;
        for term in &mut access.terms {
            if let Some(&(_, Grain::Run(run @ 2..), _)) = axes.iter().find(|axis| axis.0 == term.coordinate.source) {
                term.coordinate.steps.push(Step::Divide(run));
            }
        }
        Ok(access)
    }
}
