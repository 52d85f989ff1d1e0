//! All the ways in which the main loops can run one class of products.

use std::ops::Range;
use std::sync::Arc;

use super::copies::Copies;
use super::way::{Route, Way};
use crate::PlanError;
use crate::epilogue::Coverage;
use crate::loops::interface::{Bounds, MainLoop, Offer, Request, Rewrite, Variant};
use crate::loops::reductions::Reductions;
use crate::loops::segments::Segments;
use crate::loops::sizes::{Sizes, typical_columns};
use crate::loops::split_k::{self, Splits};
use crate::loops::{EpilogueCost, dots, fixup, multistage, simt, wgmma};
use crate::memo::Memo;
use crate::program::{Access, Accumulator, Program, Source, Workspace};
use crate::schedule::Pipeline;
use crate::target::Card;

/// The main loops, whose variants all compete. The last resort is asked only if each of these declines.
const MAIN_LOOPS: &[MainLoop] = &[wgmma::offer, multistage::offer, dots::offer];
const LAST_RESORT: MainLoop = simt::offer;

/// The Ks, in bytes and then in elements, at which some loop's schedules change.
const SHALLOW_BYTES: usize = 256;
const DEPTHS: [usize; 3] =
    [Accumulator::LONGEST_CHAIN, Accumulator::LONGEST_RUN, Accumulator::LONGEST_RUN * Pipeline::MAX_SPLITS as usize];
/// The most of K in a stage whose operand is computed.
const DEEPEST_STAGE: usize = 256;
/// No cluster holds a longer row.
const LONGEST_HELD_ROW: usize = 1 << 12;

/// All that the ways to run a program with products depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class {
    pub program: Program,
    pub reductions: Reductions,
    bounds: Bounds,
    pipeline: Pipeline,
    card: Card,
}

pub struct Ways {
    /// Those of the class.
    pub reductions: Reductions,
    pub all: Vec<Way>,
    /// The runs of those that share a tile.
    pub tiles: Vec<Range<usize>>,
    /// The [menus](super::menu) that have been made from them, by typical sizes: for few rows, and for any.
    pub menus: [Memo<Sizes, Vec<usize>>; 2],
}

/// What to do with a class: take the first of `ways` that suits a call's sizes, or else do `otherwise`.
pub struct Options {
    pub ways: Vec<Arc<Ways>>,
    pub otherwise: Result<Rewrite, PlanError>,
}

impl Class {
    pub fn of(program: &Program, pipeline: Pipeline, card: Card) -> Self {
        let (sum, columns, reductions) = (&program.accumulators[0], program.domain.columns, Reductions::of(program));
        let mut depths = [SHALLOW_BYTES / sum.products[0].left.element.bytes()].into_iter().chain(DEPTHS);
        let held_columns = match pipeline.tile {
            _ if !reductions.holds_rows => 0,
            Some(_) => columns,
            None => typical_columns(columns, 3),
        };
        let bounds = Bounds {
            depth: depths.find(|&depth| depth >= sum.depth()).unwrap_or(usize::MAX),
            held_columns: held_columns.min(LONGEST_HELD_ROW),
            rows_in_step: wgmma::rows_are_in_step(program),
            depth_unit: program.computed_side().map_or(1, |_| 1 << (sum.depth() | DEEPEST_STAGE).trailing_zeros()),
        };
        Self { program: program.class(), reductions, bounds, pipeline, card }
    }

    pub fn options(&self) -> Result<Options, PlanError> {
        if let Err(apart) = Segments::of(&self.program) {
            return Ok(Options {
                ways: Vec::new(),
                otherwise: Ok(Rewrite::Cut(Some(apart), "these products share no main loop")),
            });
        }
        let (mut ways, pinned) = (Ways::new(self.reductions), self.pipeline.splits);
        let otherwise = self.add_ways(&self.program, None, Route::Direct, &mut ways);
        if self.program.row_sums() > 0 {
            let is_offered = !ways.all.is_empty() && pinned.is_none_or(|parts| parts == 1);
            return Ok(Options { ways: is_offered.then(|| Arc::new(ways)).into_iter().collect(), otherwise });
        }
        // A pin that splits K leaves it whole only where it is too shallow.
        let mut pinned_ways = Ways::new(self.reductions);
        let split_ways = if pinned.is_some() { &mut pinned_ways } else { &mut ways };
        self.add_split_ways(&self.program, Route::Direct, split_ways)?;

        if let (Ok(Rewrite::Realign), false) = (&otherwise, ways.all.is_empty()) {
            let copies = Copies::needed(&self.program, &Workspace::default())?;
            let route = Route::Copied(copies.sides(&self.program));
            _ = self.add_ways(&copies.reader, None, route, &mut ways);
            self.add_split_ways(&copies.reader, route, &mut ways)?;
        } else if self.reductions.holds_rows && self.pipeline.tile.is_none() && !ways.all.is_empty() {
            let sums =
                self.program.cut(&self.program.sums(None), &mut Workspace::default(), Route::CUT_REASON)?.remove(0);
            let bytes = EpilogueCost::of(&sums).bytes + EpilogueCost::of(&self.program).bytes;
            _ = self.add_ways(&sums, None, Route::Cut(bytes), &mut ways);
        }
        Ok(Options {
            ways: [pinned_ways, ways].into_iter().filter(|ways| !ways.all.is_empty()).map(Arc::new).collect(),
            otherwise,
        })
    }

