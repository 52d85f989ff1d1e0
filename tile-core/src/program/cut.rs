//! Rewrites that pass values or operands from one program to the next through the workspace.

use super::builder::Builder;
use super::{Access, Domain, Grain, Program, Source, Span, Step, Store, ValueId, ValueOp, Workspace};
use crate::PlanError;
use crate::element::ElementType;
use crate::scalar::ScalarOp;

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

        let mut rest = Self { stores: late_stores, ..self.clone() };
        for &id in values {
            rest.values[id.0].op = ValueOp::Extent(0);
        }
        let reloaded = rest.needed_by(rest.stores.iter().flat_map(Store::values));
        let spans = self.spans();
        for id in self.ids().filter(|id| values.contains(id) && reloaded[id.0]) {
            let access = self.domain.temporary(self[id].element, spans[id.0], None, workspace, reason)?;
            early_stores.push(Store { access: access.clone(), value: id });
            rest.values[id.0].op = ValueOp::Load(access);
        }
        let first = Self { stores: early_stores, ..self.clone() };
        Ok([first].into_iter().chain(rest.split_by_span()).filter_map(|part| self.successor(&part)).collect())
    }

    /// Copies a product's operand into an aligned temporary with K innermost, expanding it if it is sparse: the copy,
    /// then this program reading it.
    ///
    /// # Panics
    /// If `operand` is not one of this program's [`operands`](Self::operands).
    pub fn repack(&self, operand: &Access, workspace: &mut Workspace, reason: &str) -> Result<Vec<Self>, PlanError> {
        self.repack_as(operand, operand.element, workspace, reason)
    }

    /// [Repacks](Self::repack) operands until none is `wanted`, each cast to the type that `cast` gives for its own.
    pub(crate) fn repack_each(
        &self,
        wanted: fn(&Access) -> bool,
        cast: fn(ElementType) -> ElementType,
        workspace: &mut Workspace,
        reason: &str,
    ) -> Result<Vec<Self>, PlanError> {
        let mut programs = vec![self.clone()];
        while let Some(reader) = programs.pop_if(|reader| reader.operands().any(wanted)) {
            let operand = reader.operands().find(|operand| wanted(operand)).expect("one was just seen");
            programs.extend(reader.repack_as(operand, cast(operand.element), workspace, reason)?);
        }
        Ok(programs)
    }

    fn repack_as(
        &self,
        operand: &Access,
        element: ElementType,
        workspace: &mut Workspace,
        reason: &str,
    ) -> Result<Vec<Self>, PlanError> {
        let product = self.products().find(|product| [&product.left, &product.right].contains(&operand));
        let product = product.expect("only a product's operand is repacked");
        let is_left = product.left == *operand;
        let (side, rows) =
            if is_left { (Source::Row, self.domain.rows) } else { (Source::Column, self.domain.columns) };

        let extents = self.domain.batch.iter().enumerate();
        let batch: Vec<usize> =
            extents.map(|(at, &extent)| if operand.stride(Source::Batch(at)) == 0 { 1 } else { extent }).collect();
        let mut dimensions = batch_dimensions(&batch);
        // The workspace pads no extent of 1, and an unpadded copy would need repacking again.
        dimensions.extend([(side, rows), (Source::Depth, product.depth.max(2))]);
        let packed = workspace.allocate(element, &dimensions, reason)?;

        let mut builder = Builder::default();
        let loaded = builder.load(operand.clone());
        let stores = vec![Store { access: packed.clone(), value: builder.map(ScalarOp::Cast, element, &[loaded]) }];
        let mut copy = builder.finish(Domain { batch, rows, columns: product.depth }, stores, Vec::new());
        copy.for_each_coordinate(|coordinate| match coordinate.source {
            Source::Depth => coordinate.source = Source::Column,
            Source::Column => coordinate.source = Source::Row,
            _ => {}
        });

        let mut reader = self.clone();
        for other in reader.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            let access = if is_left { &mut other.left } else { &mut other.right };
            if access == operand && other.depth == product.depth {
                *access = packed.clone();
            }
        }
        Ok(vec![copy.simplified(), reader])
    }

    /// A part of this program in its simplest form, unless it stores nothing. Pins follow the products.
    fn successor(&self, part: &Self) -> Option<Self> {
        let mut part = (!part.stores.is_empty()).then(|| part.pruned())?;
        if part.accumulators.is_empty() && !self.accumulators.is_empty() {
            part.pipelines.clear();
        }
        Some(part.simplified())
    }

    /// Parts stores for each row from those for each column, where nothing else needs the whole domain.
    fn split_by_span(self) -> Vec<Self> {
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

fn batch_dimensions(batch: &[usize]) -> Vec<(Source, usize)> {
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
