//! Valid schedules for the product that uses no tensor cores.

use super::{Violation, least, require};

/// The threads of a block, which form a square.
pub const THREADS: u32 = SIDE * SIDE;
const SIDE: u32 = 16;
/// The accumulator registers that leave a thread enough for its operands.
pub const MAX_ACCUMULATOR_REGISTERS: u32 = 128;

/// Every choice for one launch, and what its sizes depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The rows and columns of each accumulator's tile.
    pub tile: [u32; 2],
    /// The K of one stage.
    pub depth: u32,
    /// The left and the right operands that share the main loop.
    pub parts: [u32; 2],
    /// The size of an accumulator's element.
    pub sum_bytes: u32,
}

impl Schedule {
    /// The rows and columns of each accumulator that a thread holds.
    pub const fn thread_tile(&self) -> [u32; 2] {
        [self.tile[0] / SIDE, self.tile[1] / SIDE]
    }

    /// The neighbouring rows, and columns, of a thread.
    pub const fn width(&self) -> u32 {
        least(least(self.thread_tile()[0], self.thread_tile()[1]), 16 / self.sum_bytes)
    }

    /// The accumulator registers of each thread.
    pub const fn registers(&self) -> u32 {
        self.thread_tile()[0] * self.thread_tile()[1] * self.parts[0] * self.parts[1] * self.sum_bytes / 4
    }

    /// The registers in which a thread holds the operands for one K.
    pub const fn slice_registers(&self) -> u32 {
        (self.thread_tile()[0] * self.parts[0] + self.thread_tile()[1] * self.parts[1]) * self.sum_bytes / 4
    }

    /// The elements from one K to the next in shared memory, padded so that they start in different banks.
    pub const fn pitch(&self) -> u32 {
        self.tile[0] * self.parts[0] + self.tile[1] * self.parts[1] + 4
    }

    /// The shared memory of the two stages.
    pub const fn shared_bytes(&self) -> u32 {
        2 * self.depth * self.pitch() * self.sum_bytes
    }

    /// Checks the schedule against a card with `shared_limit` bytes for a block.
    pub const fn check(&self, shared_limit: u32) -> Result<(), Violation> {
        const fn is_between(size: u32, least: u32, most: u32) -> bool {
            size.is_power_of_two() && size >= least && size <= most
        }
        let [rows, columns] = self.tile;
        require!(
            is_between(rows, SIDE, 256) && is_between(columns, SIDE, 256) && is_between(self.depth, 8, 64),
            Tile,
            "a tile of {}x{}x{} is impossible without tensor cores; \
             its sides are powers of two from 16 to 256, and its depth is one from 8 to 64",
            rows,
            columns,
            self.depth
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
        require!(
            self.shared_bytes() <= shared_limit,
            Tile,
            "a {}x{}x{} tile needs {} bytes of shared memory, but a block has {}",
            rows,
            columns,
            self.depth,
            self.shared_bytes(),
            shared_limit
        );
        Ok(())
    }
}
