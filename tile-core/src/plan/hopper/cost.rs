//! Predicts how long a schedule takes, in cycles of the multiprocessor clock.

use super::candidate::{Candidate, Search};
use crate::emit::Tiling;
use crate::epilogue::Coverage;
use crate::plan::products::EpilogueCost;
use crate::schedule::Consumers;
use crate::schedule::hopper::{STAGE_DEPTH_BYTES, WGMMA_ROWS};

/// The bytes a cycle that all multiprocessors together get from L2, and that one can take in.
const L2_BYTES_PER_CYCLE: f64 = 4600.0;
const INTAKE_BYTES_PER_CYCLE: f64 = 60.0;
/// The bytes a cycle that device memory moves.
const MEMORY_BYTES_PER_CYCLE: f64 = 1750.0;
/// The cycles from a copy's issue until its stage is full.
const LOAD_LATENCY: f64 = 1100.0;
/// The part of L2 that a band of one operand can count on while the other streams past.
const BAND_BYTES: usize = 12 << 20;

/// How a candidate's tiles are dealt out.
#[derive(Clone, Copy, Debug)]
pub struct Deal {
    /// The tiles that a block walks in one work item.
    pub run: usize,
    /// The runs of tiles along rows and along columns.
    pub parts: [usize; 2],
    /// The work items along rows and along columns; each is a run for every block of a cluster.
    pub grid: [usize; 2],
    /// The clusters that are launched.
    pub clusters: usize,
    /// The most work items that one cluster takes.
    pub waves: usize,
}

/// The cost of a program's schedules.
pub struct Model<'a> {
    search: &'a Search<'a>,
    epilogue: EpilogueCost,
}

impl<'a> Model<'a> {
    pub fn new(search: &'a Search<'a>) -> Self {
        Self { search, epilogue: EpilogueCost::of(search.program) }
    }

    /// The fastest way to deal out a candidate's tiles, and its cycles.
    pub fn best_deal(&self, candidate: &Candidate) -> (Deal, f64) {
        let tiles = self.search.program.domain.columns.div_ceil(candidate.extents[1] as usize);
        let parts = if candidate.coverage == Coverage::Walk {
            1..=tiles.min(4 * self.search.limits.processors as usize)
        } else {
            tiles..=tiles
        };
        let mut runs: Vec<usize> = parts.map(|parts| tiles.div_ceil(parts)).collect();
        runs.dedup();
        let costed =
            runs.into_iter().map(|run| self.deal(candidate, run)).map(|deal| (deal, self.cycles(candidate, &deal)));
        costed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a domain has at least one tile")
    }

    fn deal(&self, candidate: &Candidate, run: usize) -> Deal {
        let (domain, [rows, columns]) = (&self.search.program.domain, candidate.extents.map(|extent| extent as usize));
        let [down, across] = candidate.schedule.cluster.map(|blocks| blocks as usize);
        let parts = [domain.rows.div_ceil(rows), domain.columns.div_ceil(columns * run)];
        let grid = [parts[0].div_ceil(down), parts[1].div_ceil(across)];
        let items = domain.batch.iter().chain(&grid).fold(1, |items: usize, &extent| items.saturating_mul(extent));
        let clusters = items.min(self.search.limits.resident_clusters[down * across - 1] as usize);
        Deal { run, parts, grid, clusters, waves: items.div_ceil(clusters) }
    }

    fn cycles(&self, candidate: &Candidate, deal: &Deal) -> f64 {
        let (schedule, domain) = (&candidate.schedule, &self.search.program.domain);
        let ([rows, columns], [down, across]) = (schedule.tile.map(f64::from), schedule.cluster.map(f64::from));
        let blocks = deal.clusters as f64 * down * across;

        // One stage. Narrow instructions wait for shared memory, which gives 128 bytes a cycle.
        let tensor = rows * columns / 32.0;
        let shared = rows / f64::from(WGMMA_ROWS) * (f64::from(WGMMA_ROWS) + columns);
        let intake = f64::from(schedule.stage_bytes()) / INTAKE_BYTES_PER_CYCLE;
        let fetched = (rows / across + columns / down) * f64::from(STAGE_DEPTH_BYTES);
        let l2 = fetched * blocks / L2_BYTES_PER_CYCLE;
        let latency = LOAD_LATENCY / f64::from(schedule.stages - 1);
        // The card runs at its power limit, so moving data costs time even where it is hidden.
        let stage = tensor.max(shared).max(intake).max(l2).max(latency) + 0.1 * shared + 0.1 * l2 + 0.05 * intake;
        let product = stage * self.search.operands.stages_per_tile() as f64;

        // One tile's epilogue. A consumer has one warp on each of four schedulers.
        let points = f64::from(candidate.extents[0] * candidate.extents[1]);
        let spill = if candidate.spills { 3.0 } else { 1.0 };
        let issue = points / 128.0 * self.epilogue.instructions * spill;
        let exchanges = if candidate.layout.columns.blocks() > 1 { 2000.0 } else { 0.0 };
        let memory = points * self.epilogue.bytes * blocks / MEMORY_BYTES_PER_CYCLE;
        let (tiles, run) = ((deal.waves * deal.run) as f64, deal.run as f64);
        let total = match schedule.consumers {
            Consumers::Cooperative => {
                let epilogue = (1.2 * issue + 400.0 + exchanges).max(0.5 * memory);
                tiles * (product + epilogue).max(memory)
            }
            Consumers::PingPong => {
                let epilogue = 1.8 * issue + 400.0 + exchanges;
                let pair = (2.0 * product.max(memory).max(issue)).max(product + epilogue) + 0.2 * issue;
                let (pairs, single) = ((deal.waves / 2) as f64 * run, (deal.waves % 2) as f64 * run);
                let tail = if single > 0.0 { 0.0 } else { epilogue.max(0.5 * memory) };
                pairs * pair + single * (product + epilogue.max(0.5 * memory)) + tail
            }
        };

        let finishes = candidate.coverage == Coverage::Walk && deal.parts[1] > 1;
        let partials = (domain.rows * deal.parts[1]) as f64 * 24.0 / MEMORY_BYTES_PER_CYCLE;
        let finishing = if finishes { 3000.0 + partials } else { 0.0 };
        total + finishing + 200.0 * (down * across).log2()
    }

    /// The order of work items that fetches least from device memory.
    pub fn tiling(&self, candidate: &Candidate, deal: &Deal) -> Tiling<'a> {
        let schedule = &candidate.schedule;
        let depth_bytes = self.search.operands.stages_per_tile() * STAGE_DEPTH_BYTES as usize;
        // The bytes of each operand that one item reads.
        let mut item = [0, 1].map(|axis| (schedule.tile[axis] * schedule.cluster[axis]) as usize * depth_bytes);
        item[1] *= deal.run;
        let banded = |axis: usize| {
            // A band is at least as wide as makes the items that run together a square.
            let square = ((deal.clusters * item[1 - axis]) as f64 / item[axis] as f64).sqrt().round() as usize;
            let bands = deal.grid[axis].div_ceil(square.max(BAND_BYTES / item[axis]).max(1));
            let fetched = deal.grid[axis] * item[axis] + bands * deal.grid[1 - axis] * item[1 - axis];
            let band = deal.grid[axis].div_ceil(bands);
            (fetched, Tiling { batch: &self.search.program.domain.batch, grid: deal.grid, banded_axis: axis, band })
        };
        // On a tie, items go along rows, so that what is written together is adjacent.
        let (columns, rows) = (banded(1), banded(0));
        if rows.0 < columns.0 { rows.1 } else { columns.1 }
    }
}
