//! Valid schedules for the multistage main loop, which serves `mma.sync` and MFMA.

use super::{Pipeline, Violation, require};
use crate::element::ElementType;
use crate::target::{Family, Instruction, Selection, Target};

/// The accumulator registers that leave a thread enough for two slices of operands and their addresses.
pub const MAX_ACCUMULATOR_REGISTERS: u32 = 128;
/// The most warps of a block; with more, each would have too few registers.
pub const MAX_WARPS: u32 = 8;
/// The most stages.
pub const MAX_STAGES: u32 = 8;
/// The most elements of K in a stage.
pub const MAX_DEPTH: u32 = 128;
/// The largest extent of a tile.
pub const MAX_EXTENT: u32 = 1024;
/// Stages start at multiples of the widest swizzle.
const STAGE_ALIGNMENT: u32 = 128;

/// Every choice for one launch of the multistage main loop. Pairs are for the rows, then the columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The matrix instruction.
    pub instruction: Instruction,
    /// Whether the instruction's A is the right operand.
    pub swapped: bool,
    /// The rows and columns that a block multiplies at once.
    pub tile: [u32; 2],
    /// The products that divide them, because they share the other operand.
    pub parts: [u32; 2],
    /// The elements of K in a stage.
    pub depth: u32,
    /// The operand tiles in shared memory.
    pub stages: u32,
    /// The warps that divide each part.
    pub warps: [u32; 2],
    /// Whether each stage has sums of its own, which any block scales multiply on their way into the total.
    pub scaled: bool,
    /// If an operand is computed in registers: its axis, and the bytes of a stage that hold what it is computed from.
    pub computed: Option<(usize, u32)>,
}

impl Schedule {
    /// The axis of the instruction's A.
    pub const fn a_axis(&self) -> usize {
        self.swapped as usize
    }

    /// The size of an operand's element.
    pub const fn element_bytes(&self) -> u32 {
        self.instruction.operands[0].bytes() as u32
    }

    /// The rows and columns of what a warp multiplies at once.
    pub const fn unit(&self) -> u32 {
        self.instruction.m
    }

    /// The elements of K that a warp multiplies at once: those of which each lane holds 16 bytes of A.
    pub const fn slice(&self) -> u32 {
        let Instruction { family, m, .. } = self.instruction;
        (16 * family.lanes() / m / self.element_bytes()) << family.is_sparse() as u32
    }

    /// The threads of a block.
    pub const fn threads(&self) -> u32 {
        self.warps[0] * self.warps[1] * self.instruction.family.lanes()
    }

    /// The accumulator registers of each thread.
    pub const fn accumulator_registers(&self) -> u32 {
        self.tile[0] * self.tile[1] / self.threads() * self.registers_per_sum()
    }

    const fn registers_per_sum(&self) -> u32 {
        (self.instruction.sum().bytes() as u32 / 4) << self.scaled as u32
    }

    /// The bytes over a stage of A, of B, and of the metadata of a sparse A.
    pub const fn operand_bytes(&self) -> [u32; 3] {
        let (a, b) = (self.tile[self.a_axis()] * self.depth, self.tile[1 - self.a_axis()] * self.depth);
        let size = self.element_bytes();
        if self.instruction.family.is_sparse() { [a * size / 2, b * size, a / 8] } else { [a * size, b * size, 0] }
    }

    /// What a stage holds for each of those.
    pub const fn stored_bytes(&self) -> [u32; 3] {
        let mut stored = self.operand_bytes();
        if let Some((axis, bytes)) = self.computed {
            stored[(axis != self.a_axis()) as usize] = bytes;
        }
        stored
    }

    /// The shared memory of one stage.
    pub const fn stage_bytes(&self) -> u32 {
        let [a, b, metadata] = self.stored_bytes();
        (a + b + metadata).next_multiple_of(STAGE_ALIGNMENT)
    }

    /// This schedule with the most warps that its tile can feed.
    pub const fn with_most_warps(mut self) -> Self {
        self.warps = [1, 1];
        let mut axis = 0;
        while axis < 2 {
            while self.warps[0] * self.warps[1] < MAX_WARPS
                && self.tile[axis] > 0
                && self.tile[axis].is_multiple_of(2 * self.warps[axis] * self.parts[axis] * self.unit())
            {
                self.warps[axis] *= 2;
            }
            axis += 1;
        }
        self
    }

