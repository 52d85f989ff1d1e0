//! Lists the schedules that can run a program.

use super::operands::Operands;
use super::staging::Staging;
use crate::epilogue::{Coverage, Phases};
use crate::layout::{Digits, Holder, Layout};
use crate::plan::products::Reach;
use crate::program::Program;
use crate::schedule::hopper::{BARRIER_BYTES, MAX_STAGES, Schedule, WGMMA_ROWS};
use crate::schedule::{Consumers, Key, Pipeline, Violation, require};
use crate::target::Limits;

/// The registers that a consumer thread has, less those that hold its place in the work and in the stages.
const FREE_REGISTERS: u32 = 240 - 22;
/// More stages than this gain nothing, so the rest of shared memory goes to the epilogue.
const ENOUGH_STAGES: u32 = 8;

/// A valid schedule, with all that follows from it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub schedule: Schedule,
    /// The rows and columns of the domain in one tile.
    pub extents: [u32; 2],
    pub layout: Layout,
    pub coverage: Coverage,
    pub staging: Staging,
    /// The shared memory through which one tile's reductions are combined.
    pub exchange_bytes: u32,
    /// Whether the epilogue is likely to run out of registers.
    pub spills: bool,
}

impl Candidate {
    pub fn epilogue_bytes(&self) -> u32 {
        self.staging.bytes() + self.exchange_bytes * 2 / self.schedule.warpgroups_per_tile()
    }
}

/// The space of schedules for one program.
pub struct Search<'a> {
    pub program: &'a Program,
    pub operands: &'a Operands,
    pub reach: Reach,
    pub pipeline: Pipeline,
    pub limits: Limits,
}

