//! Plans matrix products for Hopper's TMA and wgmma.

mod candidate;
mod cost;
mod operands;
mod source;
mod staging;
mod tensor_map;

use candidate::{Candidate, Search};
use cost::{Deal, Model};
use operands::Operands;
use staging::StagedTransfers;
use tensor_map::{MAX_BATCH_RANK, MAX_EXTENT};

use super::Launch;
use super::gpu::{Outcome, Planner};
use super::products::{Arrangement, Reach};
use crate::PlanError;
use crate::emit::{Geometry, KernelBuilder, Tiling};
use crate::epilogue::{self, Coverage, Phases};
use crate::program::{Program, Workspace};
use crate::schedule::{Consumers, Pipeline};

/// One producer warpgroup and two consumers.
const THREADS: u32 = 3 * 128;

/// Whether wgmma has an instruction for each of a program's products, and TMA can address its domain.
pub(super) fn accepts(program: &Program) -> bool {
    let (domain, mut products) = (&program.domain, program.accumulators.iter().flat_map(|sum| &sum.products));
    domain.batch.len() <= MAX_BATCH_RANK
        && domain.rows.max(domain.columns) <= MAX_EXTENT
        && products.all(|product| product.depth <= MAX_EXTENT && operands::instruction_types(product).is_some())
}

pub(super) fn plan(planner: &mut Planner, program: &Program) -> Result<Outcome, PlanError> {
    let arrangement = match Arrangement::of(program) {
        Ok(arrangement) => arrangement,
        Err(apart) => {
            return planner.cut_accumulators(
                program,
                |position| position == apart,
                "these products share no main loop",
            );
        }
    };
    let operands = match Operands::new(program, &arrangement) {
        Ok(operands) => operands,
        Err(operand) => {
            let reason = "TMA needs an operand's address and strides to be multiples of 16 bytes";
            return Ok(Outcome::replaced_by(program.repack(operand, planner.workspace, reason)?));
        }
    };

    // The number of parts changes no register or byte, so any will do until a schedule is chosen.
    let (reach, pipeline) = (Reach::of(program), planner.pipeline(program)?);
    let probe = reach.defer(program, [1, 1], &mut Workspace::default())?.swap_remove(0);
    let search = Search { program: &probe, operands: &operands, reach, pipeline, limits: planner.problem.limits };
    let candidates = match search.candidates() {
        Ok(candidates) => candidates,
        Err(Some(violation)) if pipeline != Pipeline::default() => return Err(violation.into()),
        Err(_) => {
            return planner.cut_accumulators(program, |_| true, "no tile or cluster holds what the epilogue combines");
        }
    };
    let model = Model::new(&search);
    let costed = candidates.iter().map(|candidate| (candidate, model.best_deal(candidate)));
    let (candidate, (deal, _)) = costed.min_by(|(_, a), (_, b)| a.1.total_cmp(&b.1)).expect("there is a candidate");

    let mut programs = reach.defer(program, deal.parts, planner.workspace)?;
    let launch = launch(planner, programs.remove(0), &operands, candidate, &deal, &model.tiling(candidate, &deal))?;
    Ok(Outcome { launch: Some(launch), remaining: programs })
}

fn launch(
    planner: &Planner,
    program: Program,
    operands: &Operands,
    candidate: &Candidate,
    deal: &Deal,
    tiling: &Tiling,
) -> Result<Launch, PlanError> {
    let (schedule, mut builder) = (&candidate.schedule, KernelBuilder::new(planner.graph));
    let phases =
        Phases::new(&program, candidate.layout.clone(), candidate.coverage).expect("the search tried this layout");
    builder.include("mainloop/wgmma.cuh");
    source::define_config(&program, operands, candidate, deal.run, &mut builder);
    epilogue::emit(&phases, &mut StagedTransfers::new(&candidate.staging, &phases), &mut builder);
    tiling.pass(&mut builder)?;

    let ([rows, columns], [down, across]) = (schedule.tile, schedule.cluster);
    let geometry = Geometry {
        blocks: deal.clusters as u32 * down * across,
        threads: THREADS,
        cluster: down * across,
        shared_bytes: schedule.shared_bytes(candidate.epilogue_bytes()),
        launches_early: true,
        resident_blocks: 1,
    };
    let body = String::from("wgmma_main_loop<Config>(args, [&](auto& block) { run_tiles(args, block); });");
    let kernel = builder.finish(&body.into(), geometry);

    let consumers = if schedule.consumers == Consumers::PingPong { "ping-pong" } else { "cooperative" };
    let mut details = vec![
        ("main loop", format!("TMA and wgmma {}, {consumers}", source::instruction(operands, columns))),
        (
            "tile",
            format!("{rows}x{columns}x{}, {} stages, cluster {down}x{across}", operands.stage_depth(), schedule.stages),
        ),
        ("epilogue", format!("sweeps: {}; {}", phases.sweep_count(), candidate.staging.describe())),
    ];
    details.extend(phases.reduction_scope().map(|scope| ("reductions", format!("within {scope}"))));
    details
        .extend((candidate.coverage == Coverage::Walk).then(|| ("running state", format!("over {} tiles", deal.run))));
    Ok(Launch { program, kernel: Some(kernel), details })
}
