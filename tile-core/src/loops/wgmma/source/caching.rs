//! Passes what a launch sends to L2 ahead of time, and what it keeps from staying there.

use crate::emit::{Call, KernelBuilder, Work};
use crate::loops::sizes::Sizes;
use crate::loops::wgmma::candidate::Wgmma;
use crate::loops::wgmma::cost::MODEL;
use crate::loops::wgmma::scheduler::Scheduler;

/// Tensors beyond this size would not stay in L2, and would only push out what could.
const STREAMED_BYTES: f64 = 25e6;
/// What a block sends to L2 while an earlier kernel ends; more would hold up its own first loads.
const PREFETCH_BYTES: u32 = 128 << 10;
const PREFETCH_STAGES: [u32; 2] = [4, 8];
/// Computing an operand is slower than loading it, so it gains more from an early first stage than from a full ring.
const COMPUTED_PREFETCH_STAGES: [u32; 2] = [2, 2];
/// How long it takes for two launches to start, one after the other.
const TWO_LAUNCHES_NANOSECONDS: f64 = 3500.0;

/// A function of a call, from one of its scheduler and its work.
fn scheduled<T>(variant: &Wgmma, value: fn(&Scheduler, &Work) -> T) -> impl Fn(&Call) -> T + use<T> {
    let variant = variant.clone();
    move |call| value(&Scheduler::new(&variant, &Sizes::of(call.program()), MODEL.fitted), call.work)
}

/// Passes whether the operands are to be the first to leave L2, and whether the outputs are.
pub fn pass_evictions(variant: &Wgmma, builder: &mut KernelBuilder) {
    builder
        .pass_count("streams_operands", scheduled(variant, |scheduler, work| streams_operands(scheduler, work).into()));
    let stored_bytes = variant.search.epilogue.stored_bytes;
    builder.pass_count("streams_outputs", move |call| (call.domain().points() * stored_bytes > STREAMED_BYTES).into());
}

/// Each operand is read in one go. Evicting it first pays if partial sums are waiting in L2, or the prefetched stages of
/// a launch beside this one.
fn streams_operands(scheduler: &Scheduler, work: &Work) -> bool {
    let bytes = scheduler.sizes.entries as f64 * scheduler.operand_bytes(scheduler.stages).iter().sum::<f64>();
    let leaves_room = 2 * work.clusters * scheduler.blocks() <= scheduler.search.card.sms();
    work.block_tiles() == 1 && bytes > STREAMED_BYTES && (work.splits > 1 || leaves_room)
}

/// Passes the device's `Prefetch` and returns true, if the first stages are sent to L2 while an earlier kernel ends.
pub fn pass_prefetch(variant: &Wgmma, builder: &mut KernelBuilder) -> bool {
    let program = builder.class();
    let prefetches = program.groups.is_none()
        && !program.has_depth_ranges()
        && !variant.search.operands.gathers
        && program.accumulators[0].products.len() == 1;
    if prefetches {
        builder.pass("prefetch", "Prefetch", scheduled(variant, prefetch));
    }
    prefetches
}

fn prefetch(scheduler: &Scheduler, work: &Work) -> [u32; 4] {
    let [down, across] = work.together();
    let turns = |side: usize, sharers: f64| match sharers < 2.0 {
        true => u32::from(!scheduler.search.operands.sides[side].sparse),
        false => 1 << (sharers as u32).ilog2(),
    };
    let stages = PREFETCH_BYTES / scheduler.candidate.schedule.stage_bytes();
    let [least, most] = if scheduler.candidate.computed.is_some() { COMPUTED_PREFETCH_STAGES } else { PREFETCH_STAGES };
    let stages = stages.clamp(least, most).min(work.stages as u32);
    // The next launch's prefetch only gains if it comes while memory is idle, after this one's last load. A short launch,
    // or one that a short one follows, gains more from having both started in time.
    let lead = TWO_LAUNCHES_NANOSECONDS / work.time();
    let share = if work.splits > 1 || lead > 0.5 { 1.0 - lead } else { 1.0 };
    [stages, turns(0, across), turns(1, down), (work.block_stages() as f64 * share) as u32]
}
