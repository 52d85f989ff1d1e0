//! Launches with one block or cluster for each work item, which leave scheduling to the hardware.

pub mod source;

use smallvec::smallvec;

use super::interface::Works;
use super::reductions::{LONGEST_WALK, Reductions};
use super::sizes::Sizes;
use super::split_k::Splits;
use crate::emit::Work;
use crate::epilogue::Coverage;
use crate::layout::Layout;
use crate::target::Card;

/// The blocks for each SM that a reduction over few, long rows is split into.
const BLOCKS_PER_SM: usize = 8;
/// The shared memory of `ClusterBlock`'s barriers.
pub const CLUSTER_BARRIER_BYTES: u32 = 16;

/// How a kernel's tiles are gathered into items.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The rows and columns of a tile.
    pub tile: [usize; 2],
    /// The columns that an item shares with the next.
    pub overlap: usize,
    /// The fewest tiles that are worth a partial result.
    pub part_tiles: usize,
    pub reductions: Reductions,
    pub sms: usize,
}

impl Grid {
    pub fn new(layout: &Layout, reductions: Reductions, card: &Card) -> Self {
        let tile = [layout.rows.extent() as usize, layout.columns.extent() as usize];
        Self { tile, overlap: 0, part_tiles: 1, reductions, sms: card.sms() }
    }

    /// The work with K whole, taken a row of items at a time. There is none if a tile is too short for rows that it
    /// must hold.
    pub fn work(&self, sizes: &Sizes) -> Option<Work> {
        let (down, across) = (sizes.rows.div_ceil(self.tile[0]), sizes.columns.div_ceil(self.tile[1]));
        if self.reductions.holds_rows && across > 1 {
            return None;
        }
        let walks = self.reductions.coverage() == Coverage::Walk && across > 1;
        let parts = (BLOCKS_PER_SM * self.sms / sizes.entries.saturating_mul(down)).min(across / self.part_tiles);
        let walk = if walks { across.div_ceil(parts.max(1)).min(LONGEST_WALK) } else { 1 };
        // A group may leave part of a tile empty.
        let grid = [down + sizes.groups, (sizes.columns - self.overlap).div_ceil(walk * self.tile[1] - self.overlap)];
        let items = sizes.entries.saturating_mul(grid[0]).saturating_mul(grid[1]);
        Some(Work {
            walks,
            walk,
            pads_columns: !sizes.columns.is_multiple_of(self.tile[1]),
            splits: 1,
            parts: [down, across.div_ceil(walk)],
            grid,
            items,
            banded_axis: 1,
            band: usize::MAX,
            clusters: items,
            ..Work::default()
        })
    }

    /// `work`, of tiles that hold whole rows, for about so many `clusters` that each go on down the rows.
    pub fn descending(work: Work, sizes: &Sizes, clusters: usize) -> Work {
        let down = (clusters / sizes.entries).max(work.grid[0].div_ceil(LONGEST_WALK)).min(work.grid[0]);
        let items = sizes.entries.saturating_mul(down);
        Work { descends: true, parts: [down, 1], grid: [down, 1], items, clusters: items, ..work }
    }

    /// `whole` with each way to divide a K of `stages` that is worth comparing, if so many blocks run on an SM at once.
    pub fn divisions(
        &self,
        whole: Work,
        sizes: &Sizes,
        splits: Option<Splits>,
        stages: usize,
        resident_blocks: u32,
    ) -> Works {
        let filling = self.sms * resident_blocks as usize / whole.items;
        let each = splits.map_or(smallvec![stages], |splits| splits.part_stages(sizes, stages, filling));
        let divided = |each| {
            let items = whole.items.saturating_mul(stages.div_ceil(each));
            Work { splits: stages.div_ceil(each), stages: each, items, clusters: items, ..whole }
        };
        each.into_iter().map(divided).collect()
    }
}
