//! The main loop that uses no tensor cores, which serves every element type on every GPU.

mod cost;
mod schedule;
mod source;

use super::grid::Grid;
use super::interface::{Offer, Request, Rewrite, Variant, Works};
use super::model::Model;
use super::sizes::Sizes;
use crate::PlanError;
use crate::element::ElementType;
use crate::emit::{KernelBuilder, Template, Work};
use crate::epilogue::Phases;
use crate::layout::Layout;
use crate::program::{Access, Accumulator, Product};
use crate::schedule::Pipeline;
use crate::schedule::simt::{MAX_ACCUMULATOR_REGISTERS, Schedule};
use schedule::{PAIRED_REGISTERS, Simt};

/// The tiles that the planner chooses from, each with its depth. A large tile has no registers for deep stages, and a
/// small one needs them to keep enough loads in flight.
const TILES: [([u32; 2], u32); 9] = [
    ([256, 128], 8),
    ([128, 128], 8),
    ([128, 64], 16),
    ([64, 128], 16),
    ([64, 64], 16),
    ([64, 32], 32),
    ([32, 64], 32),
    ([32, 32], 32),
    ([16, 16], 64),
];

pub fn offer(request: &Request) -> Result<Offer, PlanError> {
    let Request { program, reductions, card, .. } = *request;
    if program.computed_side().is_some() {
        return Ok(Offer::Declined);
    }
    let needed = [
        (program.products().any(Product::is_scaled), Rewrite::Unscale),
        (program.products().any(|product| product.gathered.is_some()), Rewrite::Ungather),
        (program.operands().any(Access::is_sparse), Rewrite::Densify),
    ];
    if let Some((_, rewrite)) = needed.into_iter().find(|&(is_needed, _)| is_needed) {
        return Ok(Offer::After(rewrite));
    }

    let (sum, limit) = (program.accumulators[0].element, card.limits.shared_bytes);
    let schedule =
        |tile, depth| Schedule { tile, depth, parts: request.segments.parts(), sum_bytes: sum.bytes() as u32 };
    let schedules: Vec<Schedule> = if let Some([rows, columns, depth]) = request.pipeline.tile {
        let pinned = schedule([rows, columns], depth);
        pinned.check(limit)?;
        vec![pinned]
    } else {
        // Only a plain epilogue fits beside the most accumulators, and only with operands of one word.
        let is_light = sum.bytes() == 4 && program.reductions().next().is_none();
        let most = if is_light { MAX_ACCUMULATOR_REGISTERS } else { PAIRED_REGISTERS };
        let all = TILES.into_iter().map(|(tile, depth)| schedule(tile, depth));
        all.filter(|schedule| schedule.check(limit).is_ok() && schedule.registers() <= most).collect()
    };
    let variant = |schedule: Schedule| {
        let layout = schedule::layout(&schedule, card.lanes());
        let phases = Phases::new(program, layout.clone(), reductions.coverage()).ok()?;
        let fits = phases.exchange_bytes() + schedule.shared_bytes() <= limit;
        (fits && request.bounds.held_columns <= schedule.tile[1] as usize).then(|| Simt {
            schedule,
            grid: Grid::new(&layout, reductions, &card),
            layout,
            resident_blocks: schedule::resident_blocks(&phases, &schedule),
            sums_in_blocks: sum == ElementType::F32 && request.bounds.depth > Accumulator::LONGEST_CHAIN,
            splits: request.splits,
            card,
        })
    };
    let cut = Rewrite::cut_all("no tile of the product holds what its epilogue needs");
    Ok(Offer::of(schedules.into_iter().filter_map(variant).map(|variant| vec![variant]), Offer::After(cut)))
}

impl Variant for Simt {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn name(&self) -> String {
        let Schedule { tile: [rows, columns], depth, .. } = self.schedule;
        format!("simt {rows}x{columns}x{depth}")
    }

    fn divisions(&self, sizes: &Sizes, _: f64) -> Works {
        let Some(whole) = self.grid.work(sizes) else { return Works::new() };
        let stages = sizes.depths.iter().map(|whole| whole.div_ceil(self.schedule.depth as usize)).sum();
        self.grid.divisions(
            Work { banded_axis: 0, band: 16, ..whole },
            sizes,
            self.splits,
            stages,
            self.resident_blocks,
        )
    }

    fn model(&self) -> &'static Model {
        &cost::MODEL
    }

    fn time(&self, _: &Sizes, work: &Work, coefficients: &[f64]) -> f64 {
        cost::time(self, work, coefficients)
    }

    fn pinned(&self, _: &Work) -> Option<Pipeline> {
        None
    }

    fn write(&self, phases: &Phases, builder: KernelBuilder) -> Template {
        source::write(self, phases, builder)
    }
}
