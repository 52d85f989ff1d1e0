//! Predicts how long a schedule takes, in cycles of the multiprocessor clock.

use super::deal::{Deal, Variant};
use crate::epilogue::Coverage;
use crate::schedule::Consumers;
use crate::schedule::hopper::WGMMA_ROWS;

/// The bytes a cycle that all multiprocessors together get from L2, and that one can take in.
const L2_BYTES_PER_CYCLE: f64 = 4600.0;
const INTAKE_BYTES_PER_CYCLE: f64 = 60.0;
/// The bytes a cycle that device memory moves.
const MEMORY_BYTES_PER_CYCLE: f64 = 1750.0;
/// The cycles from a copy's issue until its stage is full.
const LOAD_LATENCY: f64 = 1100.0;
/// The issue slots that each step of an epilogue spends on its boxes and barriers.
const STEP_INSTRUCTIONS: f64 = 40.0;
/// The cycles that a second, small launch adds.
const FINISHING: f64 = 3500.0;

impl Variant<'_> {
    /// The fastest deal for a domain of this many rows, and its cycles.
    pub fn best_deal(&self, rows: usize) -> Option<(Deal, f64)> {
        self.deals(rows).into_iter().map(|deal| (deal, self.cycles(&deal))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The cycles of one stage while `blocks` blocks run.
    fn stage_cycles(&self, blocks: f64) -> f64 {
        let schedule = self.schedule();
        let [a, b] = schedule.oriented(schedule.tile).map(f64::from);
        let [left, right] = schedule.operand_bytes().map(f64::from);
        let [down, across] = self.cluster.map(f64::from);
        let density = if schedule.sparse { 0.5 } else { 1.0 };

        let mut tensor = a * b / 32.0 * density;
        if schedule.promotes {
            // A lone consumer leaves the tensor cores idle while it adds.
            tensor *= if schedule.consumers == Consumers::PingPong { 1.7 } else { 1.05 };
        }
        // Narrow instructions wait for shared memory, which gives 128 bytes a cycle.
        let instructions = a / f64::from(WGMMA_ROWS) * b / f64::from(schedule.instruction_width());
        let shared = instructions * (f64::from(WGMMA_ROWS) * density + f64::from(schedule.instruction_width()));
        let intake = (left + right) / INTAKE_BYTES_PER_CYCLE;
        let l2 = (left / across + right / down) * blocks / L2_BYTES_PER_CYCLE;
        let latency = LOAD_LATENCY / f64::from(schedule.stages - 1);
        // The card runs at its power limit, so moving data costs time even where it is hidden.
        tensor.max(shared).max(intake).max(l2).max(latency) + 0.1 * shared + 0.1 * l2 + 0.05 * intake
    }

    fn cycles(&self, deal: &Deal) -> f64 {
        let (search, candidate) = (self.search, self.candidate);
        let (domain, blocks) = (&search.program.domain, (deal.clusters * self.blocks()) as f64);
        let product = self.stage_cycles(blocks) * deal.stages_per_tile as f64;

        // One tile's epilogue. A consumer has one warp on each of four schedulers.
        let points = f64::from(candidate.extents[0] * candidate.extents[1]);
        let spill = if candidate.spills { 3.0 } else { 1.0 };
        let per_step = STEP_INSTRUCTIONS * 2.0 / f64::from(candidate.staging.width);
        let issue = points / 128.0 * (search.epilogue.instructions + per_step) * spill;
        let exchanges = if candidate.layout.columns.blocks() > 1 { 2000.0 } else { 0.0 };
        let narrow = (128.0 / f64::from(candidate.staging.row_bytes())).sqrt();
        let memory = points * search.epilogue.bytes * blocks / MEMORY_BYTES_PER_CYCLE * narrow;
        let (tiles, run) = ((deal.waves * deal.run) as f64, deal.run as f64);
        let total = match candidate.schedule.consumers {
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

        let rows = domain.batch.iter().fold(deal.rows as f64, |rows, &extent| rows * extent as f64);
        let finishing = if search.splits {
            FINISHING + rows * (domain.columns * deal.splits) as f64 * search.epilogue.bytes / L2_BYTES_PER_CYCLE
        } else if search.coverage() == Coverage::Walk && deal.parts[1] > 1 {
            FINISHING + rows * deal.parts[1] as f64 * 24.0 / MEMORY_BYTES_PER_CYCLE
        } else {
            0.0
        };
        total + finishing + 200.0 * (self.blocks() as f64).log2()
    }
}
