//! Writes what is generated for `device/mainloop/chained_multistage.h` alone.

use super::config;
use crate::emit::{Code, Geometry, KernelBuilder, emit};
use crate::loops::chained::multistage::{Stages, UNIT};
use crate::loops::chained::operands::{Operand, SLAB_ROWS};
use crate::loops::chained::schedule::Schedule;
use crate::loops::multistage::source::{MAX_PANEL_BYTES, define_instruction};
use crate::program::Chain;

/// Adds to the members of `Config`, and returns the launch's shape with the loop's name.
pub fn define(
    schedule: &Schedule,
    stages: &Stages,
    chain: &Chain,
    builder: &mut KernelBuilder,
    code: &mut Code,
) -> (Geometry, String) {
    let (&Schedule { head_sizes: [key, value], rows, keys, .. }, lanes) = (schedule, schedule.card.lanes());
    let vendor = define_instruction(stages.instruction, UNIT, lanes / 2, builder);
    builder.include("mainloop/chained_multistage.h");
    emit!(code, "using Vendor = {vendor};\nstatic constexpr bool HOLDS_QUERIES = {};", stages.holds_queries);
    for (operand, [extent, depth]) in Operand::ALL.into_iter().zip([[rows, key], [keys, key], [value, keys]]) {
        let k_major = stages.k_majors[operand as usize];
        let panel = 1 << ((2 * if k_major { depth } else { extent }) | MAX_PANEL_BYTES).trailing_zeros();
        config::open_operand(operand, chain, code);
        emit!(code, "using Tile = SharedTile<2, {extent}, {depth}, {panel}, {k_major}>;");
        config::define_lines(operand, k_major, chain, builder, code);
        emit!(code, "}};");
    }
    let &Stages { shared_bytes, resident_blocks, .. } = stages;
    (
        Geometry { shared_bytes, resident_blocks, ..Geometry::of(rows / SLAB_ROWS * lanes) },
        stages.instruction.to_string(),
    )
}