impl Search<'_> {
    /// The candidates that agree with the pipeline. With none, the error is the first rule that one broke, if any did;
    /// otherwise it is the epilogue that no tile can hold.
    pub fn candidates(&self) -> Result<Vec<Candidate>, Option<Violation>> {
        let (mut candidates, mut violation) = (Vec::new(), None);
        let modes =
            self.pipeline.consumers.map_or(vec![Consumers::Cooperative, Consumers::PingPong], |mode| vec![mode]);
        let mut unsupported = false;
        for consumers in modes {
            for tile in self.tiles() {
                for cluster in self.clusters(tile) {
                    match self.candidate(Schedule { tile, stages: 2, cluster, consumers }) {
                        Ok(Some(candidate)) => candidates.push(candidate),
                        Ok(None) => unsupported = true,
                        Err(broken) => violation = violation.or(Some(broken)),
                    }
                }
            }
        }
        if candidates.is_empty() { Err(violation.filter(|_| !unsupported)) } else { Ok(candidates) }
    }

    fn tiles(&self) -> Vec<[u32; 2]> {
        if let Some([rows, columns, _]) = self.pipeline.tile {
            return vec![[rows, columns]];
        }
        let ([left, right], domain) = (self.operands.parts(), &self.program.domain);
        // A tile much larger than the whole domain is never the best.
        let up_to = |sizes: &'static [u32], parts: u32, whole: usize| {
            let covering = sizes
                .iter()
                .find(|&&size| size as usize >= whole && size.is_power_of_two())
                .map_or(256, |size| 2 * size);
            sizes
                .iter()
                .filter(move |&&size| size <= covering)
                .map(move |size| size * parts)
                .filter(|&size| size <= 256)
        };
        let columns = match self.pipeline.mma {
            Some(selection) => vec![selection.shape[1]],
            None => up_to(&[16, 32, 64, 96, 128, 160, 192, 224, 256], right, domain.columns).collect(),
        };
        let columns = columns.iter().copied();
        up_to(&[64, 128, 192, 256], left, domain.rows)
            .flat_map(|rows| columns.clone().map(move |columns| [rows, columns]))
            .collect()
    }

    fn clusters(&self, tile: [u32; 2]) -> Vec<[u32; 2]> {
        let across = self.program.domain.columns.div_ceil((tile[1] / self.operands.parts()[1]).max(1) as usize) as u32;
        match self.pipeline.cluster {
            Some(cluster) => vec![cluster],
            None if self.reach.holds_rows => vec![[1, across], [2, across]],
            None => vec![[1, 1], [2, 1], [1, 2], [2, 2]],
        }
    }

    /// The candidate with this tile, cluster and consumers, or `None` if it cannot hold the epilogue.
    fn candidate(&self, mut schedule: Schedule) -> Result<Option<Candidate>, Violation> {
        let [down, across] = schedule.cluster;
        if self.pipeline.cluster.is_none() && down.saturating_mul(across) > 8 {
            return Ok(None);
        }
        schedule.check(0, self.limits.shared_bytes)?;
        let extents = self.extents(&schedule)?;
        let resident = self.limits.resident_clusters[(down * across - 1) as usize];
        require!(resident > 0, Cluster, "this card cannot run clusters of {} blocks", down * across);
        if self.reach.holds_rows && ((extents[1] * across) as usize) < self.program.domain.columns {
            return Ok(None);
        }

        let warpgroups = schedule.warpgroups_per_tile();
        let (bands, blocks) = (extents[0] / (WGMMA_ROWS * warpgroups), if self.reach.holds_rows { across } else { 1 });
        let (register, lane, warp) = (Holder::Register, Holder::Lane, Holder::Warp);
        let layout = Layout {
            rows: Digits::new([(8, lane(4)), (2, register), (4, warp(1)), (bands, register), (warpgroups, warp(4))]),
            columns: Digits::new([(2, register), (4, lane(1)), (extents[1] / 8, register), (blocks, Holder::Block(1))]),
        };
        let coverage = if self.reach.over_columns && !self.reach.holds_rows { Coverage::Walk } else { Coverage::Tile };
        let Ok(phases) = Phases::new(self.program, layout.clone(), coverage) else { return Ok(None) };

        let (exchange_bytes, held) = (phases.exchange_bytes(), phases.fragment_registers() + phases.coarse_registers());
        let stagings = [16, 32, 64].into_iter().filter_map(|step| Staging::new(&phases, extents[1], step));
        let options = stagings.map(|staging| {
            let spills = held + staging.registers() > FREE_REGISTERS;
            let mut candidate =
                Candidate { schedule, extents, layout: layout.clone(), coverage, staging, exchange_bytes, spills };
            let room = self.limits.shared_bytes.saturating_sub(BARRIER_BYTES + candidate.epilogue_bytes());
            candidate.schedule.stages = (room / schedule.stage_bytes()).min(MAX_STAGES);
            candidate
        });
        // Wide steps make fewer, larger copies, which is worth more than stages beyond the fourth.
        let wanted_stages = self.pipeline.stages.unwrap_or(4);
        let merit = |option: &Candidate| {
            let stages = option.schedule.stages.min(wanted_stages);
            let usable = stages >= self.pipeline.stages.unwrap_or(2);
            (usable, option.staging.step_columns >= 32, !option.spills, stages, option.staging.step_columns)
        };
        let Some(mut candidate) = options.max_by_key(merit) else { return Ok(None) };

        schedule.stages = self.pipeline.stages.unwrap_or(candidate.schedule.stages.clamp(2, ENOUGH_STAGES));
        schedule.check(candidate.epilogue_bytes(), self.limits.shared_bytes)?;
        candidate.schedule = schedule;
        candidate.staging.deepen(self.limits.shared_bytes - schedule.shared_bytes(candidate.epilogue_bytes()));
        Ok(Some(candidate))
    }

    /// The rows and columns of a tile that each of the products which share it gets.
    fn extents(&self, schedule: &Schedule) -> Result<[u32; 2], Violation> {
        let ([rows, columns], [left, right]) = (schedule.tile, self.operands.parts());
        let (row_step, depth) = (left * WGMMA_ROWS * schedule.warpgroups_per_tile(), self.operands.stage_depth());
        require!(
            rows.is_multiple_of(row_step) && columns.is_multiple_of(right * 16),
            Tile,
            "{} products share the {}x{} tile, so its rows must be a multiple of {} and its columns of {}",
            left * right,
            rows,
            columns,
            row_step,
            right * 16
        );
        match self.pipeline.tile {
            Some([.., pinned]) if pinned != depth => Err(Violation::new(
                Key::Tile,
                "the tile's depth is {}, but for these operands it must be {}",
                &[pinned, depth],
            )),
            _ => Ok([rows / left, columns / right]),
        }
    }
}
