//! The same work over another domain.

use std::mem::swap;

use super::{Access, Grain, Product, Program, Source, Span, Term, ValueOp};
use crate::graph::Over;
use crate::scalar::Reduction;

impl Program {
    /// This program with its rows and columns exchanged. There is none if something in it runs only along a row: a
    /// group reduction, a pick, a swap, a scan, a top, a lookup, or a reduction that is broadcast back; nor if its rows are gathered, in groups
    /// or summed by its main loop.
    pub fn transposed(&self) -> Option<Self> {
        let runs_along_rows = self.values.iter().any(|value| match &value.op {
            ValueOp::Reduce(reduce) => matches!(reduce.over, Over::Groups(_)) || reduce.kind == Reduction::Pick,
            op => op.joins_points() && !matches!(op, ValueOp::Accumulator(_)),
        });
        let has_special_rows =
            self.groups.is_some() || self.row_sums() > 0 || self.products().any(|product| product.gathered.is_some());
        (!runs_along_rows && !has_special_rows && !self.reductions_feed_tile()).then(|| self.exchanged())
    }

    /// This program as one long row for each batch entry, if it is element-wise and every access allows that.
    pub fn flattened(&self) -> Option<Self> {
        let columns = self.domain.rows.checked_mul(self.domain.columns)?;
        let mut program = self.clone();
        let merged = self.is_elementwise() && program.merge(Source::Row, Source::Column, self.domain.columns);
        (program.domain.rows, program.domain.columns) = (1, columns);
        merged.then(|| {
            program.merge_batch();
            program
        })
    }

    /// Whether no value depends on another point's, or on groups.
    pub fn is_elementwise(&self) -> bool {
        self.groups.is_none() && self.values.iter().all(|value| !value.op.joins_points())
    }

    /// Exchanges rows and columns, whether or not the result keeps the rules.
    pub(super) fn exchanged(&self) -> Self {
        let mut program = self.clone();
        swap(&mut program.domain.rows, &mut program.domain.columns);
        program.for_each_coordinate(|coordinate| {
            coordinate.source = match coordinate.source {
                Source::Row => Source::Column,
                Source::Column => Source::Row,
                Source::RowPart => Source::ColumnPart,
                Source::ColumnPart => Source::RowPart,
                other => other,
            }
        });
        for product in program.accumulators.iter_mut().flat_map(|sum| &mut sum.products) {
            swap(&mut product.left, &mut product.right);
            product.scales.reverse();
            product.formulas.reverse();
        }
        for value in &mut program.values {
            if let ValueOp::Reduce(reduce) = &mut value.op {
                reduce.over = reduce.over.transposed();
            }
        }
        program
    }

    /// Keeps one point of each run along which nothing changes.
    pub(super) fn shrink_domain(&mut self) {
        if !self.is_elementwise() {
            return;
        }
        let spans = self.spans();
        let stored = self.stores.iter().map(|store| store.access.span(&spans));
        let span = stored.chain(spans.iter().copied()).fold(Span::UNIFORM, Span::join);
        (self.domain.rows, self.domain.columns) =
            (span.rows.count(self.domain.rows), span.columns.count(self.domain.columns));
        self.for_each_coordinate(|coordinate| match (coordinate.source, span.rows, span.columns) {
            (Source::Row, Grain::Run(run), _) | (Source::Column, _, Grain::Run(run)) => coordinate.count_runs_of(run),
            _ => {}
        });
    }

    /// Drops batch dimensions of 1, merges neighbours, and folds the innermost into the rows.
    pub(super) fn merge_batch(&mut self) {
        for outer in (0..self.domain.batch.len()).rev() {
            let (source, extent) = (Source::Batch(outer), self.domain.batch[outer]);
            if extent == 1 && self.coordinate_values().all(|coordinate| coordinate.source != source) {
                self.for_each_access(|access| access.terms.retain(|term| term.coordinate.source != source));
            } else if let Some(&inner) = self.domain.batch.get(outer + 1) {
                if !self.merge(source, Source::Batch(outer + 1), inner) {
                    continue;
                }
                self.domain.batch[outer + 1] *= extent;
            } else if self.rows_are_independent(source) && self.merge(source, Source::Row, self.domain.rows) {
                self.domain.rows *= extent;
            } else {
                continue;
            }
            self.domain.batch.remove(outer);
            self.for_each_coordinate(|coordinate| match &mut coordinate.source {
                Source::Batch(dimension) if *dimension > outer => *dimension -= 1,
                _ => {}
            });
        }
    }

    /// Whether rows of different entries of a batch dimension may share a tile.
    fn rows_are_independent(&self, batch: Source) -> bool {
        let keeps_apart = |product: &Product| {
            product.gathered.is_some()
                || product.range.is_some()
                || product.scales[1].iter().chain([&product.right]).any(|access| access.depends_on(batch))
        };
        !self.products().any(keeps_apart)
            && self.groups.is_none()
            && self.reductions().all(|(_, reduce)| reduce.over != Over::Rows)
    }

    /// Makes `inner` count on through `outer` as well, if every access allows it.
    fn merge(&mut self, outer: Source, inner: Source, inner_extent: usize) -> bool {
        let involved = |source| source == outer || source == inner;
        let allows = |access: &Access| {
            access.terms.iter().all(|term| term.coordinate.steps.is_empty() || !involved(term.coordinate.source))
                && (inner_extent == 1 || access.stride(inner).checked_mul(inner_extent) == Some(access.stride(outer)))
        };
        if self.coordinate_values().any(|coordinate| involved(coordinate.source)) || !self.accesses().all(allows) {
            return false;
        }
        self.for_each_access(|access| {
            // A link has no strides, and stays with its row.
            if access.link().is_some() {
                return;
            }
            let stride = access.stride(if inner_extent == 1 { outer } else { inner });
            let place = access.terms.iter().position(|term| involved(term.coordinate.source));
            access.terms.retain(|term| !involved(term.coordinate.source));
            if let Some(place) = place.filter(|_| stride != 0) {
                access.terms.insert(place, Term { coordinate: inner.into(), stride });
            }
        });
        true
    }
}

impl ValueOp {
    /// Whether it takes more than one point to compute.
    pub(crate) fn joins_points(&self) -> bool {
        self.ordered_run().is_some()
            || matches!(
                self,
                Self::Accumulator(_)
                    | Self::Reduce(_)
                    | Self::SwapColumns(..)
                    | Self::TopPositions(_)
                    | Self::Lookup(_)
            )
    }
}

impl Program {
    /// Whether each point's values follow from that point's sums and loads alone.
    pub(crate) fn has_pointwise_epilogue(&self) -> bool {
        self.values.iter().all(|value| matches!(value.op, ValueOp::Accumulator(_)) || !value.op.joins_points())
    }
}

impl Over {
    /// The same elements, once rows and columns are exchanged. Groups have no such form, and stay.
    pub(super) fn transposed(self) -> Self {
        match self {
            Self::Columns => Self::Rows,
            Self::Rows => Self::Columns,
            groups => groups,
        }
    }
}
