//! Sorts rows of distinct integers by merging. In each pass an element counts the smaller ones in the runs that are to
//! be joined with its own, and goes to that place. So a pass is an ordinary program, with no step that must wait for another.

use super::builder::Builder;
use super::{Access, Domain, Lookup, LookupKind, Program, Source, Span, Store, ValueOp, Workspace};
use crate::PlanError;
use crate::element::ElementType::I64;
use crate::graph::Over;
use crate::scalar::{Reduction, ScalarOp};

/// The single elements that the first pass joins, if that is the whole row and otherwise; and the runs that a later one does.
const WHOLE_ROW: usize = 1024;
const FIRST_WAYS: usize = 32;
const WAYS: usize = 8;

impl Program {
    /// The passes that do the work of a program with a [`ValueOp::Sorted`], if this is one.
    pub(super) fn sorted_in_passes(&self, workspace: &mut Workspace) -> Result<Option<Vec<Self>>, PlanError> {
        let (Some(input), [output]) = (self.loads().next(), &self.stores[..]) else { return Ok(None) };
        if !matches!(self[output.value].op, ValueOp::Sorted(_)) {
            return Ok(None);
        }
        let (length, mut passes, mut from, mut run) = (self.domain.columns, Vec::new(), input.clone(), 1);
        while passes.is_empty() || run < length {
            let ways = match run {
                1 if length <= WHOLE_ROW => length,
                1 => FIRST_WAYS,
                _ => WAYS,
            };
            let to = match run * ways < length {
                true => self.domain.temporary(I64, Span::FULL, None, workspace, "a sort merges its runs in passes")?,
                false => output.access.clone(),
            };
            passes.push(self.merging(&from, &to, run, ways));
            (from, run) = (to, run * ways);
        }
        Ok(Some(passes))
    }

    /// The pass that joins each `ways` sorted runs of a length. It has a row for each element, and a column for each run.
    fn merging(&self, from: &Access, to: &Access, run: usize, ways: usize) -> Self {
        use ScalarOp::*;
        let Domain { mut batch, rows, columns: length } = self.domain.clone();
        let old_row = Source::Batch(batch.len());
        let at = |access: &Access, place| access.with_source(Source::Row, old_row).with_source(Source::Column, place);
        batch.push(rows);

        let mut builder = Builder::default();
        let [place, way] = [Source::Row, Source::Column].map(|at| builder.push(ValueOp::Coordinate(at.into()), I64));
        let [mask, run, end] = [(run * ways).next_power_of_two() - 1, run, length]
            .map(|extent| builder.push(ValueOp::Extent(extent), I64));
        let within = builder.map(And, I64, &[place, mask]);
        let first = builder.map(Sub, I64, &[place, within]);

        let skipped = builder.map(Mul, I64, &[way, run]);
        let start = builder.map(Add, I64, &[first, skipped]);
        let past = builder.map(Add, I64, &[start, run]);
        let bounds = [start, past].map(|bound| builder.map(Min, I64, &[bound, end]));
        let value = builder.load(at(from, Source::Row));
        let lookup = Lookup { elements: at(from, Source::Depth), bounds, kind: LookupKind::CountBelow(value) };
        let below = builder.push(ValueOp::Lookup(Box::new(lookup)), I64);
        let rank = builder.reduce(Reduction::Sum, Over::Columns, below);
        let store = Store { access: at(to, Source::Value(builder.map(Add, I64, &[first, rank]))), value };
        builder.finish(Domain { batch, rows: length, columns: ways }, vec![store], Vec::new()).simplified()
    }
}
