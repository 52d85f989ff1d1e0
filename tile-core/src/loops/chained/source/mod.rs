//! Writes a kernel around `device/mainloop/chained.cuh` or `chained_multistage.h`, and the one that merges the parts of a split.

mod bodies;
mod config;
mod hopper;
mod multistage;

use super::schedule::{MainLoop, Schedule};
use crate::emit::{Code, Geometry, KernelBuilder, Template, emit};
use crate::epilogue::{self, Coverage, Phases};
use crate::loops::fixup;
use crate::loops::grid::source::GridBlock;
use crate::loops::reductions::Edges;
use crate::program::Chain;
use crate::target::Card;
use crate::transfer::direct::Direct;

/// The builder's classes are the programs of a chain `like` this one, then its summaries, then any counter's. If the keys
/// are split, the outer program only stores each part.
pub fn write(schedule: &Schedule, like: &Chain, promotes: bool, mut builder: KernelBuilder) -> Template {
    let (own, others) = builder.classes().split_at(like.programs.len());
    let (summaries, counter) = others.split_at(others.len() - usize::from(schedule.has_counter()));
    let chain = &like.of(own.to_vec());
    let survey = chain.survey(&schedule.masks, schedule.keys as usize, summaries);
    builder.pass_size("keys", |call| call.programs[Chain::FEEDER].domain.columns);
    bodies::emit(schedule, chain, &survey, &mut builder);
    let mut members = config::shared_members(schedule, chain, survey.rows.stores.len(), promotes, &mut builder);
    let (geometry, main_loop) = match &schedule.main_loop {
        MainLoop::Hopper(rings) => hopper::define(schedule, rings, chain, counter.first(), &mut builder, &mut members),
        MainLoop::Multistage(stages) => multistage::define(schedule, stages, chain, &mut builder, &mut members),
    };
    emit!(builder.definitions, "struct Config {{");
    builder.definitions.append(&members);
    emit!(builder.definitions, "}};\n");

    let &Schedule { rows, keys, head_sizes: [key, value], .. } = schedule;
    let mut details = vec![
        ("main loop", format!("{main_loop}, two products chained")),
        ("tile", format!("{rows} rows by {keys} keys, with keys of {key} and values of {value}")),
    ];
    let hiding = schedule.masks.iter().filter(|mask| mask.hides).count();
    let masks = format!("{}, of which {hiding} skip the blocks that they hide", schedule.masks.len());
    details.extend((!schedule.masks.is_empty()).then_some(("masks", masks)));
    details
        .extend(chain.is_lazy().then(|| ("softmax", "lazy: the maximum moves only for a score well above it".into())));
    details.extend(schedule.packed.map(|dimension| ("shares keys", format!("along batch dimension {dimension}"))));
    details.extend(chain.summed.map(|dimension| ("sums entries", format!("along batch dimension {dimension}"))));
    let [scores, sums] = chain.parts();
    details.extend((scores * sums > 1).then(|| ("parts", format!("{scores} of scores, and {sums} of sums"))));
    let body = String::from("chained_main_loop<Config>(args);");
    builder.finish(&body.into(), geometry, details)
}

/// The builder's classes are those of the chain's outer program, and of the one that stored the parts.
pub fn write_merge(chain: &Chain, edges: Edges, card: &Card, mut builder: KernelBuilder) -> Template {
    let (layout, step, merging) = (fixup::layout(card), [1, 4], chain.merging(&builder.classes()[1]));
    let phases = &Phases::new(&merging, layout.clone(), Coverage::Tile).expect("merging is element-wise");
    builder.include("mainloop/merge.h");
    builder.pass_count("parts", |call| call.work.stages);
    epilogue::emit_body("merging", phases, &mut Direct { phases, step }, &mut builder);
    let phases =
        &edges.phases(builder.class(), &layout).expect("keys are split only if the epilogue suits this layout");
    epilogue::emit(phases, &mut Direct { phases, step }, &mut builder);

    let (grid, mut code) = (GridBlock::define(phases, card, false, 0, &mut builder), Code::default());
    emit!(code, "\nstruct Config {{");
    config::alias("Merging", "merging", &mut code);
    config::define_states(chain, &mut code);
    emit!(code, "}};");
    builder.definitions.append(&code);
    let geometry = Geometry { shared_bytes: phases.exchange_bytes(), ..Geometry::of(layout.threads()) };
    let details = vec![("pipeline", "merges the parts of the keys, then runs the epilogue".into())];
    grid.finish(phases, Some("MergeBlock<Shape, Config, Arguments>"), geometry, details, builder)
}
