//! Valid schedules for the Hopper main loop.

use super::{Consumers, Pipeline, Violation, require};
use crate::target::Target;

/// The rows of one wgmma.
pub const WGMMA_ROWS: u32 = 64;
/// The bytes of K in a stage, unless an operand is computed: one span of the widest swizzle.
pub const STAGE_DEPTH_BYTES: u32 = 128;
/// The accumulator registers that leave a consumer thread enough for its addresses and its epilogue.
pub const MAX_ACCUMULATOR_REGISTERS: u32 = 208;
/// The most of K, over all of a thread's bands, in one chunk of a computed A.
const MAX_CHUNK: u32 = 128;
/// The most sums in each thread of a consumer that has a helper.
const MAX_HELPED_SUMS: u32 = 16;
/// The most stages that the barrier area has room for.
pub const MAX_STAGES: u32 = 16;
/// The shared memory set aside for barriers, which also keeps the stages aligned to their swizzle.
pub const BARRIER_BYTES: u32 = 1024;

/// The bytes of metadata that a stage holds for each line of a sparse operand: the narrowest TMA box.
pub const METADATA_BYTES: u32 = 16;
/// The most blocks in a cluster.
pub const MAX_CLUSTER: u32 = 8;

/// Every choice for one launch of the Hopper main loop that its source depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The rows and columns that a block multiplies at once. Products that share an operand divide them.
    pub tile: [u32; 2],
    /// The operand tiles in flight.
    pub stages: u32,
    /// The blocks of a cluster, along rows and along columns.
    pub cluster: [u32; 2],
    /// How the two consumer warpgroups share the work.
    pub consumers: Consumers,
    /// Whether wgmma's first operand, A, is the product's right one.
    pub swapped: bool,
    /// Whether A is 2:4 sparse.
    pub sparse: bool,
    /// Whether each stage's sums start from zero and are added in registers.
    pub promotes: bool,
    /// The spans of the widest swizzle that a stage has along K.
    pub panels: u32,
    /// If A is computed in registers, the bytes of a stage that hold what it is computed from.
    pub computed_bytes: Option<u32>,
}

impl Schedule {
    /// Turns what belongs to rows and columns into what belongs to wgmma's A and B, or back.
    pub const fn oriented<T: Copy>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.swapped { [second, first] } else { [first, second] }
    }

    /// The warpgroups that work on one tile.
    pub const fn warpgroups_per_tile(&self) -> u32 {
        match self.consumers {
            Consumers::Cooperative => 2,
            Consumers::PingPong => 1,
        }
    }

    /// Whether one cooperating consumer ends each tile a ring of stages ahead of the other, so that each one's epilogue
    /// runs beside the other's products. Sparse and promoted stages are too short for one to keep the tensor cores busy.
    pub const fn staggers(&self) -> bool {
        matches!(self.consumers, Consumers::Cooperative)
            && !self.sparse
            && !self.promotes
            && self.computed_bytes.is_none()
    }

    /// What the tile's rows and its columns must be multiples of.
    pub const fn multiples(&self) -> [u32; 2] {
        self.oriented([WGMMA_ROWS * self.warpgroups_per_tile(), 16])
    }

    /// The positions of B in one wgmma: all of the tile's, or half if the sums of so many could not be promoted.
    pub const fn instruction_width(&self) -> u32 {
        let width = self.oriented(self.tile)[1];
        if self.promotes && width > MAX_ACCUMULATOR_REGISTERS && width.is_multiple_of(128) { width / 2 } else { width }
    }

    /// The wgmmas that lie side by side along A in one warpgroup's share of a tile.
    pub const fn bands(&self) -> u32 {
        self.oriented(self.tile)[0] / (WGMMA_ROWS * self.warpgroups_per_tile())
    }

    /// The sums of each consumer thread.
    const fn sums(&self) -> u32 {
        self.tile[0] * self.tile[1] / (128 * self.warpgroups_per_tile())
    }

    /// Whether each consumer has a *helper*: a warpgroup that computes and multiplies the second half of each stage.
    /// With few rows, decoding the weights sets the pace, and two warps on each scheduler cannot hide its latencies.
    pub const fn has_helpers(&self) -> bool {
        self.computed_bytes.is_some() && self.swapped && self.panels == 4 && self.sums() <= MAX_HELPED_SUMS
    }

    /// The threads of a block: the producer's, two consumers' and any helpers'.
    pub const fn threads(&self) -> u32 {
        128 * if self.has_helpers() { 5 } else { 3 }
    }

    /// The shared memory through which helpers hand their sums over.
    pub const fn handover_bytes(&self) -> u32 {
        if self.has_helpers() { 4 * self.tile[0] * self.tile[1] } else { 0 }
    }

    /// The K of a computed A that a thread holds at once. One such chunk is multiplied while the next is computed.
    pub const fn chunk(&self) -> u32 {
        let (half_stage, most) = (self.panels * STAGE_DEPTH_BYTES / 4, MAX_CHUNK / self.bands());
        (if half_stage < most { half_stage } else { most }) / if self.has_helpers() { 2 } else { 1 }
    }

    /// The registers in which each consumer thread sums, and holds a computed A.
    pub const fn registers(&self) -> u32 {
        let partial = if self.promotes { self.instruction_width() / 2 } else { 0 };
        let chunks = if self.computed_bytes.is_some() { 2 * self.bands() * self.chunk() / 4 } else { 0 };
        self.sums() + partial + chunks
    }

    /// The shared memory that the left and the right operand take of one stage.
    pub const fn operand_bytes(&self) -> [u32; 2] {
        let [a, b] = self.oriented(self.tile);
        let line = if self.sparse { STAGE_DEPTH_BYTES / 2 + METADATA_BYTES } else { STAGE_DEPTH_BYTES };
        let of_a = if let Some(bytes) = self.computed_bytes { bytes } else { a * line };
        self.oriented([of_a, b * self.panels * STAGE_DEPTH_BYTES])
    }

    /// The shared memory of one stage.
    pub const fn stage_bytes(&self) -> u32 {
        self.operand_bytes()[0] + self.operand_bytes()[1]
    }

    /// The shared memory of the whole block, if its epilogue needs `epilogue_bytes`.
    pub const fn shared_bytes(&self, epilogue_bytes: u32) -> u32 {
        BARRIER_BYTES + self.stages * self.stage_bytes() + epilogue_bytes
    }

    /// Checks the schedule against the instructions and against a card with `shared_limit` bytes for a block.
    pub const fn check(&self, epilogue_bytes: u32, shared_limit: u32) -> Result<(), Violation> {
        let ([rows, columns], [row_step, column_step]) = (self.tile, self.multiples());
        require!(
            rows > 0 && rows <= 256 && rows % row_step == 0,
            Tile,
            "the tile has {} rows; these consumers need a multiple of {}, up to 256",
            rows,
            row_step
        );
        require!(
            columns > 0 && columns <= 256 && columns % column_step == 0,
            Tile,
            "the tile has {} columns; wgmma needs a multiple of {}, up to 256",
            columns,
            column_step
        );
        require!(
            self.registers() <= MAX_ACCUMULATOR_REGISTERS,
            Tile,
            "a {}x{} tile needs {} accumulator registers in each thread; at most {} fit",
            rows,
            columns,
            self.registers(),
            MAX_ACCUMULATOR_REGISTERS
        );
        let [down, across] = self.cluster;
        require!(
            down > 0 && across > 0 && down.saturating_mul(across) <= MAX_CLUSTER,
            Cluster,
            "a cluster of {}x{} blocks is impossible; it must have 1 to 8",
            down,
            across
        );
        require!(
            self.stages >= 2 && self.stages <= MAX_STAGES,
            Stages,
            "{} stages are impossible; there must be 2 to {}",
            self.stages,
            MAX_STAGES
        );
        require!(
            self.shared_bytes(epilogue_bytes) <= shared_limit,
            Stages,
            "{} stages of a {}x{} tile need {} bytes of shared memory, but a block has {}; at most {} fit",
            self.stages,
            rows,
            columns,
            self.shared_bytes(epilogue_bytes),
            shared_limit,
            shared_limit.saturating_sub(BARRIER_BYTES + epilogue_bytes) / self.stage_bytes()
        );
        Ok(())
    }
}

