//! Predicts how long a schedule takes. The matrix units' rates are the vendors' figures for the A100 and the MI300X.

use super::candidate::{Candidate, Computed, Setting, slice_bytes};
use super::operands::WORD_BYTES;
use crate::emit::Work;
use crate::loops::model::{coefficients, slowest};
use crate::loops::sizes::Sizes;
use crate::target::Instruction;
use Coefficient::*;

/// The cycles of a nanosecond.
const CYCLES: f64 = 1.75;
/// The schedulers of an SM, each with its own matrix unit.
const SCHEDULERS: f64 = 4.0;

coefficients! {
    /// The nanoseconds that a byte takes in an H100's memory.
    MemoryByte = 0.000306,
    /// The cycles of an SM for each of its matrix units' nominal cycles, for a byte of shared memory, and for one from L2.
    TensorCycle = 0.621,
    SharedByte = 0.00466,
    L2Byte = 0.0059,
    /// The cycles from a copy's issue until it has landed.
    LoadLatency = 110.0,
    /// The cycles that a block's warps lose at each barrier.
    Barrier = 199.0,
    /// The issue slots of a copy, with its address and its bounds: asynchronous, and through a register.
    AsyncCopy = 11.9,
    RegisterCopy = 10.6,
    /// What each of a formula's issue slots comes to.
    ComputedSlot = 1.3,
    /// The slots that setting up each of a stage's copies takes.
    CopySetup = 3.42,
    /// The share of the hidden work that still delays a stage, with several warps on a scheduler and with one.
    Exposed = 0.21,
    ExposedAlone = 0.351,
    /// The cycles that a block takes to start and to end, and the slots of each warp then.
    Tile = 108.0,
    Warp = 82.3,
    /// The slots of an epilogue's instruction, the cycles of its bytes, and the slots of a sum that lies past the edge.
    EpilogueInstruction = 0.821,
    EpilogueByte = 0.0762,
    Sum = 6.61,
    /// The share of the lesser of the SMs' and the memory's times that is not hidden.
    MemoryShare = 0.519,
    /// The nanoseconds that a launch adds, and adds more once it has blocks for the whole card.
    Launch = 600.0,
    FullCard = 1630.0,
}

fn loading_time(setting: &Setting, sizes: &Sizes, c: &[f64]) -> f64 {
    let mut bytes = sizes.operand_bytes();
    if let Some(Computed { side, loaded_bytes, .. }) = setting.computed {
        bytes[side] *= loaded_bytes / sizes.operands[side].element_bytes as f64;
    }
    bytes.iter().sum::<f64>() * c[MemoryByte] / setting.card.relative_bandwidth()
}

/// The nanoseconds that no schedule of a candidate's tile beats.
pub fn least_time(setting: &Setting, candidate: &Candidate, sizes: &Sizes) -> f64 {
    let ([rows, columns], schedule, c) = (candidate.extents(), &candidate.schedule, MODEL.fitted);
    let tiles = sizes.entries as f64
        * sizes.rows.div_ceil(rows as usize) as f64
        * sizes.columns.div_ceil(columns as usize) as f64;
    let products = tiles * f64::from(schedule.tile[0] * schedule.tile[1]) * sizes.depth() as f64;
    let cycles = products / products_per_cycle(&schedule.instruction) / (SCHEDULERS * setting.card.sms() as f64);
    c[Launch] + loading_time(setting, sizes, c).max(cycles * c[TensorCycle] / CYCLES)
}

/// The nanoseconds that a candidate takes over `work`.
pub fn time(setting: &Setting, candidate: &Candidate, sizes: &Sizes, work: &Work, c: &[f64]) -> f64 {
    let load = work.items as f64 / setting.card.sms() as f64;
    let (busiest, resident) = (load.ceil(), f64::from(candidate.resident_blocks));
    let (full_waves, rest) = ((busiest / resident).floor(), busiest % resident);
    let wave = |blocks| wave_cycles(setting, candidate, sizes, work, blocks, c);
    let cycles =
        if full_waves > 0.0 { full_waves * wave(resident) } else { 0.0 } + if rest > 0.0 { wave(rest) } else { 0.0 };
    let running = cycles * if candidate.spills { 100.0 } else { 1.0 } / CYCLES;

    let moving = loading_time(setting, sizes, c);
    c[Launch] + c[FullCard] * load.min(1.0).sqrt() + slowest(&[running, moving]) + c[MemoryShare] * running.min(moving)
}

