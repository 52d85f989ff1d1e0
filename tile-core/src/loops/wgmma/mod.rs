//! Hopper's main loop, on TMA and wgmma.

mod candidate;
mod cost;
pub(super) mod operands;
mod scheduler;
mod skew;
pub(super) mod source;
pub(super) mod staging;
pub(super) mod tensor_map;
mod windows;

use std::sync::Arc;

pub use operands::unaddressable_operand;
pub use skew::rows_are_in_step;

use super::interface::{Offer, Orders, Request, Rewrite, Variant, Works};
use super::model::Model;
use super::scales;
use super::sizes::Sizes;
use crate::PlanError;
use crate::emit::{KernelBuilder, Template, Work};
use crate::epilogue::Phases;
use crate::layout::Layout;
use crate::program::{Program, Source};
use crate::schedule::hopper::{STAGE_DEPTH_BYTES, Schedule};
use crate::schedule::{Consumers, Pipeline};
use candidate::{Search, Wgmma};
use cost::MODEL;
use operands::Operands;
use scheduler::Scheduler;
use tensor_map::{MAX_BATCH_RANK, MAX_EXTENT};

/// Whether wgmma has an instruction for each of a program's products, and TMA can address its domain.
fn accepts(program: &Program) -> bool {
    let (domain, mut all_scales) =
        (&program.domain, program.products().flat_map(|product| product.scales.iter().flatten()));
    domain.batch.len() <= MAX_BATCH_RANK
        && domain.rows.max(domain.columns) <= MAX_EXTENT
        && program.products().all(|product| product.depth <= MAX_EXTENT && operands::type_names(product).is_some())
        && all_scales.all(|all| scales::is_constant_over(all, Source::Depth, STAGE_DEPTH_BYTES))
}

pub fn offer(request: &Request) -> Result<Offer, PlanError> {
    let Request { program, pipeline, card, .. } = *request;
    if !card.features.warpgroup_mma || !accepts(program) {
        return Ok(Offer::Declined);
    }
    // The part of K is one more batch dimension.
    if request.splits.is_some() && program.domain.batch.len() == MAX_BATCH_RANK {
        return Ok(Offer::Tiles(Vec::new()));
    }
    let Ok(operands) = Operands::new(program, &request.segments, request.needs_promotion()) else {
        return Ok(Offer::After(Rewrite::Realign));
    };
    // Swapped tiles read their column vectors with no guard against columns before the first.
    let may_skew = request.bounds.rows_in_step && pipeline.swapped != Some(true) && operands.computed.is_none();
    let skewed = may_skew.then(|| operands.skewed(program)).flatten();
    let mut searches: Vec<_> = operands.depths().map(|operands| Search::new(request, operands, pipeline)).collect();
    searches.extend(skewed.map(|operands| Search::new(request, operands, pipeline.swapped(false))));

    let (mut tiles, mut refusal) = (Vec::new(), None);
    for search in searches.into_iter().map(Arc::new) {
        match search.candidates() {
            Ok(candidates) => tiles.extend(candidates.into_iter().map(|candidate| Wgmma::each(&search, candidate))),
            Err(violation) => _ = refusal.get_or_insert(violation),
        }
    }
    match refusal.flatten() {
        Some(violation) if tiles.is_empty() && pipeline != Pipeline::default() => Err(violation.into()),
        _ => {
            Ok(Offer::of(tiles, Offer::After(Rewrite::cut_all("no tile or cluster holds what the epilogue combines"))))
        }
    }
}

impl Variant for Wgmma {
    fn layout(&self) -> &Layout {
        &self.candidate.layout
    }

    fn name(&self) -> String {
        let Schedule { tile: [rows, columns], stages, cluster: [down, across], consumers, swapped, .. } =
            self.schedule();
        let traits = [
            (consumers == Consumers::PingPong, " pingpong"),
            (swapped, " swapped"),
            (self.search.operands.classes() > 1, " skewed"),
        ];
        let traits: String = traits.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
        let operands = &self.search.operands;
        let depth = operands.computed.map(|_| format!("x{}", operands.stage_depth())).unwrap_or_default();
        format!("wgmma {rows}x{columns}{depth} s{stages} c{down}x{across}{traits}")
    }

    fn divisions(&self, sizes: &Sizes, limit: f64) -> Works {
        Scheduler::new(self, sizes, MODEL.fitted).hopeful_divisions(limit)
    }

    fn orders(&self, sizes: &Sizes, work: &Work) -> Orders {
        Scheduler::new(self, sizes, MODEL.fitted).orders(work)
    }

    fn model(&self) -> &'static Model {
        &MODEL
    }

    fn time(&self, sizes: &Sizes, work: &Work, coefficients: &[f64]) -> f64 {
        Scheduler::new(self, sizes, coefficients).time(work)
    }

    fn least_time(&self, sizes: &Sizes) -> f64 {
        Scheduler::new(self, sizes, MODEL.fitted).least_time()
    }

    fn is_typical(&self) -> bool {
        self.blocks() == 2 || self.candidate.clusters.len() <= 2
    }

    fn pinned(&self, work: &Work) -> Option<Pipeline> {
        let Schedule { tile: [rows, columns], stages, cluster, consumers, swapped, .. } = self.schedule();
        let tiled = Pipeline::on(self.search.card.target).tile([rows, columns, self.search.operands.stage_depth()]);
        let tiled = Pipeline { band: Some((work.banded_axis, work.band as u32)), ..tiled };
        Some(tiled.stages(stages).cluster(cluster).consumers(consumers).swapped(swapped).splits(work.splits as u32))
    }

    fn write(&self, phases: &Phases, builder: KernelBuilder) -> Template {
        source::write(self, phases, builder)
    }
}
