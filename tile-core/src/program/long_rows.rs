//! Scans and tops of rows that no tile holds: each tile does a group of columns, and another launch joins the groups.

use super::builder::Builder;
use super::cut::batch_dimensions;
use super::{
    Access, Coordinate, Domain, Program, Source, Span, Step, Store, Term, Top, Value, ValueId, ValueOp, Workspace,
};
use crate::PlanError;
use crate::element::ElementType::{I64, U32};
use crate::element::Number;
use crate::graph::Over;
use crate::scalar::{Reduction, ScalarOp};

impl Program {
    /// The tops, in order.
    pub(crate) fn tops(&self) -> impl Iterator<Item = (ValueId, &Top)> {
        self.ids().filter_map(|id| self.top_of(id).filter(|&(top, _)| top == id))
    }

    /// This program storing the inputs of its tops in their place, then a program for each top.
    pub(crate) fn with_tops_apart(&self, workspace: &mut Workspace, reason: &str) -> Result<Vec<Self>, PlanError> {
        let mut first = self.clone();
        first.stores.retain(|store| self.top_of(store.value).is_none());
        let mut programs = Vec::new();
        for (id, top) in self.tops() {
            let mut later = Self { stores: self.stores_of_top(id), ..self.clone() };
            for value in [top.input].into_iter().chain(top.labels) {
                let access = self.domain.temporary(self[value].element, Span::FULL, None, workspace, reason)?;
                later.values[value.0].op = ValueOp::Load(access.clone());
                first.stores.push(Store { access, value });
            }
            programs.push(later);
        }
        Ok([first].iter().chain(&programs).filter_map(|part| self.successor(part)).collect())
    }

    fn stores_of_top(&self, id: ValueId) -> Vec<Store> {
        self.stores.iter().filter(|store| self.top_of(store.value).is_some_and(|(top, _)| top == id)).cloned().collect()
    }

    /// This program storing the top of each group of `width` columns in place of each row's, then the programs that rank
    /// those. A group must have more than twice the elements that are kept, and the row more than a group.
    pub(crate) fn with_tops_by_groups(&self, width: usize, workspace: &mut Workspace) -> Result<Vec<Self>, PlanError> {
        let (mut first, mut programs) = (self.clone(), Vec::new());
        first.stores.retain(|store| self.top_of(store.value).is_none());
        for (id, top) in self.tops() {
            let (element, candidates) = (self[id].element, self.domain.columns.div_ceil(width) * top.count);
            let mut dimensions = batch_dimensions(&self.domain.batch);
            dimensions.extend([(Source::Row, self.domain.rows), (Source::Column, candidates)]);
            let reason = "no tile holds a row, so each gives its largest elements";
            let (values, labels) =
                (workspace.allocate(element, &dimensions, reason)?, workspace.allocate(U32, &dimensions, reason)?);

            first.values[id.0].op = ValueOp::Top(Top { over: Over::Groups(width), ..*top });
            first.values.push(Value { op: ValueOp::TopPositions(id), element: U32 });
            for (access, value) in [(&values, id), (&labels, ValueId(first.values.len() - 1))] {
                let (mut access, group) = (access.with_source(Source::Column, Source::Rank), vec![Step::Divide(width)]);
                access
                    .terms
                    .push(Term { coordinate: Coordinate { source: Source::Column, steps: group }, stride: top.count });
                first.stores.push(Store { access, value });
            }

            let mut builder = Builder::default();
            let (input, labels) = (builder.load(values), Some(builder.load(labels)));
            let values = builder.push(ValueOp::Top(Top { input, labels, ..*top }), element);
            let mut stores = self.stores_of_top(id);
            for store in &mut stores {
                let positions = ValueOp::TopPositions(values);
                store.value = if store.value == id { values } else { builder.push(positions, store.access.element) };
            }
            programs.push(builder.finish(Domain { columns: candidates, ..self.domain.clone() }, stores, Vec::new()));
        }
        Ok([first.pruned()].into_iter().chain(programs).collect())
    }

    /// For a program whose only value that joins points is this scan: programs that sum each group of `width` columns, scan
    /// those sums, and add them to a scan within each group.
    pub(crate) fn with_scan_by_groups(
        &self,
        scan: ValueId,
        width: usize,
        workspace: &mut Workspace,
    ) -> Result<Vec<Self>, PlanError> {
        let Value { op: ValueOp::Scan(input, _), element } = self[scan] else { unreachable!("it is a scan") };
        let groups = Domain { columns: self.domain.columns.div_ceil(width), ..self.domain.clone() };
        let reason = "no tile holds a row, so a scan needs the sum of each";
        let mut temporary = || groups.temporary(element, Span::FULL, None, workspace, reason);
        let (sums, totals) = (temporary()?, temporary()?);

        let mut builder = Builder::default();
        let terms = builder.copy(self, input);
        let mut access = sums.clone();
        access.terms.last_mut().expect("it has columns").coordinate.steps.push(Step::Divide(width));
        let store = Store { access, value: builder.reduce(Reduction::Sum, Over::Groups(width), terms) };
        let summing = builder.finish(self.domain.clone(), vec![store], Vec::new());

        let mut builder = Builder::default();
        let terms = builder.load(sums);
        let store = Store { access: totals.clone(), value: builder.push(ValueOp::Scan(terms, Over::Columns), element) };
        let scanning = builder.finish(groups, vec![store], Vec::new());

        let mut builder = Builder::default();
        let stores = builder.import(self, |builder, _, value| {
            let ValueOp::Scan(input, _) = value.op else { return builder.push(value.op, value.element) };
            let (before, within) = (builder.total_before(&totals, width), ValueOp::Scan(input, Over::Groups(width)));
            let within = builder.push(within, element);
            builder.map(ScalarOp::Add, element, &[before, within])
        });
        Ok(vec![summing, scanning, builder.finish(self.domain.clone(), stores, Vec::new())])
    }
}

impl Builder {
    /// The entry of `totals` for the group before the point's, or zero in the first.
    fn total_before(&mut self, totals: &Access, width: usize) -> ValueId {
        let group = Coordinate { source: Source::Column, steps: vec![Step::Divide(width)] };
        let terms =
            [ValueOp::Coordinate(group), ValueOp::Constant(Number::from_i64(I64, 1))].map(|op| self.push(op, I64));
        let previous = self.map(ScalarOp::Sub, I64, &terms);
        self.load(totals.with_source(Source::Column, Source::Value(previous)))
    }
}
