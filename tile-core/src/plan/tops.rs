//! Decides how much of a row one tile ranks, for a program with tops.

use crate::PlanError;
use crate::graph::Over;
use crate::program::{Program, Workspace};

/// After a product, the longest row that is ranked whole, and the groups of a longer one.
const AFTER_PRODUCT: [usize; 2] = [256, 128];
/// Otherwise, the bytes of the keys of either.
const RANKED_BYTES: usize = 32 << 10;

/// Programs whose tops each fit a tile, unless this one's do.
pub fn within_tiles(program: &Program, workspace: &mut Workspace) -> Result<Option<Vec<Program>>, PlanError> {
    let whole_rows = program.tops().filter(|(_, top)| top.over == Over::Columns);
    let Some((_, longest_top)) = whole_rows.max_by_key(|(_, top)| top.count) else { return Ok(None) };
    let has_product = !program.accumulators.is_empty();
    let key_bytes = program.tops().map(|(id, _)| program[id].element.bytes()).fold(4, usize::max);
    let [longest, width] = if has_product { AFTER_PRODUCT } else { [RANKED_BYTES / key_bytes; 2] };
    if has_product && longest_top.is_long(program) {
        program.with_tops_apart(workspace, "so long a top would hold up a product's tiles").map(Some)
    } else if program.domain.columns > longest {
        program.with_tops_by_groups(width, workspace).map(Some)
    } else {
        Ok(None)
    }
}
