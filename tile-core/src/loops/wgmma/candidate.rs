//! Lists the schedules that can run a program.

use std::sync::Arc;

use super::operands::Operands;
use super::staging::Staging;
use super::windows::{self, COPYING_WARPS};
use crate::epilogue::{Along, Phases};
use crate::layout::{Digits, Holder, Layout};
use crate::loops::epilogue_cost::EpilogueCost;
use crate::loops::formula::{ComputedTile, Formulas};
use crate::loops::interface::{Bounds, Request};
use crate::loops::reductions::Reductions;
use crate::loops::split_k::Splits;
use crate::program::Program;
use crate::schedule::hopper::{BARRIER_BYTES, MAX_CLUSTER, MAX_STAGES, STAGE_DEPTH_BYTES, Schedule, WGMMA_ROWS};
use crate::schedule::{Consumers, Key, Pipeline, Violation, require};
use crate::target::Card;

/// The registers that hold a consumer thread's place in the work and in the stages.
const BOOKKEEPING_REGISTERS: u32 = 22;
/// With fewer than this beside its sums, a consumer keeps them in memory, and runs twenty times slower.
const LEAST_SPARE_REGISTERS: u32 = 32;
/// Operands in flight beyond this gain nothing, so the rest of shared memory goes to the epilogue.
const ENOUGH_STAGE_BYTES: u32 = 200 << 10;
/// The instructions beyond which an epilogue takes too long to compile unrolled.
const LONG_EPILOGUE: f64 = 900.0;
const CLUSTERS: [[u32; 2]; 6] = [[1, 1], [2, 1], [1, 2], [2, 2], [4, 1], [1, 4]];

/// A valid tile, with all that follows from it.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its schedule with the first of `clusters`.
    pub schedule: Schedule,
    /// The clusters that it may run in.
    pub clusters: Vec<[u32; 2]>,
    /// The rows and columns of the domain in one tile.
    pub extents: [u32; 2],
    pub layout: Layout,
    pub staging: Staging,
    pub computed: Option<ComputedTile>,
    /// The shared memory through which one tile's reductions are combined.
    pub exchange_bytes: u32,
    /// The registers that a consumer thread is likely to need, and whether it has too few.
    pub registers: u32,
    pub spills: bool,
    /// Whether the epilogue needs the accumulators' registers for other values.
    pub clears: bool,
    /// The axis along which its steps are a real loop.
    pub loops: Option<Along>,
}

impl Candidate {
    pub fn epilogue_bytes(&self) -> u32 {
        self.staging.bytes() + self.exchange_bytes * 2 / self.schedule.warpgroups_per_tile()
    }

    /// The shared memory that follows the stages: the epilogue's, the helpers', and then any table.
    pub fn fixed_bytes(&self) -> u32 {
        self.epilogue_bytes()
            + self.schedule.handover_bytes()
            + self.computed.as_ref().map_or(0, ComputedTile::table_bytes)
    }
}

/// One schedule.
#[derive(Clone)]
pub struct Wgmma {
    pub search: Arc<Search>,
    pub candidate: Arc<Candidate>,
    pub cluster: [u32; 2],
}

impl Wgmma {
    /// A candidate in each of its clusters.
    pub fn each(search: &Arc<Search>, candidate: Candidate) -> Vec<Self> {
        let candidate = Arc::new(candidate);
        let variant = |&cluster| Self { search: search.clone(), candidate: candidate.clone(), cluster };
        candidate.clusters.iter().map(variant).collect()
    }

    pub fn schedule(&self) -> Schedule {
        Schedule { cluster: self.cluster, ..self.candidate.schedule }
    }

    pub fn blocks(&self) -> usize {
        (self.cluster[0] * self.cluster[1]) as usize
    }
}

/// The space of schedules for one class.
pub struct Search {
    pub program: Program,
    pub operands: Operands,
    pub reductions: Reductions,
    pub epilogue: EpilogueCost,
    pub bounds: Bounds,
    pub splits: Option<Splits>,
    pub pipeline: Pipeline,
    pub card: Card,
}