/// The cycles in which `blocks` on one SM finish an item each.
fn wave_cycles(setting: &Setting, candidate: &Candidate, sizes: &Sizes, work: &Work, blocks: f64, c: &[f64]) -> f64 {
    let schedule = &candidate.schedule;
    let ([rows, columns], depth) = (schedule.tile.map(f64::from), f64::from(schedule.depth));
    let (warps, stage_bytes) = (f64::from(schedule.warps[0] * schedule.warps[1]), f64::from(schedule.stage_bytes()));
    let schedulers = (blocks * warps).min(SCHEDULERS);
    // The cycles in which every warp issues one instruction.
    let slot = blocks * warps / schedulers;
    let extents = candidate.extents().map(f64::from);
    let filled = [sizes.rows as f64 / extents[0], sizes.columns as f64 / extents[1]].map(|share| share.min(1.0));

    // Scaling takes two issue slots for each sum.
    let scaling = if schedule.scaled { 1.0 / 16.0 } else { 0.0 };
    let products = depth * c[TensorCycle] / products_per_cycle(&schedule.instruction);
    let tensor = blocks * rows * columns * (products + scaling) / schedulers;
    let read = warps * f64::from(slice_bytes(schedule) * schedule.depth / schedule.slice());
    let shared = blocks * (read + stage_bytes) * c[SharedByte];
    let (held_depth, narrow) = (depth.min(sizes.depth() as f64), setting.narrow_copies(schedule).map(f64::from));
    let lines = rows * filled[0] + columns * filled[1];
    let l2 = blocks * lines * held_depth * f64::from(schedule.element_bytes()) * c[L2Byte];
    let copy =
        |side: usize| narrow[side] * c[if setting.alignments[side] >= WORD_BYTES { AsyncCopy } else { RegisterCopy }];
    // Each warp computes all of the lines that it multiplies.
    let computing = schedule.computed.zip(candidate.computed.as_ref()).map_or(0.0, |((axis, _), tile)| {
        let elements = f64::from(schedule.tile[axis] / schedule.warps[axis]) * depth
            / f64::from(schedule.instruction.family.lanes());
        let copies = tile.windows.iter().map(|window| window.pieces(schedule.threads()));
        elements * tile.slots * c[ComputedSlot] + f64::from(copies.sum::<u32>()) * c[AsyncCopy]
    });
    let (copying, latency) = (slot * (copy(0) + copy(1) + computing), c[LoadLatency] / f64::from(schedule.stages - 1));
    let exposed = c[if blocks * warps > SCHEDULERS { Exposed } else { ExposedAlone }];
    let stage = slowest(&[tensor + copying, shared, l2, latency]) + exposed * (shared + l2 + copying) + c[Barrier];

    let sums = extents[0] * extents[1] / (32.0 * warps);
    let slots = sums * (c[Sum] + setting.epilogue.instructions * c[EpilogueInstruction])
        + (narrow[0] + narrow[1]) * c[CopySetup]
        + c[Warp];
    let points = blocks * extents[0] * extents[1] * filled[0] * filled[1];
    let ends = c[Tile] + slot * slots + points * setting.epilogue.bytes * c[EpilogueByte];
    work.walk as f64 * (work.stages as f64 * stage + ends)
}

/// The multiply-adds of one matrix unit in a cycle, counting the zeros of a sparse operand.
fn products_per_cycle(instruction: &Instruction) -> f64 {
    let Instruction { family, m, n, k, .. } = *instruction;
    let cycles = match (family.is_amd(), instruction.operands[0].bytes() >= 4 && !instruction.tf32) {
        (false, _) => 8,
        (true, false) => m,
        (true, true) => 2 * m,
    };
    f64::from(m * n * k) / f64::from(cycles)
}
