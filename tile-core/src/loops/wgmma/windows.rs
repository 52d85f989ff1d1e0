//! Which windows of a computed operand TMA fills, and which the producer's other warps copy.

use super::tensor_map::MappedTensor;
use crate::loops::formula::{ComputedTile, Formulas, Window, without_steps};
use crate::program::{Access, Program, Source};

/// The producer's warps that take turns to copy.
pub const COPYING_WARPS: u32 = 3;
/// The words that a lane of one loads before it stores any; `BATCH_WORDS` of `device/pipeline/window.cuh`.
const BATCH_WORDS: u32 = 8;

/// The tile for such a stage, in which only the windows that TMA fills have boxes.
pub fn tile(program: &Program, side: usize, formulas: &Formulas, stage: [u32; 2]) -> ComputedTile {
    let mut tile = formulas.tile(stage);
    for window in &mut tile.windows {
        window.has_boxes &= mapped(window, program, window.access(program, side), side, [2, 2]).is_some();
    }
    tile
}

/// A window's tensor as TMA sees it, given its extents along the lines and along K.
pub fn mapped(
    window: &Window,
    program: &Program,
    load: &Access,
    side: usize,
    [lines, depth]: [usize; 2],
) -> Option<MappedTensor> {
    let [inner, outer] = window.oriented([([Source::Row, Source::Column][side], lines), (Source::Depth, depth)]);
    let mut mapped = MappedTensor::of_operand(program, &without_steps(load), inner, outer)?;
    mapped.map.rounds_to_tf32 = false;
    Some(mapped)
}

/// The batches of loads that a copying warp waits for in turn, for one stage. The first of every window are one.
pub fn copy_rounds(tile: &ComputedTile) -> u32 {
    let later =
        tile.windows.iter().filter(|window| !window.has_boxes).map(|window| window.words(32).div_ceil(BATCH_WORDS) - 1);
    later.reduce(|a, b| a + b).map_or(0, |later| later + 1)
}