impl Search {
    pub fn new(request: &Request, operands: Operands, pipeline: Pipeline) -> Self {
        let Request { program, reductions, bounds, splits, card, .. } = *request;
        let epilogue = EpilogueCost::of(program);
        Self { program: program.clone(), operands, reductions, epilogue, bounds, splits, pipeline, card }
    }

    /// The registers of each producer thread and of each consumer thread, which together fill an SM.
    pub fn registers(&self, schedule: &Schedule) -> [u32; 2] {
        match self.operands.computed {
            Some(_) if schedule.has_helpers() => [64, 104],
            Some(_) => [72, 216],
            None if self.operands.gathers || self.program.groups.is_some() => [40, 232],
            None => [24, 240],
        }
    }

    /// The candidates that agree with the pipeline. With none, the error is the first rule that one broke, unless some
    /// were valid and it is the epilogue that no tile can hold.
    pub fn candidates(&self) -> Result<Vec<Candidate>, Option<Violation>> {
        let (mut candidates, mut violation, mut unsupported) = (Vec::new(), None, false);
        let formulas =
            self.operands.computed.map(|side| Formulas::new(&self.program, side, self.operands.parts()[side], true));
        for schedule in self.schedules()? {
            match self.candidate(schedule, formulas.as_ref()) {
                Ok(Some(candidate)) => candidates.push(candidate),
                Ok(None) => unsupported = true,
                Err(broken) => violation = violation.or(Some(broken)),
            }
        }
        if candidates.is_empty() { Err(violation.filter(|_| !unsupported)) } else { Ok(candidates) }
    }

    /// Every tile and way to share it that the pipeline leaves open, valid or not.
    fn schedules(&self) -> Result<Vec<Schedule>, Violation> {
        fn open<T: Copy>(pinned: Option<T>, all: impl IntoIterator<Item = T>) -> Vec<T> {
            pinned.map_or_else(|| all.into_iter().collect(), |choice| vec![choice])
        }
        let (pipeline, operands) = (&self.pipeline, &self.operands);
        let sparse_side = operands.sides.iter().position(|side| side.sparse);
        let forced = sparse_side.or(operands.computed).map(|side| side == 1);
        require!(
            forced.is_none() || pipeline.swapped.is_none() || pipeline.swapped == forced,
            Swapped,
            "wgmma takes a sparse or computed operand only as its first, so the operands are swapped exactly if that is the right one"
        );
        // A consumer that takes turns passes over the other's stages, so it must know how many they are.
        let sharing = match self.program.has_depth_ranges() {
            true => vec![Consumers::Cooperative],
            false => open(pipeline.consumers, [Consumers::Cooperative, Consumers::PingPong]),
        };
        let mut schedules = Vec::new();
        for swapped in open(forced.or(pipeline.swapped), [false, true]) {
            let widths = open(pipeline.mma.map(|selection| selection.shape[1]), (16..=256).step_by(16));
            let tiles = (1..=4).flat_map(|bands| widths.iter().map(move |&width| [bands * WGMMA_ROWS, width]));
            let tiles = tiles.map(|[a, b]| if swapped { [b, a] } else { [a, b] });
            for tile in open(pipeline.tile.map(|[rows, columns, _]| [rows, columns]), tiles) {
                for &consumers in &sharing {
                    let (sparse, promotes) = (sparse_side.is_some(), operands.promotes);
                    let cluster = pipeline.cluster.unwrap_or([1, 1]);
                    let (panels, computed_bytes) = (operands.panels, None);
                    schedules.push(Schedule {
                        tile,
                        stages: 2,
                        cluster,
                        consumers,
                        swapped,
                        sparse,
                        promotes,
                        panels,
                        computed_bytes,
                    });
                }
            }
        }
        Ok(schedules)
    }

