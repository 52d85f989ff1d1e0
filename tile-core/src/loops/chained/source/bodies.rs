//! Writes a body for each program that the loop runs.

use crate::emit::KernelBuilder;
use crate::epilogue::{self, Coverage, Phases, Request, Transfer, Transfers};
use crate::layout::{Digits, Layout};
use crate::loops::chained::hopper::Matrices;
use crate::loops::chained::schedule::{MainLoop, Schedule};
use crate::loops::wgmma::source::transfers::StagedTransfers;
use crate::program::chain::Survey;
use crate::program::{Chain, Program, Source};
use crate::transfer::direct::{self, Direct, Timing};

/// The namespaces of the programs that give the keys' lines, and the values'.
pub const LINES: [&str; 2] = ["key_lines", "value_lines"];
/// The most columns of its scores that a thread works on at once, and those of its sums.
const STEPS: [u32; 2] = [16, 8];
/// Outputs beyond this size would not stay in L2, and would only push out the keys and values.
const STREAMED_POINTS: f64 = 12e6;

/// Moves a feeder's tensors straight to registers, but for the matrices that Hopper's loop has put in shared memory.
struct FeederTransfers<'a> {
    phases: &'a Phases<'a>,
    matrices: Option<&'a Matrices>,
}

impl Transfers for FeederTransfers<'_> {
    fn step(&self) -> [u32; 2] {
        let columns = self.matrices.map_or(STEPS[0], |matrices| matrices.width / 4);
        [self.phases.layout.rows.registers(), self.phases.layout.columns.registers().min(columns)]
    }

    fn transfer(&mut self, request: &Request, builder: &mut KernelBuilder) -> Option<Transfer> {
        let Request { access, element, fragment, .. } = *request;
        let Some(matrices) = self.matrices.filter(|matrices| matrices.loads.contains(access)) else {
            return direct::transfer(self.phases, self.step(), request, Timing::EachStep, builder);
        };
        builder.include("staging/box.cuh");
        let (width, offset) = (matrices.width, matrices.offset(access, self.phases.layout.columns.extent()));
        let place = format!("block.matrices() + {offset} + Columns::offset(j0) * SLAB_ROWS * sizeof({element})");
        let step = format!("StagedBox<{element}, {width}, false>{{{place}, block.lane}}.read({fragment});").into();
        Some(Transfer { step, ..Transfer::default() })
    }
}

/// A program whose columns are the keys.
fn over_keys(program: &Program, layout: Layout) -> Phases<'_> {
    let mut phases = Phases::new(program, layout, Coverage::Tile).expect("the feeder's layout was tried on its class");
    phases.column_end = "args.keys";
    phases
}

pub fn emit(schedule: &Schedule, chain: &Chain, survey: &Survey, builder: &mut KernelBuilder) {
    let lines =
        LINES.into_iter().zip(chain.lines).filter_map(|(name, lines)| Some((name, &chain.programs[lines?.program])));
    for (name, program) in
        [("survey_of_rows", &survey.rows), ("survey_of_block", &survey.block)].into_iter().chain(lines)
    {
        let phases = &over_keys(program, Layout { rows: Digits::new([]), columns: Digits::new([]) });
        epilogue::emit_body(name, phases, &mut Direct { phases, step: [1, 1] }, builder);
    }

    let rings = if let MainLoop::Hopper(rings) = &schedule.main_loop { Some(rings) } else { None };
    let matrices = rings.map(|rings| &rings.matrices);
    // The quick feeder takes only whole blocks, so its loads need no guards.
    let (quick, masked) = (chain.quick(&schedule.masks), chain.masked());
    for (name, program, end) in [("quick_feeder", &quick, "column + (1 << 16)"), ("feeder", &masked, "args.keys")] {
        // The plan lists the sweeps of the feeder as it is written, and then those of the epilogue.
        builder.sweeps.clear();
        let mut phases = over_keys(program, schedule.layouts[0].clone());
        (phases.pads_columns, phases.merges_sums, phases.column_end) = (false, false, end);
        epilogue::emit_body(name, &phases, &mut FeederTransfers { phases: &phases, matrices }, builder);
    }

    let phases = &Phases::new(chain.outer(), schedule.layouts[1].clone(), Coverage::Tile).expect("it was tried too");
    // A split's parts have one more dimension than TMA may.
    if let Some(rings) = rings.filter(|_| !is_split(chain)) {
        builder.pass_count("streams_outputs", |call| (call.domain().points() > STREAMED_POINTS).into());
        epilogue::emit(phases, &mut StagedTransfers::new(&rings.staging, phases, None), builder);
    } else {
        epilogue::emit(phases, &mut Direct { phases, step: [phases.layout.rows.registers(), STEPS[1]] }, builder);
    }
}

/// Whether the outer program only stores the parts of a split.
pub fn is_split(chain: &Chain) -> bool {
    chain.outer().stores[0].access.depends_on(Source::DepthPart)
}