/// Checks the least demanding schedule that agrees with `pipeline`.
pub(super) const fn check_pipeline(pipeline: &Pipeline, is_dense: bool) -> Result<(), Violation> {
    let depth = if let Some([.., depth]) = pipeline.tile { depth } else { 64 };
    require!(
        matches!(depth, 32 | 64 | 128 | 256),
        Tile,
        "the tile's depth is {}; Sm90 takes 128 bytes of K at a time, which is 64 for 16-bit operands, or up to 256 if one is computed",
        depth
    );
    match pipeline.swapped {
        Some(swapped) => check_oriented(pipeline, swapped, !is_dense),
        None if check_oriented(pipeline, true, !is_dense).is_ok() => Ok(()),
        None => check_oriented(pipeline, false, !is_dense),
    }
}

const fn check_oriented(pipeline: &Pipeline, swapped: bool, sparse: bool) -> Result<(), Violation> {
    let (stages, cluster) = (if let Some(stages) = pipeline.stages { stages } else { 2 }, [1, 1]);
    let consumers = Consumers::Cooperative;
    let mut schedule = Schedule {
        tile: [0, 0],
        stages,
        cluster,
        consumers,
        swapped,
        sparse,
        promotes: false,
        panels: 1,
        computed_bytes: None,
    };
    schedule.tile = if let Some([rows, columns, _]) = pipeline.tile { [rows, columns] } else { schedule.multiples() };
    let [a, b] = schedule.oriented(schedule.tile);
    if let Some(selection) = pipeline.mma {
        if let Err(violation) = selection.on(Target::Sm90) {
            return Err(violation);
        }
        let width = selection.shape[1];
        require!(
            pipeline.tile.is_none() || b == width,
            Tile,
            "the tile has {} columns; the selected wgmma needs {}",
            b,
            width
        );
    }
    if let Some(cluster) = pipeline.cluster {
        schedule.cluster = cluster;
    }
    schedule.consumers = match pipeline.consumers {
        Some(consumers) => consumers,
        None if a % (2 * WGMMA_ROWS) == 0 => Consumers::Cooperative,
        None => Consumers::PingPong,
    };
    schedule.check(0, Target::Sm90.limits().shared_bytes)
}