    /// The candidate with this tile and these consumers, or `None` if it cannot hold the epilogue.
    fn candidate(&self, mut schedule: Schedule, formulas: Option<&Formulas>) -> Result<Option<Candidate>, Violation> {
        schedule.check(0, self.card.limits.shared_bytes)?;
        let computed = formulas.map(|formulas| self.computed_tile(&schedule, formulas)).transpose()?;
        schedule.computed_bytes = computed.as_ref().map(|tile| tile.bytes);
        let [_, most_registers] = self.registers(&schedule);
        if self.pipeline.tile.is_none() && schedule.registers() + LEAST_SPARE_REGISTERS > most_registers {
            return Ok(None);
        }
        let extents = self.extents(&schedule)?;
        let clusters = self.clusters(extents[1])?;
        let Some(&cluster) = clusters.first() else { return Ok(None) };
        schedule.cluster = cluster;
        let sharers = [self.operands.classes() as u32, if self.reductions.holds_rows { cluster[1] } else { 1 }];
        let layout = layout(&schedule, extents, sharers);
        let Ok(phases) = Phases::new(&self.program, layout.clone(), self.reductions.coverage()) else {
            return Ok(None);
        };

        let (exchange_bytes, held) = (phases.exchange_bytes(), phases.fragment_registers() + phases.coarse_registers());
        let summing = schedule.registers() + phases.coarse_registers();
        // A looped epilogue is a little slower, which only a product of some length hides.
        let is_long = f64::from(layout.registers()) * self.epilogue.instructions > LONG_EPILOGUE;
        let is_deep = self.bounds.depth > (2 * STAGE_DEPTH_BYTES / self.operands.element_bytes) as usize;
        let along = if schedule.swapped { Along::Rows } else { Along::Columns };
        let may_loop = is_long && is_deep && phases.can_loop(along);
        // A sparse stage lasts half as long, so it takes one more to cover a load.
        let wanted_stages = self.pipeline.stages.unwrap_or(if schedule.sparse { 5 } else { 4 });
        let stagings =
            [16, 32, 64].into_iter().filter_map(|width| Staging::new(&phases, schedule.swapped, extents, width));
        let options = stagings.map(|staging| {
            let temporaries = staging.registers() + staging.width / 4 * phases.step_words();
            let registers = summing.max(held + temporaries) + BOOKKEEPING_REGISTERS;
            let (spills, loops) = (
                registers > most_registers,
                (may_loop && schedule.oriented(extents)[1] > staging.width).then_some(along),
            );
            let clears = registers + phases.fragment_registers() / 2 > most_registers || phases.sweep_count() > 1;
            let (clusters, layout) = (clusters.clone(), layout.clone());
            let mut candidate = Candidate {
                schedule,
                clusters,
                extents,
                layout,
                staging,
                computed: computed.clone(),
                exchange_bytes,
                registers,
                spills,
                clears,
                loops,
            };
            let room = self.card.limits.shared_bytes.saturating_sub(BARRIER_BYTES + candidate.fixed_bytes());
            let useful = room.min(ENOUGH_STAGE_BYTES.max(wanted_stages.saturating_mul(schedule.stage_bytes())));
            candidate.schedule.stages = (useful / schedule.stage_bytes()).min(MAX_STAGES);
            candidate
        });
        // Wide steps make fewer, larger copies, which is worth more than further stages.
        let merit = |option: &Candidate| {
            let stages = option.schedule.stages.min(wanted_stages);
            let usable = stages >= self.pipeline.stages.unwrap_or(2);
            (usable, !option.spills, option.staging.width >= 32, stages, option.staging.width)
        };
        let Some(mut candidate) = options.max_by_key(merit) else { return Ok(None) };

        schedule.stages = self.pipeline.stages.unwrap_or(candidate.schedule.stages.max(2));
        schedule.check(candidate.fixed_bytes(), self.card.limits.shared_bytes)?;
        let copies = computed.as_ref().is_some_and(|tile| windows::copy_rounds(tile) > 0);
        require!(
            !copies || schedule.stages >= COPYING_WARPS,
            Stages,
            "each of {} copying warps needs a stage",
            COPYING_WARPS
        );
        candidate.schedule = schedule;
        candidate.staging.deepen(self.card.limits.shared_bytes - schedule.shared_bytes(candidate.fixed_bytes()));
        Ok(Some(candidate))
    }