    /// Checks the schedule against its instruction and against a card with `shared_limit` bytes for a block.
    pub const fn check(&self, shared_limit: u32) -> Result<(), Violation> {
        let ([rows, columns], depth) = (self.tile, self.depth);
        let steps = [self.unit() * self.parts[0], self.unit() * self.parts[1]];
        require!(
            0 < rows
                && rows <= MAX_EXTENT
                && rows % (steps[0] * self.warps[0]) == 0
                && 0 < columns
                && columns <= MAX_EXTENT
                && columns % (steps[1] * self.warps[1]) == 0,
            Tile,
            "the instruction does not divide a {}x{} tile; its rows must be a multiple of {} and its columns of {}, up to {}",
            rows,
            columns,
            steps[0],
            steps[1],
            MAX_EXTENT
        );
        require!(
            depth.is_power_of_two() && self.slice() <= depth && depth <= MAX_DEPTH,
            Tile,
            "the instruction does not divide a depth of {}; it must be a power of two from {} to {}",
            depth,
            self.slice(),
            MAX_DEPTH
        );
        require!(
            self.accumulator_registers() <= MAX_ACCUMULATOR_REGISTERS,
            Tile,
            "a {}x{} tile needs {} accumulator registers in each of {} threads; at most {} fit, which is a tile of {} elements",
            rows,
            columns,
            self.accumulator_registers(),
            self.threads(),
            MAX_ACCUMULATOR_REGISTERS,
            MAX_ACCUMULATOR_REGISTERS * self.threads() / self.registers_per_sum()
        );
        require!(
            2 <= self.stages && self.stages <= MAX_STAGES,
            Stages,
            "{} stages are impossible; there must be 2 to {}",
            self.stages,
            MAX_STAGES
        );
        let (needed, fitting) = (self.stages * self.stage_bytes(), shared_limit / self.stage_bytes());
        if needed <= shared_limit {
            return Ok(());
        }
        let key = if fitting >= 2 { super::Key::Stages } else { super::Key::Tile };
        let violation = Violation::new(
            key,
            "{} stages of a {}x{}x{} tile need {} bytes of ",
            &[self.stages, rows, columns, depth, needed],
        )
        .and(if self.instruction.family.is_amd() { "LDS" } else { "shared memory" }, &[])
        .and(", but a block has {}; ", &[shared_limit]);
        Err(if fitting >= 2 {
            violation.and("at most {} stages fit", &[fitting])
        } else {
            violation.and("even two fit only if a stage has at most {} bytes", &[shared_limit / 2])
        })
    }
}

/// Checks that some product could have the schedule that `pipeline` asks for.
pub(super) const fn check_pipeline(pipeline: &Pipeline, target: Target) -> Result<(), Violation> {
    use ElementType::{F16, F32, F64, I8};
    if let Some(selection) = pipeline.mma {
        return check_with(pipeline, selection, target);
    }
    // The types are unknown here. The narrowest that allows the depth needs the least memory.
    let depth = if let Some([.., depth]) = pipeline.tile { depth } else { MAX_DEPTH };
    let (family, element, shape) = match (target, depth) {
        (Target::Sm80, ..16) => (Family::Mma, F32, [16, 8]),
        (Target::Sm80, ..32) => (Family::Mma, F16, [16, 8]),
        (Target::Sm80, _) => (Family::Mma, I8, [16, 8]),
        (_, ..16) => (Family::Mfma, F64, [16, 16]),
        (_, ..32) => (Family::Mfma, F32, [16, 16]),
        (_, ..64) => (Family::Mfma, F16, [16, 16]),
        _ => (Family::Mfma, I8, [16, 16]),
    };
    let selection = Selection { family, operands: [element; 2], shape };
    // The larger MFMA takes half the depth of the smaller.
    let operands = [match element {
        F64 => F32,
        F32 => F16,
        _ => I8,
    }; 2];
    if check_with(pipeline, Selection { family, operands, shape: [32, 32] }, target).is_ok() {
        Ok(())
    } else {
        check_with(pipeline, selection, target)
    }
}

/// Checks the least demanding schedule that agrees with `pipeline` and uses this instruction.
const fn check_with(pipeline: &Pipeline, selection: Selection, target: Target) -> Result<(), Violation> {
    let instruction = match selection.on(target) {
        Ok(instruction) => instruction,
        Err(violation) => return Err(violation),
    };
    let stages = if let Some(stages) = pipeline.stages { stages } else { 2 };
    let mut schedule = Schedule {
        instruction,
        swapped: false,
        tile: [instruction.m; 2],
        parts: [1; 2],
        depth: 0,
        stages,
        scaled: false,
        computed: None,
        warps: [1; 2],
    };
    schedule.depth = schedule.slice();
    if let Some([rows, columns, depth]) = pipeline.tile {
        // A sparse operand may be on either side, and takes least on the longer.
        (schedule.tile, schedule.depth, schedule.swapped) = ([rows, columns], depth, columns > rows);
    }
    schedule.with_most_warps().check(target.limits().shared_bytes)
}
