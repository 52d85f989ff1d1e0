//! Writes a kernel around `device/mainloop/wgmma.cuh`.

mod caching;
mod computed;
mod config;
mod indirect;
pub mod instruction;
pub mod maps;
pub mod transfers;

use super::candidate::Wgmma;
use crate::emit::{Geometry, KernelBuilder, Template};
use crate::epilogue::{self, Phases};
use crate::loops::formula;
use crate::schedule::Consumers;
use instruction::Instruction;
use transfers::StagedTransfers;

pub fn write(variant: &Wgmma, phases: &Phases, mut builder: KernelBuilder) -> Template {
    let (Wgmma { search, candidate, .. }, schedule) = (variant, variant.schedule());
    let ([rows, columns], [down, across], operands) = (schedule.tile, schedule.cluster, &search.operands);
    debug_assert!(phases.exchange_bytes() <= candidate.exchange_bytes);
    builder.include("mainloop/wgmma.cuh");
    caching::pass_evictions(variant, &mut builder);
    config::define(variant, &mut builder);
    epilogue::emit(phases, &mut StagedTransfers::new(&candidate.staging, phases, candidate.loops), &mut builder);
    builder.pass_tiling(search.splits.is_some());

    let mut main_loop = format!("TMA and wgmma {}", Instruction::of(operands, &schedule).name);
    let traits = [
        (schedule.sparse, ", sparse"),
        (schedule.swapped, ", operands swapped"),
        (schedule.promotes, ", each stage added in f32"),
        (schedule.consumers == Consumers::PingPong, ", ping-pong"),
        (schedule.consumers == Consumers::Cooperative, ", cooperative"),
        (schedule.has_helpers(), ", with helpers"),
    ];
    main_loop.extend(traits.into_iter().filter_map(|(holds, text)| holds.then_some(text)));
    let mut details = vec![
        ("main loop", main_loop),
        (
            "tile",
            format!("{rows}x{columns}x{}, {} stages, cluster {down}x{across}", operands.stage_depth(), schedule.stages),
        ),
        ("epilogue", format!("sweeps: {}; {}", phases.sweep_count(), candidate.staging.describe())),
    ];
    let has_table = candidate.computed.as_ref().is_some_and(|tile| tile.table.is_some());
    details.extend(operands.computed.map(|side| ("computed", formula::describe(builder.class(), side, has_table))));
    details.extend(phases.reduction_scope().map(|scope| ("reduces in", scope.into())));
    let shared_bytes = schedule.shared_bytes(candidate.fixed_bytes());
    let body = String::from("wgmma_main_loop<Config, epilogue::Body>(args);");
    builder.finish(
        &body.into(),
        Geometry { cluster: down * across, shared_bytes, ..Geometry::of(schedule.threads()) },
        details,
    )
}
