//! What becomes of a program for which no layout is found.

use super::traffic::Traffic;
use crate::PlanError;
use crate::graph::Over;
use crate::program::{Program, Reduce, ValueOp, Workspace};
use crate::target::Card;

/// The groups in which a long row is scanned, if it lies across the vectors and if along them. A block holds either.
pub(super) const SCANNED_GROUPS: [usize; 2] = [512, 4096];

/// Simpler programs that do its work.
pub(super) fn programs(
    program: &Program,
    traffic: &Traffic,
    card: &Card,
    workspace: &mut Workspace,
) -> Result<Vec<Program>, PlanError> {
    let joins = |id: &_| program[*id].op.joins_points() && !matches!(program[*id].op, ValueOp::TopPositions(_));
    let mut joining = program.ids().filter(joins);
    let first = joining.next().expect("every layout suits an element-wise program");
    let (is_alone, width) = (joining.next().is_none(), SCANNED_GROUPS[traffic.major_axis()]);
    let (value, reason) = match program[first].op {
        ValueOp::Top(_) if is_alone => return Err(PlanError::ImpossibleLimits(card.limits)),
        _ if program.tops().next().is_some() => {
            return program.with_tops_apart(workspace, "no block holds both a top and all else that its row needs");
        }
        ValueOp::Scan(_, Over::Columns) if is_alone && program.domain.columns > width => {
            return program.with_scan_by_groups(first, width, workspace);
        }
        ValueOp::SwapColumns(input, _) => (input, "no warp holds both blocks of a swap"),
        ValueOp::Reduce(Reduce { over: Over::Groups(width), .. }) => match program.split_groups(width) {
            Some(split) => return Ok(vec![split]),
            None => (first, "its groups do not follow a tile's threads"),
        },
        _ => (first, "no block or cluster holds all that a row needs"),
    };
    program.cut(&[value], workspace, reason)
}
