//! How long a tile's products take: the slowest of the tensor cores, shared memory and the paths from L2.

use super::coefficients::Coefficient::*;
use crate::emit::Work;
use crate::loops::model::slowest;
use crate::loops::wgmma::scheduler::Scheduler;
use crate::loops::wgmma::windows::{COPYING_WARPS, copy_rounds};
use crate::schedule::Consumers;
use crate::schedule::hopper::WGMMA_ROWS;

impl Scheduler<'_> {
    /// One tile's products, while its epilogue's tensors share their path.
    pub(super) fn product_time(&self, work: &Work, points: f64) -> f64 {
        let [tensor, shared] = self.stage_cycles();
        let (stages, blocks) = (work.stages as f64, (work.clusters * self.blocks()) as f64);
        let epilogue = &self.search.epilogue;
        let moved = epilogue.loaded_bytes * self.c[LoadedWeight] + epilogue.stored_bytes * self.c[StoredWeight];
        let fetched = self.gpc_bytes(work) + points * moved * (blocks / self.c[Gpcs]) / stages;
        let clustered =
            1.0 + self.c[ClusteredStage] * (self.blocks() as f64 - 1.0) / f64::from(self.candidate.schedule.stages);
        let busy =
            (work.items * self.blocks()) as f64 / (work.waves() as f64 * f64::from(self.search.card.limits.processors));
        stages
            * clustered
            * slowest(&[
                self.issued(tensor),
                shared * self.c[SharedCycle],
                self.stage_requests() * self.c[RequestedByte],
                fetched * self.c[GpcByte],
                self.awaited_load(),
                self.c[LeastStage],
                busy * (tensor * self.c[PoweredTensorCycle] + shared * self.c[PoweredSharedCycle])
                    + fetched * self.c[PoweredByte],
            ])
    }

    pub(super) fn least_stage(&self) -> f64 {
        let [tensor, shared] = self.stage_cycles();
        slowest(&[self.issued(tensor), shared * self.c[SharedCycle], self.awaited_load(), self.c[LeastStage]])
    }

    /// A stage's products, which take so many cycles, beside the code that computes their operand.
    fn issued(&self, tensor: f64) -> f64 {
        let (products, schedule) = (tensor * self.c[TensorCycle], &self.candidate.schedule);
        let Some(tile) = &self.candidate.computed else { return products };
        let elements = f64::from(schedule.oriented(schedule.tile)[0] * self.search.operands.stage_depth());
        let computing = elements * (self.c[ComputedElement] + tile.slots * self.c[ComputedSlot]);
        let coupling = 1.0 + self.c[ComputedCluster] * (self.blocks() as f64).log2();
        let share = if schedule.has_helpers() { self.c[ComputedHelped] } else { 1.0 };
        products.hypot(share * coupling * (computing + self.c[ComputedStage]))
    }

    /// The cycles of the tensor cores and of shared memory that one stage takes.
    fn stage_cycles(&self) -> [f64; 2] {
        let schedule = &self.candidate.schedule;
        let ([a, b], width) =
            (schedule.oriented(schedule.tile).map(f64::from), f64::from(schedule.instruction_width()));
        let density = if schedule.sparse { 0.5 } else { 1.0 };
        // While a consumer adds a stage's sums, only the other can keep the tensor cores busy.
        let is_scaled = self.search.program.products().any(|product| product.scales != [None, None]);
        let pause = self.c[Promotion]
            + if is_scaled {
                self.c[Scaling] * width * if width == 128.0 { 1.0 } else { self.c[SplitScaling] }
            } else {
                0.0
            };
        let idle = match (schedule.promotes, schedule.consumers) {
            (false, Consumers::PingPong) if a == f64::from(WGMMA_ROWS) => 1.0 + self.c[LoneInstruction],
            (false, _) => 1.0,
            (true, Consumers::Cooperative) => 1.0 + pause / width,
            (true, _) => 1.5 + 3.0 * pause / width,
        };
        let instructions = a / f64::from(WGMMA_ROWS) * b / width;
        let of_a = if self.candidate.computed.is_some() { 0.0 } else { f64::from(WGMMA_ROWS) * density };
        [a * b / 32.0 * density * idle, instructions * (of_a + width)].map(|panel| panel * f64::from(schedule.panels))
    }

    /// The share of a load's latency that falls to each stage in flight.
    fn awaited_load(&self) -> f64 {
        let rounds = self.candidate.computed.as_ref().map_or(0, copy_rounds);
        let copying = self.c[LoadLatency] * f64::from(rounds) / f64::from(COPYING_WARPS);
        copying.max(self.c[LoadLatency] / f64::from(self.candidate.schedule.stages - 1))
    }

    /// What each operand's share of one stage weighs on its way to a block. L2 serves whole lines, so a short or a
    /// straddling row costs more than its bytes.
    fn stage_traffic(&self) -> [f64; 2] {
        let (extents, bytes) = (self.candidate.extents, self.candidate.schedule.operand_bytes());
        [(0, self.sizes.rows.div_ceil(self.search.operands.classes())), (1, self.sizes.columns)].map(|(side, whole)| {
            let filled = (whole as f64 / f64::from(extents[side])).min(1.0);
            let operand = &self.search.operands.sides[side];
            let weight = match self.sizes.operands[side].pitch().trailing_zeros() {
                _ if operand.sparse => 1.0 + self.c[SparseRow],
                7.. => 1.0,
                5.. => 1.0 + self.c[StraddledLines],
                _ => 1.0 + self.c[StraddledSectors],
            };
            f64::from(bytes[side]) * filled * weight
        })
    }

    /// The same as it weighs on a block's TMA unit, which takes as long over a short row as over a line.
    fn stage_requests(&self) -> f64 {
        let (traffic, extents) = (self.stage_traffic(), self.candidate.extents);
        let cut_depth = self.c[CutDepth]
            * (1.0 - self.sizes.depth() as f64 / (self.stages as f64 * f64::from(self.search.operands.stage_depth())));
        let side = |side: usize, whole: usize| {
            let (operand, sharers) = (&self.search.operands.sides[side], self.cluster[1 - side]);
            let width = f64::from(operand.box_extent(extents[side], sharers));
            let bytes = f64::from(self.candidate.schedule.operand_bytes()[side]);
            let short_rows =
                self.c[NarrowRow] * (64.0 / width - 1.0) + self.c[CutRow] * (1.0 - whole as f64 / width).max(0.0);
            (traffic[side] + if operand.k_major { traffic[side] * cut_depth } else { bytes * short_rows })
                / f64::from(sharers)
        };
        side(0, self.sizes.rows) + side(1, self.sizes.columns)
    }

    /// The bytes that one GPC fetches for a stage.
    fn gpc_bytes(&self, work: &Work) -> f64 {
        let (spread, launched) = (work.clusters as f64 / self.c[Gpcs], work.clusters as f64);
        let packed = launched.min(f64::from(self.search.card.limits.processors) / self.c[Gpcs]);
        let clusters =
            (spread + if self.blocks() == 1 { self.c[PackedAlone] * (packed - spread) } else { 0.0 }).max(1.0);
        let (traffic, together) = (self.stage_traffic(), work.together());
        let unrelated = work.clusters as f64 / (together[0] * together[1]);
        // Clusters are dealt to the GPCs in turn. Lone blocks land in order, and stay in step if their tiles are long.
        let in_order = if self.blocks() == 1 { (work.stages as f64 / self.c[SteadyStages]).min(1.0) } else { 0.0 };
        let all_stages = work.block_stages() as f64;
        let is_regular_pair = self.blocks() == 2 && self.search.program.groups.is_none();
        let settled = if is_regular_pair {
            self.c[MergedPairs] * all_stages / (all_stages + self.c[SettlingStages])
        } else {
            0.0
        };
        let merged = if self.blocks() == 1 { self.c[MergedAlone] } else { settled }
            * (1.0 - self.c[Drift] * (1.0 - 1.0 / work.block_tiles() as f64))
            / (1.0 + work.stages as f64 / self.c[DriftStages]).sqrt();
        let near = (work.band as f64).min(clusters);
        let side = |axis: usize| {
            let choices = together[axis] * unrelated;
            let scattered = choices * clusters / (choices + clusters - 1.0);
            let ordered = if axis == work.banded_axis { near } else { clusters / near }.min(choices);
            let distinct = in_order * ordered + (1.0 - in_order) * scattered;
            clusters / (1.0 + merged * (clusters / distinct - 1.0).max(0.0))
                * traffic[axis]
                * f64::from(self.cluster[axis])
        };
        side(0) + side(1)
    }
}
