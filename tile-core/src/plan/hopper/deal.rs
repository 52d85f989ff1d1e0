//! Deals a domain's tiles out to the blocks of a persistent grid.

use super::candidate::{Candidate, Search};
use crate::emit::Tiling;
use crate::epilogue::Coverage;
use crate::schedule::Pipeline;
use crate::schedule::hopper::{MAX_SPLITS, STAGE_DEPTH_BYTES, Schedule};

/// The part of L2 that a band of one operand can count on while the other streams past.
const BAND_BYTES: usize = 12 << 20;
/// Parts of K shallower than this many stages spend more on their partial sums than they save.
const LEAST_SPLIT_STAGES: usize = 2;

/// The choices that decide a kernel's source.
#[derive(Clone, Copy)]
pub struct Variant<'a> {
    pub search: &'a Search<'a>,
    pub candidate: &'a Candidate,
    pub cluster: [u32; 2],
}

/// The choices that are run-time arguments, and what follows from them.
#[derive(Clone, Copy, Debug)]
pub struct Deal {
    /// The rows of the domain.
    pub rows: usize,
    /// The tiles that a block walks in one work item.
    pub run: usize,
    /// The parts of K, and the stages of each.
    pub splits: usize,
    pub stages_per_tile: usize,
    /// The runs of tiles along rows and along columns.
    pub parts: [usize; 2],
    /// The work items along rows and along columns; each is a run for every block of a cluster.
    pub grid: [usize; 2],
    /// The clusters that are launched.
    pub clusters: usize,
    /// The most work items that one cluster takes.
    pub waves: usize,
}

impl Variant<'_> {
    pub fn schedule(&self) -> Schedule {
        Schedule { cluster: self.cluster, ..self.candidate.schedule }
    }

    pub fn blocks(&self) -> usize {
        (self.cluster[0] * self.cluster[1]) as usize
    }

    fn resident(&self) -> usize {
        self.search.limits.resident_clusters[self.blocks() - 1] as usize
    }

    /// The deals that are worth comparing, if the domain had this many rows.
    pub fn deals(&self, rows: usize) -> Vec<Deal> {
        let (search, whole) = (self.search, self.deal(rows, 1, 1));
        if search.splits {
            let most = search.operands.stages_per_tile() / LEAST_SPLIT_STAGES;
            let filling = (self.resident() / whole.clusters).min(most).min(MAX_SPLITS as usize);
            let splits = search.pipeline.splits.map_or(vec![filling, filling / 2], |pinned| vec![pinned as usize]);
            splits.into_iter().filter(|&splits| splits > 1).map(|splits| self.deal(rows, 1, splits)).collect()
        } else if search.coverage() == Coverage::Walk {
            // Few parts matter one by one; beyond those, short runs do.
            let tiles = whole.parts[1];
            let mut runs: Vec<usize> = (1..=16).flat_map(|n| [tiles.div_ceil(n), n.min(tiles)]).collect();
            runs.sort_unstable();
            runs.dedup();
            runs.into_iter().map(|run| self.deal(rows, run, 1)).collect()
        } else {
            vec![whole]
        }
    }

    fn deal(&self, rows: usize, run: usize, splits: usize) -> Deal {
        let (domain, operands) = (&self.search.program.domain, self.search.operands);
        let ([down, across], extents) = (self.cluster.map(|n| n as usize), self.candidate.extents.map(|n| n as usize));
        let stages_per_tile = operands.stages_per_tile().div_ceil(splits).next_multiple_of(operands.stages_together());
        let splits = operands.stages_per_tile().div_ceil(stages_per_tile);
        let parts = [rows.div_ceil(extents[0]), domain.columns.div_ceil(extents[1] * run)];
        let grid = [parts[0].div_ceil(down), parts[1].div_ceil(across)];
        let items = domain.batch.iter().chain(&grid).fold(splits, |items, &extent| items.saturating_mul(extent));
        let clusters = items.min(self.resident());
        Deal { rows, run, splits, stages_per_tile, parts, grid, clusters, waves: items.div_ceil(clusters) }
    }

    /// The order of work items that fetches least from device memory.
    pub fn tiling<'a>(&self, deal: &Deal, batch: &'a [usize]) -> Tiling<'a> {
        let depth_bytes = deal.stages_per_tile * STAGE_DEPTH_BYTES as usize;
        // The bytes of each operand that one item reads.
        let mut item =
            [0, 1].map(|axis| (self.candidate.schedule.tile[axis] * self.cluster[axis]) as usize * depth_bytes);
        item[1] *= deal.run;
        let banded = |axis: usize| {
            // A band is at least as wide as makes the items that run together a square.
            let square = ((deal.clusters * item[1 - axis]) as f64 / item[axis] as f64).sqrt().round() as usize;
            let bands = deal.grid[axis].div_ceil(square.max(BAND_BYTES / item[axis]).max(1));
            let fetched = deal.grid[axis] * item[axis] + bands * deal.grid[1 - axis] * item[1 - axis];
            (fetched, Tiling { batch, grid: deal.grid, banded_axis: axis, band: deal.grid[axis].div_ceil(bands) })
        };
        // On a tie, items go along rows, so that what is written together is adjacent.
        let (columns, rows) = (banded(1), banded(0));
        if rows.0 < columns.0 { rows.1 } else { columns.1 }
    }

    /// The pipeline that pins exactly this.
    pub fn pinned(&self, deal: &Deal) -> Pipeline {
        let Schedule { tile: [rows, columns], stages, cluster, consumers, swapped, .. } = self.schedule();
        let tiled = Pipeline::on(crate::target::Target::Sm90).tile([rows, columns, self.search.operands.stage_depth()]);
        tiled.stages(stages).cluster(cluster).consumers(consumers).swapped(swapped).splits(deal.splits as u32)
    }
}