    fn computed_tile(&self, schedule: &Schedule, formulas: &Formulas) -> Result<ComputedTile, Violation> {
        let [lines, _] = schedule.oriented(self.extents(schedule)?);
        require!(
            schedule.consumers == Consumers::Cooperative,
            Consumers,
            "only cooperating consumers compute an operand"
        );
        Ok(windows::tile(&self.program, usize::from(schedule.swapped), formulas, [lines, self.operands.stage_depth()]))
    }

    /// The clusters for tiles of `columns`. Where rows must be held whole, all have the same blocks across.
    fn clusters(&self, columns: u32) -> Result<Vec<[u32; 2]>, Violation> {
        let runs = |[down, across]: [u32; 2]| {
            down * across <= MAX_CLUSTER && self.card.limits.resident_clusters[(down * across - 1) as usize] > 0
        };
        let across = self.bounds.held_columns.div_ceil(columns as usize).min(MAX_CLUSTER as usize + 1) as u32;
        let mut clusters = match self.pipeline.cluster {
            Some(pinned @ [down, across]) => {
                require!(runs(pinned), Cluster, "this card cannot run clusters of {} blocks", down * across);
                vec![pinned]
            }
            None if self.reductions.holds_rows => vec![[1, across], [2, across]],
            None => CLUSTERS.into(),
        };
        // Blocks gather their own rows and stage their own windows, so those that have the same would share nothing.
        let is_own = |side: usize| side == 0 && self.operands.gathers || self.operands.computed == Some(side);
        clusters.retain(|cluster| {
            let shares = |side: usize| cluster[1 - side] == 1 || !is_own(side);
            shares(0) && shares(1) || self.reductions.holds_rows || self.pipeline.cluster.is_some()
        });
        clusters.retain(|&cluster| runs(cluster) && (!self.reductions.holds_rows || cluster[1] >= across));
        Ok(clusters)
    }

    /// The rows and columns of a tile that each of the products which share it gets.
    fn extents(&self, schedule: &Schedule) -> Result<[u32; 2], Violation> {
        let ([rows, columns], [left, right], depth) =
            (schedule.tile, self.operands.parts(), self.operands.stage_depth());
        let [row_step, column_step] = schedule.multiples();
        require!(
            rows.is_multiple_of(left * row_step) && columns.is_multiple_of(right * column_step),
            Tile,
            "{} products share the {}x{} tile, so its rows must be a multiple of {} and its columns of {}",
            left * right,
            rows,
            columns,
            left * row_step,
            right * column_step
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

/// Where wgmma leaves the sums of a tile that takes one of `classes` of rows, which `blocks` blocks share.
fn layout(schedule: &Schedule, extents: [u32; 2], [classes, blocks]: [u32; 2]) -> Layout {
    use Holder::{Block, Item, Lane, Register, Warp};
    let ([a, b], warpgroups) = (schedule.oriented(extents), schedule.warpgroups_per_tile());
    let bands = a / (WGMMA_ROWS * warpgroups);
    let along_a = vec![(8, Lane(4)), (2, Register), (4, Warp(1)), (bands, Register), (warpgroups, Warp(4))];
    let along_b = vec![(2, Register), (4, Lane(1)), (b / 8, Register)];
    let (rows, columns) = if schedule.swapped { (along_b, along_a) } else { (along_a, along_b) };
    Layout {
        rows: Digits::new([(classes, Item)].into_iter().chain(rows)),
        columns: Digits::new(columns.into_iter().chain([(blocks, Block(1))])),
    }
}
