//! The reductions of a program that are larger than any tile, and the partial results that they leave.

use crate::PlanError;
use crate::emit::Work;
use crate::epilogue::{Coverage, Phases};
use crate::graph::Over;
use crate::layout::Layout;
use crate::program::{Program, Workspace};

/// The most tiles that feed one running sum, whose error grows with their number.
pub const LONGEST_WALK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reductions {
    /// A reduction over rows, which always leaves partials.
    pub over_rows: bool,
    /// A reduction over columns, or a scan or a top of whole rows.
    pub over_columns: bool,
    /// Such a reduction is broadcast back over its row, so that the tiles of a block or a cluster must hold the row.
    pub holds_rows: bool,
}

impl Reductions {
    pub fn of(program: &Program) -> Self {
        let reduces = |over| program.reductions().any(|(_, reduce)| reduce.over == over);
        let over_columns = reduces(Over::Columns) || program.ordered_runs().any(|over| over == Over::Columns);
        Self {
            over_rows: reduces(Over::Rows),
            over_columns,
            holds_rows: over_columns && program.reductions_feed_tile(),
        }
    }

    /// How items cover rows that are longer than a tile.
    pub fn coverage(self) -> Coverage {
        if self.over_columns && !self.holds_rows { Coverage::Walk } else { Coverage::Tile }
    }

    /// The program for a grid with this many parts along rows and along columns, then those that finish its partials.
    pub fn defer(
        self,
        program: Program,
        parts: [usize; 2],
        workspace: &mut Workspace,
    ) -> Result<Vec<Program>, PlanError> {
        let column_parts = (self.coverage() == Coverage::Walk && parts[1] > 1).then_some(parts[1]);
        match (self.over_rows.then_some(parts[0]), column_parts) {
            (None, None) => Ok(vec![program]),
            (row_parts, column_parts) => program.defer_reductions(row_parts, column_parts, workspace),
        }
    }

    /// The first of those programs where both axes have parts, which takes the most registers and shared memory.
    pub fn probe(self, program: &Program) -> Result<Program, PlanError> {
        Ok(self.defer(program.clone(), [2, 2], &mut Workspace::default())?.swap_remove(0))
    }
}

/// What source depends on, of all that a launch's [`Work`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edges {
    pub coverage: Coverage,
    pub pads_columns: bool,
}

impl Edges {
    pub fn of(program: &Program, work: &Work) -> Self {
        // Only a reduction minds padding.
        let pads_columns = work.pads_columns || program.reductions().next().is_none();
        let coverage = match (work.walks, work.descends) {
            (true, _) => Coverage::Walk,
            (_, true) => Coverage::Descent,
            _ => Coverage::Tile,
        };
        Self { coverage, pads_columns }
    }

    /// `program` in the order that suits these edges and `layout`.
    pub fn phases<'a>(self, program: &'a Program, layout: &Layout) -> Option<Phases<'a>> {
        let mut phases = Phases::new(program, layout.clone(), self.coverage).ok()?;
        phases.pads_columns = self.pads_columns;
        Some(phases)
    }
}
