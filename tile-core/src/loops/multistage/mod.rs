//! The main loop on `mma.sync` and MFMA, and on their sparse forms.

mod candidate;
mod cost;
pub(super) mod instruction;
pub(super) mod operands;
pub(super) mod source;

use std::sync::Arc;

use super::formula::Formulas;
use super::grid::Grid;
use super::interface::{Offer, Request, Rewrite, Variant, Works};
use super::model::Model;
use super::sizes::Sizes;
use crate::PlanError;
use crate::emit::{KernelBuilder, Template, Work};
use crate::epilogue::Phases;
use crate::layout::Layout;
use crate::program::{Source, VECTOR_BYTES};
use crate::schedule::Pipeline;
use crate::schedule::multistage::Schedule;
use crate::target::{Instruction, Selection};
use candidate::{Candidate, Search, Setting};
use operands::Operands;

/// The places of a computed operand are counted in 32 bits.
const LONGEST_COMPUTED: usize = 1 << 30;
const UNALIGNED: &str = "wide loads need an operand's address and strides to be multiples of 16 bytes";

pub fn offer(request: &Request) -> Result<Offer, PlanError> {
    let Request { program, reductions, pipeline, card, .. } = *request;
    // Beside wgmma, this loop is only worth its narrow loads, which save the launch and the traffic of a copy.
    let reads_in_place = card.features.warpgroup_mma;
    if reads_in_place && !request.could_skip_copy() || !instruction::accepts(program, &card, &pipeline) {
        pipeline.mma.map(|selection| instruction::check_pinned(selection, program, &card)).transpose()?;
        return Ok(Offer::Declined);
    }
    let longest = program.domain.rows.max(program.domain.columns).max(program.accumulators[0].depth());
    if program.computed_side().is_some() && longest > LONGEST_COMPUTED || program.row_sums() > 0 {
        return Ok(Offer::Declined);
    }
    let mut choice = match instruction::choose(request)? {
        Ok(choice) => choice,
        Err(rewrite) => return Ok(Offer::After(rewrite)),
    };
    let operands = match Operands::new(program, &request.segments, if reads_in_place { 1 } else { VECTOR_BYTES }) {
        Ok(operands) => operands,
        Err(_) if reads_in_place => return Ok(Offer::Declined),
        Err(operand) => return Ok(Offer::After(Rewrite::repack(program, operand, UNALIGNED))),
    };
    choice.interleaves &=
        operands.segments.iter().all(|segment| segment.sides[1].k_major) && program.computed_side() != Some(1);
    if reads_in_place {
        // Adjacent lanes should store adjacent columns: one each if the operands are swapped, else two, or four interleaved.
        let outputs = program.stores.iter().map(|store| &store.access).filter(|access| access.depends_on(Source::Row));
        let width = outputs.filter_map(|access| access.vector_width(Source::Column)).min().unwrap_or(4);
        (choice.swapped, choice.interleaves) = (width == 1, choice.interleaves && width >= 4);
    }

    let setting = Arc::new(Setting::new(request, choice, operands));
    let formulas =
        program.computed_side().map(|side| Formulas::new(program, side, request.segments.parts()[side], false));
    let tiles = match (Search { request, setting: &setting, formulas }).candidates() {
        Ok(tiles) => tiles,
        Err(_) if reads_in_place => return Ok(Offer::Declined),
        Err(Some(violation)) if pipeline.tile.is_some() || !reductions.holds_rows => return Err(violation.into()),
        Err(_) => Vec::new(),
    };
    let variant = |candidate: Candidate| Multistage {
        grid: Grid::new(&candidate.layout, reductions, &card),
        setting: setting.clone(),
        candidate,
    };
    let cut = Rewrite::cut_all("no tile holds what the epilogue combines");
    Ok(Offer::of(tiles.into_iter().map(|tile| tile.into_iter().map(variant).collect()), Offer::After(cut)))
}

struct Multistage {
    setting: Arc<Setting>,
    candidate: Candidate,
    grid: Grid,
}

impl Variant for Multistage {
    fn layout(&self) -> &Layout {
        &self.candidate.layout
    }

    fn name(&self) -> String {
        let Schedule { instruction, tile: [rows, columns], depth, stages, warps: [down, across], .. } =
            self.candidate.schedule;
        format!("m{}k{} {rows}x{columns}x{depth} s{stages} w{down}x{across}", instruction.m, instruction.k)
    }

    fn divisions(&self, sizes: &Sizes, _: f64) -> Works {
        let Self { setting, candidate, grid } = self;
        let Some(whole) = grid.work(sizes) else { return Works::new() };
        // The items that run together form a square, which needs the least of the operands.
        let together = grid.sms * candidate.resident_blocks as usize;
        let whole = Work { band: (together * grid.tile[0] / (grid.tile[1] * whole.walk)).isqrt(), ..whole };
        let stages = sizes.depths.iter().map(|depth| depth.div_ceil(candidate.schedule.depth as usize)).sum();
        grid.divisions(whole, sizes, setting.splits, stages, candidate.resident_blocks)
    }

    fn model(&self) -> &'static Model {
        &cost::MODEL
    }

    fn time(&self, sizes: &Sizes, work: &Work, coefficients: &[f64]) -> f64 {
        cost::time(&self.setting, &self.candidate, sizes, work, coefficients)
    }

    fn least_time(&self, sizes: &Sizes) -> f64 {
        cost::least_time(&self.setting, &self.candidate, sizes)
    }

    fn pinned(&self, work: &Work) -> Option<Pipeline> {
        let schedule = self.candidate.schedule;
        let (Instruction { target, family, operands, m, n, tf32, .. }, [rows, columns]) =
            (schedule.instruction, schedule.tile);
        // No selector names AMD's TF32 instructions.
        let mma = (!tf32).then_some(Selection { family, operands, shape: [m, n] });
        let splits = (work.splits > 1).then_some(work.splits as u32);
        let tiled = Pipeline::on(target).tile([rows, columns, schedule.depth]).stages(schedule.stages);
        (target == self.setting.card.target).then_some(Pipeline { mma, splits, ..tiled })
    }

    fn write(&self, phases: &Phases, builder: KernelBuilder) -> Template {
        source::write(&self.setting, &self.candidate, phases, builder)
    }
}
