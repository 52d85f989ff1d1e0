//! Whether a loop can run a class of chains, and how.

use super::class::Class;
use super::hopper::{self, Rings};
use super::multistage::{self, Stages};
use crate::emit::Work;
use crate::epilogue::{Coverage, Phases};
use crate::graph::Over;
use crate::layout::Layout;
use crate::loops::fixup;
use crate::loops::wgmma::tensor_map::MAX_BATCH_RANK;
use crate::program::Source;
use crate::program::chain::Mask;
use crate::schedule::chained::ROWS;
use crate::target::Card;

pub struct Schedule {
    pub card: Card,
    /// The lengths of a key and of a value, padded to whole instructions.
    pub head_sizes: [u32; 2],
    /// The rows of a work item, and the keys of a block.
    pub rows: u32,
    pub keys: u32,
    /// Where a warp has its scores, and its sums.
    pub layouts: [Layout; 2],
    pub masks: Vec<Mask>,
    pub first_rows_see_most: bool,
    /// The batch dimension whose entries share work items.
    pub packed: Option<usize>,
    pub skipping: Skipping,
    pub may_split: bool,
    /// The parts of the keys, if a pin fixes them.
    pub splits: Option<u32>,
    pub main_loop: MainLoop,
}

/// What decides which blocks of keys are skipped.
#[derive(Clone, Copy, PartialEq)]
pub enum Skipping {
    Never,
    ByPositions,
    ByTensors,
}

pub enum MainLoop {
    Hopper(Box<Rings>),
    Multistage(Stages),
}

impl Class {
    pub fn schedule(&self) -> Option<Schedule> {
        let Self { ref chain, head_sizes, pin, card, .. } = *self;
        let (outer, masks) = (chain.outer(), chain.masks());
        if outer.domain.batch.len() > MAX_BATCH_RANK || outer.reductions().any(|(_, reduce)| reduce.over == Over::Rows)
        {
            return None;
        }
        let (rows, keys, layouts, main_loop) = if card.features.warpgroup_mma {
            let rings = Rings::new(self)?;
            (rings.rows, rings.keys, [rings.keys, head_sizes[1]].map(hopper::layout), MainLoop::Hopper(Box::new(rings)))
        } else {
            let stages = Stages::new(chain, head_sizes, pin.keys, &card)?;
            let layouts = [(stages.keys, 8), (head_sizes[1], 4)]
                .map(|(columns, adjacent)| multistage::layout(columns, adjacent, &card));
            (ROWS[0], stages.keys, layouts, MainLoop::Multistage(stages))
        };
        let epilogue = Phases::new(outer, layouts[1].clone(), Coverage::Tile).ok()?;

        // One survey serves all the slabs of an item, and one copy of a column's values those of a warpgroup.
        let packed = (0..outer.domain.batch.len()).rfind(|&dimension| {
            let mut vectors = epilogue.transferred_loads().filter(|&(_, per_row)| !per_row);
            let is_shared = !chain.survey_depends_on(&masks, dimension)
                && !vectors.any(|(load, _)| load.depends_on(Source::Batch(dimension)));
            outer.domain.batch[dimension] > 1
                && chain.shares_keys(dimension)
                && is_shared
                && chain.summed != Some(dimension)
        });
        let skipping = match masks.iter().any(|mask| mask.hides) {
            false => Skipping::Never,
            true if chain.surveyed_loads(&masks).is_empty() => Skipping::ByPositions,
            true => Skipping::ByTensors,
        };
        let may_split = chain.parts()[1] == 1
            && chain.summed.is_none()
            && fixup::accepts(outer, outer.reductions().next().map_or(0, |_| head_sizes[1] as usize), &card)
                == Ok(true);
        Some(Schedule {
            card,
            head_sizes,
            rows,
            keys,
            layouts,
            first_rows_see_most: chain.first_rows_see_most(&masks),
            masks,
            packed,
            skipping,
            may_split,
            splits: pin.splits,
            main_loop,
        })
    }
}

impl Schedule {
    /// Whether each SM has one block, which takes items in turn. Otherwise the hardware deals them out.
    pub fn is_persistent(&self) -> bool {
        matches!(self.main_loop, MainLoop::Hopper(_))
    }

    /// Whether the kernel can take its items by a counter.
    pub fn has_counter(&self) -> bool {
        self.skipping != Skipping::Never && self.is_persistent()
    }
}

impl Skipping {
    /// Whether items may differ in length, where a batch entry has so many `tiles` of rows.
    pub fn is_uneven(self, tiles: usize) -> bool {
        self == Self::ByTensors || self == Self::ByPositions && tiles > 1
    }

    /// Whether the persistent blocks of some work take their items by the counter.
    pub fn takes_tickets(self, work: &Work) -> bool {
        self.is_uneven(work.grid[0]) && work.items > work.clusters
    }
}
