//! Valid schedules for the Hopper main loop.

use super::{Consumers, Pipeline, Violation, require};
use crate::target::Target;

/// The rows of one wgmma.
pub const WGMMA_ROWS: u32 = 64;
/// The bytes of K in a stage: one span of the widest swizzle.
pub const STAGE_DEPTH_BYTES: u32 = 128;
/// The accumulator registers that leave a consumer thread enough for its addresses and its epilogue.
pub const MAX_ACCUMULATOR_REGISTERS: u32 = 208;
/// The most stages that the barrier area has room for.
pub const MAX_STAGES: u32 = 16;
/// The shared memory set aside for barriers, which also keeps the stages aligned to their swizzle.
pub const BARRIER_BYTES: u32 = 1024;

/// Every choice for one launch of the Hopper main loop.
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
}

impl Schedule {
    /// The warpgroups that work on one tile.
    pub const fn warpgroups_per_tile(&self) -> u32 {
        match self.consumers {
            Consumers::Cooperative => 2,
            Consumers::PingPong => 1,
        }
    }

    /// The accumulator registers of each consumer thread.
    pub const fn accumulator_registers(&self) -> u32 {
        self.tile[0] * self.tile[1] / (128 * self.warpgroups_per_tile())
    }

    /// The shared memory of one stage.
    pub const fn stage_bytes(&self) -> u32 {
        (self.tile[0] + self.tile[1]) * STAGE_DEPTH_BYTES
    }

    /// The shared memory of the whole block, if its epilogue needs `epilogue_bytes`.
    pub const fn shared_bytes(&self, epilogue_bytes: u32) -> u32 {
        BARRIER_BYTES + self.stages * self.stage_bytes() + epilogue_bytes
    }

    /// Checks the schedule against the instructions and against a card with `shared_limit` bytes for a block.
    pub const fn check(&self, epilogue_bytes: u32, shared_limit: u32) -> Result<(), Violation> {
        let [rows, columns] = self.tile;
        let step = WGMMA_ROWS * self.warpgroups_per_tile();
        require!(
            rows > 0 && rows <= 256 && rows % step == 0,
            Tile,
            "the tile has {} rows; these consumers need a multiple of {}, up to 256",
            rows,
            step
        );
        require!(
            columns > 0 && columns <= 256 && columns % 16 == 0,
            Tile,
            "the tile has {} columns; wgmma needs a multiple of 16, up to 256",
            columns
        );
        require!(
            self.accumulator_registers() <= MAX_ACCUMULATOR_REGISTERS,
            Tile,
            "a {}x{} tile needs {} accumulator registers in each thread; at most {} fit",
            rows,
            columns,
            self.accumulator_registers(),
            MAX_ACCUMULATOR_REGISTERS
        );
        let [down, across] = self.cluster;
        require!(
            down > 0 && across > 0 && down.saturating_mul(across) <= 8,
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
pub(super) const fn check_pipeline(pipeline: &Pipeline) -> Result<(), Violation> {
    let [rows, columns, depth] = match pipeline.tile {
        Some(tile) => tile,
        None => [128, 16, 64],
    };
    require!(
        matches!(depth, 32 | 64 | 128),
        Tile,
        "the tile's depth is {}; Sm90 takes 128 bytes of K at a time, which is 64 for 16-bit operands",
        depth
    );
    if let Some(selection) = pipeline.mma {
        if let Err(violation) = selection.on(Target::Sm90) {
            return Err(violation);
        }
        let width = selection.shape[1];
        require!(
            pipeline.tile.is_none() || columns == width,
            Tile,
            "the tile has {} columns; the selected wgmma needs {}",
            columns,
            width
        );
    }
    let schedule = Schedule {
        tile: [rows, columns],
        stages: if let Some(stages) = pipeline.stages { stages } else { 2 },
        cluster: if let Some(cluster) = pipeline.cluster { cluster } else { [1, 1] },
        consumers: match pipeline.consumers {
            Some(consumers) => consumers,
            None if rows % (2 * WGMMA_ROWS) == 0 => Consumers::Cooperative,
            None => Consumers::PingPong,
        },
    };
    schedule.check(0, Target::Sm90.limits().shared_bytes)
}
