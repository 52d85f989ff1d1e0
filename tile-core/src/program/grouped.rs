//! Row groups in programs whose tiles do not follow them: each row's group is looked up instead.

use super::builder::Builder;
use super::{Access, Domain, Program, RowGroups, Source, Span, Store, Term, ValueId, ValueOp, Workspace};
use crate::PlanError;
use crate::element::{ElementType, Number};
use crate::graph::Over;
use crate::scalar::{Reduction, ScalarOp};

impl RowGroups {
    /// The program that stores each row's group in a new temporary, and the access that reads it by row.
    pub(super) fn index(&self, rows: usize, workspace: &mut Workspace) -> Result<(Program, Access), PlanError> {
        use ElementType::{Bool, I32, I64};
        let domain = Domain { batch: Vec::new(), rows, columns: self.count };
        let reason = "each row's group is needed where tiles do not follow the groups";
        let access = domain.temporary(I64, Span::PER_ROW, None, workspace, reason)?;

        let mut builder = Builder::default();
        let [row, group] = [Source::Row, Source::Column].map(|at| builder.push(ValueOp::Coordinate(at.into()), I64));
        let [one, rows] =
            [ValueOp::Constant(Number::from_i64(I64, 1)), ValueOp::Extent(rows)].map(|op| builder.push(op, I64));
        let previous = builder.map(ScalarOp::Sub, I64, &[group, one]);
        let [start, end] = [Source::Value(previous), Source::Column].map(|source| {
            let mut ends = self.ends.clone();
            ends.terms = vec![Term { coordinate: source.into(), stride: self.ends.stride(Source::Group) }];
            let end = builder.load(ends);
            builder.map(ScalarOp::Cast, I64, &[end])
        });
        let [falls, passes] = [[end, start], [rows, end]].map(|pair| builder.map(ScalarOp::Lt, Bool, &pair));
        let is_bad = builder.map(ScalarOp::Or, Bool, &[falls, passes]);
        // As a position in an axis of one, a bad end is a fault. Being 0 or -1, it then changes nothing below.
        let index = builder.map(ScalarOp::Cast, I32, &[is_bad]);
        let checked = builder.push(ValueOp::CheckedIndex { index, extent: 1, parameter: self.parameter }, I64);
        let row = builder.map(ScalarOp::Max, I64, &[row, checked]);

        let (is_below, count) =
            (builder.map(ScalarOp::Lt, Bool, &[row, end]), builder.push(ValueOp::Extent(self.count), I64));
        let input = builder.map(ScalarOp::Select, I64, &[is_below, group, count]);
        let (first, none) =
            (builder.reduce(Reduction::Min, Over::Columns, input), builder.constant(Number::from_i64(I64, -1)));
        let is_found = builder.map(ScalarOp::Lt, Bool, &[first, count]);
        let value = builder.map(ScalarOp::Select, I64, &[is_found, first, none]);
        Ok((builder.finish(domain, vec![Store { access: access.clone(), value }], Vec::new()).simplified(), access))
    }
}

impl Program {
    /// If this has groups but no product: the program that finds each row's group, then this one reading that.
    pub fn ungrouped(&self, workspace: &mut Workspace) -> Result<Option<Vec<Self>>, PlanError> {
        let Some(groups) = self.groups.as_ref().filter(|_| self.accumulators.is_empty()) else { return Ok(None) };
        let (index, access) = groups.index(self.domain.rows, workspace)?;
        let mut reader = Self { groups: None, ..self.clone() };
        for value in reader.values.iter_mut().filter(|value| value.op == ValueOp::Coordinate(Source::Group.into())) {
            value.op = ValueOp::Load(access.clone());
        }
        Ok(Some(vec![index, reader.simplified()]))
    }

    /// This program; or, if it has both groups and a reduction over rows, programs that each have only one of them.
    pub(super) fn with_groups_apart(self, workspace: &mut Workspace) -> Result<Vec<Self>, PlanError> {
        if self.groups.is_none() || self.reductions().all(|(_, reduce)| reduce.over != Over::Rows) {
            return Ok(vec![self]);
        }
        let sums: Vec<ValueId> = self.ids().filter(|&id| matches!(self[id].op, ValueOp::Accumulator(_))).collect();
        let mut programs = Vec::new();
        for program in self.cut(&sums, workspace, "a column reduction crosses the groups of a product")? {
            programs.extend(program.ungrouped(workspace)?.unwrap_or_else(|| vec![program]));
        }
        Ok(programs)
    }
}
