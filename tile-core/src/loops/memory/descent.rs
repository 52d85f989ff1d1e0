//! Blocks that go down the rows, for programs that reduce both along rows and down columns.

use super::residency;
use super::traffic::{COLUMNS, Traffic};
use crate::PlanError;
use crate::emit::Work;
use crate::epilogue::{Coverage, Phases};
use crate::graph::Over;
use crate::layout::Layout;
use crate::loops::grid::Grid;
use crate::loops::reductions::Reductions;
use crate::loops::sizes::Sizes;
use crate::program::{Program, Reduce};
use crate::target::Card;

/// Whether blocks can go down the rows. A tile of whole rows has few, and would leave as many partials as it has points.
pub(super) fn is_wanted(program: &Program, reductions: Reductions, traffic: &Traffic) -> bool {
    // A search must meet its parts in order.
    let is_unordered = |(_, reduce): (_, &Reduce)| reduce.over != Over::Rows || reduce.kind.extreme().is_none();
    reductions.holds_rows
        && reductions.over_rows
        && traffic.major_axis() == COLUMNS
        && program.reductions().all(is_unordered)
}

/// `work` for as many such blocks as run at once, if the layout suits the program.
pub(super) fn work(work: Work, program: &Program, layout: &Layout, card: &Card) -> Result<Option<Work>, PlanError> {
    let probe = Reductions::of(program).probe(program)?;
    let Ok(phases) = Phases::new(&probe, layout.clone(), Coverage::Descent) else { return Ok(None) };
    let resident = residency::fewest_blocks(&phases, false, residency::exchange_bytes(&phases), card);
    let blocks = layout.columns.blocks();
    let sms = card.limits.resident_clusters[blocks as usize - 1];
    Ok(Some(Grid::descending(work, &Sizes::of(program), (resident * sms) as usize)))
}
