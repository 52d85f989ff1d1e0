//! How many blocks fit on an SM, and how many should.

use super::traffic::{ROWS, Traffic, VECTOR_BYTES};
use crate::epilogue::{Coverage, Phases};
use crate::loops::grid::CLUSTER_BARRIER_BYTES;
use crate::target::Card;

/// The registers of an SM.
const REGISTERS: u32 = 65_536;
/// The most registers of one thread.
const THREAD_REGISTERS: u32 = 255;
/// The registers that a thread needs besides those of its values.
const WORKING_REGISTERS: u32 = 28;
/// Those that will do when its tensors are staged, at the price of a few spills.
const FEWEST_WORKING_REGISTERS: u32 = 12;

/// Whether what a program's reductions keep fits in registers and shared memory.
pub(super) fn has_room(phases: &Phases, card: &Card) -> bool {
    let most = (REGISTERS / phases.layout.threads()).min(THREAD_REGISTERS);
    let spills = phases.sweep_count() > 1 && value_registers(phases) + WORKING_REGISTERS > most;
    !spills && exchange_bytes(phases) <= card.limits.shared_bytes
}

fn value_registers(phases: &Phases) -> u32 {
    phases.fragment_registers() + phases.coarse_registers()
}

/// The shared memory that a launch needs before any tensor is staged.
pub(super) fn exchange_bytes(phases: &Phases) -> u32 {
    phases.exchange_bytes() + if phases.layout.columns.blocks() > 1 { CLUSTER_BARRIER_BYTES } else { 0 }
}

/// The blocks of `shared_bytes` that must fit. Left to itself, the compiler spends registers on reading shared memory
/// early, or on a cluster's exchanges, and too few rows are in flight.
pub(super) fn fewest_blocks(phases: &Phases, is_staged: bool, shared_bytes: u32, card: &Card) -> u32 {
    /// Fewer do not cover each other's waits.
    const BUSY_BLOCKS: u32 = 3;
    if phases.sweep_count() == 1
        || !is_staged && phases.layout.columns.blocks() == 1 && phases.coverage != Coverage::Descent
    {
        return 1;
    }
    let fitting =
        |working: u32| REGISTERS / phases.layout.threads() / (value_registers(phases) + working).next_multiple_of(8);
    let squeezed = if is_staged { fitting(FEWEST_WORKING_REGISTERS).min(BUSY_BLOCKS) } else { 1 };
    fitting(WORKING_REGISTERS).max(squeezed).min(card.limits.shared_bytes / shared_bytes.max(1)).max(1)
}

/// Shared memory that a launch claims only to keep blocks out. Two whole vectors for each thread of a full SM are twice
/// the bytes in flight that an H100's memory needs, and it is 1% to 3% faster with fewer. An H200's needs them all.
pub(super) fn throttle_bytes(phases: &Phases, traffic: &Traffic, card: &Card) -> u32 {
    const MOST_BANDWIDTH_PER_SM: u32 = 28;
    const BLOCKS: u32 = 6;
    let (limits, program) = (&card.limits, phases.program);
    let whole = traffic.streams.iter().filter(|stream| !stream.stored && stream.width == stream.widest());
    let is_oversupplied = card.features.tma
        && limits.bandwidth <= MOST_BANDWIDTH_PER_SM * limits.processors
        && program.is_elementwise()
        && [whole.count(), program.loads().count()] == [2; 2]
        && traffic.extents[ROWS] == 1
        && phases.layout.registers() * traffic.loaded_bytes() == 2 * VECTOR_BYTES;
    // A block more must not fit, with the kilobyte that each is charged.
    if is_oversupplied { (limits.shared_bytes / BLOCKS).saturating_sub(1024) } else { 0 }
}