    fn add_split_ways(&self, program: &Program, route: Route, ways: &mut Ways) -> Result<(), PlanError> {
        let is_one_product =
            program.accumulators[0].products.len() == 1 && program.groups.is_none() && !program.has_depth_ranges();
        // Only Hopper's pins leave the parts of K open. Elsewhere a pinned loop sums in one order, unless told to split.
        let is_open = self.pipeline == Pipeline::default() || self.card.features.warpgroup_mma;
        if is_one_product
            && self.pipeline.splits.map_or(is_open, |parts| parts > 1)
            && fixup::accepts(program, self.bounds.held_columns, &self.card)?
        {
            let splits = Splits::new(program, self.bounds.depth, self.pipeline.splits);
            // Whatever stands in the way of these also stands in the way of a whole K, and is reported there.
            _ = self.add_ways(
                &split_k::partial_sums(program, 2, &mut Workspace::default())?,
                Some(splits),
                route,
                ways,
            );
        }
        Ok(())
    }

    /// Adds what the loops offer for `program`. Returns what is to be done if none of that serves.
    fn add_ways(
        &self,
        program: &Program,
        splits: Option<Splits>,
        route: Route,
        ways: &mut Ways,
    ) -> Result<Rewrite, PlanError> {
        let reductions = Reductions::of(program);
        let program = &reductions.probe(program)?;
        let held_columns = if reductions.holds_rows { self.bounds.held_columns } else { 0 };
        let bounds = Bounds { held_columns, rows_in_step: self.bounds.rows_in_step && splits.is_none(), ..self.bounds };
        let (segments, pipeline, card) = (Segments::shared(program), self.pipeline, self.card);
        let request = Request { program, segments, reductions, bounds, splits, pipeline, card };

        // A range of K starts anywhere, so tensor cores need each K to be a line of its own, which no copy of theirs gives.
        let is_by_lines = |operand: &Access| {
            operand.element.bytes() == 2 && operand.has_aligned_lines() && operand.stride(Source::Depth) > 1
        };
        let loops = if !program.has_depth_ranges() || program.operands().all(is_by_lines) { MAIN_LOOPS } else { &[] };
        let mut offers = loops.iter().map(|offer| offer(&request)).collect::<Result<Vec<_>, _>>()?;
        if offers.iter().all(|offer| matches!(offer, Offer::Declined)) {
            offers.push(LAST_RESORT(&request)?);
        }
        let mut otherwise = None;
        for offer in offers {
            match offer {
                Offer::Declined => {}
                Offer::After(rewrite) => _ = otherwise.get_or_insert(rewrite),
                Offer::Tiles(tiles) => tiles.into_iter().for_each(|tile| ways.add(tile, route, splits, reductions)),
            }
        }
        Ok(otherwise.unwrap_or(Rewrite::cut_all("no tile holds what the epilogue combines")))
    }
}

impl Ways {
    fn new(reductions: Reductions) -> Self {
        Self { reductions, all: Vec::new(), tiles: Vec::new(), menus: Default::default() }
    }

    fn add(&mut self, tile: Vec<Arc<dyn Variant>>, route: Route, splits: Option<Splits>, reductions: Reductions) {
        let start = self.all.len();
        for leaves_parts in [false].into_iter().chain((reductions.coverage() == Coverage::Walk).then_some(true)) {
            let way = |variant| Way { variant, route, splits, leaves_parts, templates: Memo::default() };
            self.all.extend(tile.iter().cloned().map(way));
        }
        self.tiles.push(start..self.all.len());
    }
}
