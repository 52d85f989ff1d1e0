//! The launch that folds a product's partial results. It is short beside the product, and its sizes change with every
//! schedule of that, so one binary serves them all.

use super::residency;
use super::schedule::{Chosen, Schedule};
use super::shape::Shape;
use super::traffic::{COLUMNS, ROWS};
use crate::emit::Work;
use crate::loops::grid::Grid;
use crate::loops::reductions::{Edges, Reductions};
use crate::loops::sizes::Sizes;
use crate::program::{Program, Workspace};
use crate::target::Card;

/// The threads along the results and along their parts, and the parts that each thread loads at once.
const THREADS: [u32; 2] = [16, 16];
const HELD_PARTS: u32 = 8;
/// A block waits for memory at each tile, so more than twice this many are better shared out.
const PART_TILES: usize = 8;

/// None for any other program, and for one with so many parts that the rules for row kernels do better.
pub(super) fn choose(program: &Program, reductions: Reductions, card: &Card, workspace: &Workspace) -> Option<Chosen> {
    let only_folds = reductions.over_columns && !reductions.over_rows && !reductions.holds_rows;
    if !only_folds || !program.loads().any(|load| workspace.has_product_parts(load.buffer)) {
        return None;
    }
    let mut shape = Shape::new(ROWS, 1, THREADS, card.lanes());
    shape.axes[COLUMNS].repeats = HELD_PARTS;
    let (layout, class) = (shape.layout(), program.ragged_class());
    let work = Grid { part_tiles: PART_TILES, ..Grid::new(&layout, reductions, card) }.work(&Sizes::of(program))?;
    let work = (work.parts[COLUMNS] == 1).then_some(Work { walks: true, pads_columns: true, ..work })?;
    let edges = Edges::of(program, &work);
    edges.phases(&class, &layout).filter(|phases| residency::has_room(phases, card))?;
    let stagings = [program.loads().count(), program.stores.len()].map(|count| vec![None; count]);
    let schedule =
        Schedule { name: "partial results", layout, step: shape.step(), shape: None, edges, overlap: 0, stagings };
    Some(Chosen { programs: vec![program.clone()], class, schedule, work, throttle_bytes: 0 })
}
