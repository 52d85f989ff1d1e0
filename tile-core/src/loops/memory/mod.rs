//! Kernels with no product: element-wise kernels, transposes and row kernels.
//!
//! This is the planner's last resort, so it accepts any such program on any GPU. Rules choose its schedules, not a model.

mod crosswise;
mod descent;
mod dimensions;
mod finishing;
mod lines;
mod lookahead;
mod residency;
mod schedule;
mod shape;
mod simpler;
mod source;
mod staging;
mod traffic;
mod widths;

pub use crosswise::check_padding;
pub use schedule::{Chosen, Schedule};
pub use source::write;

use super::grid::Grid;
use super::reductions::{Edges, Reductions};
use super::sizes::Sizes;
use crate::PlanError;
use crate::emit::Work;
use crate::epilogue::Phases;
use crate::graph::Over;
use crate::layout::Layout;
use crate::program::{LookupKind, Program, ValueOp, Workspace};
use crate::schedule::{Key, Pipeline, Violation};
use crate::target::Card;
use lines::Duty;
use shape::Shape;
use simpler::SCANNED_GROUPS;
use staging::Staging;
use traffic::{COLUMNS, LINE_BYTES, ROWS, Stream, Traffic};

/// The fewest tiles that are worth a partial result, and so a second launch.
const PART_TILES: usize = 4;
/// A tile whose rows have fewer bytes leaves parts of most cache lines to its neighbours.
const SHORT_RUN_BYTES: u32 = 2 * LINE_BYTES;
/// The most tiles that may come between such neighbours.
const MOST_TILES_BETWEEN: usize = 24;

pub enum Choice {
    Launch(Box<Chosen>),
    /// Simpler programs that do the work of one for which no layout was found.
    Instead(Vec<Program>),
}

/// A layout with its name, its step and its shape, as a [`Schedule`] has them.
type Candidate = (&'static str, Layout, [u32; 2], Option<Shape>);

pub fn choose(
    program: Program,
    pipeline: &Pipeline,
    card: &Card,
    workspace: &mut Workspace,
) -> Result<Choice, PlanError> {
    let reductions = Reductions::of(&program);
    if let Some(chosen) = finishing::choose(&program, reductions, card, workspace) {
        return Ok(Choice::Launch(Box::new(chosen)));
    }
    // A block can walk along rows with a running state, but not down columns.
    let turns = reductions.over_rows && !reductions.over_columns && pipeline.iterator.is_none();
    let turned = turns.then(|| program.transposed()).flatten();
    let reductions = turned.as_ref().map_or(reductions, Reductions::of);
    let mut program = dimensions::simplified(turned.unwrap_or(program));
    let is_row_kernel = reductions.over_columns && pipeline.iterator.is_none();
    if is_row_kernel {
        widths::forget_partial_alignment(&mut program);
    }
    let (sizes, traffic, temporaries) = (Sizes::of(&program), Traffic::of(&program), workspace.temporaries().len());

    let descends = descent::is_wanted(&program, reductions, &traffic);
    for (name, layout, step, shape) in candidates(&program, &traffic, descends, pipeline, card)? {
        let overlap = shape.map_or(0, |shape| Staging::overlap(&program, &shape));
        let grid = Grid { overlap: overlap as usize, part_tiles: PART_TILES, ..Grid::new(&layout, reductions, card) };
        let Some(work) = grid.work(&sizes) else { continue };
        let work = Work { pads_columns: work.pads_columns || is_row_kernel, ..work };
        let work = if descends && shape.is_some() {
            descent::work(work, &program, &layout, card)?.unwrap_or(work)
        } else {
            work
        };
        let programs = reductions.defer(program.clone(), work.parts, workspace)?;
        let (first, edges) = (&programs[0], Edges::of(&programs[0], &work));
        let Some(phases) = edges.phases(first, &layout).filter(|phases| residency::has_room(phases, card)) else {
            workspace.truncate(temporaries);
            continue;
        };
        let traffic = if programs.len() > 1 { Traffic::of(first) } else { traffic };
        let work = ordered(work, &phases, &traffic, card);
        let throttle_bytes = residency::throttle_bytes(&phases, &traffic, card);
        let shortest = if is_row_kernel { *widths::served(&traffic).start() } else { usize::MAX };
        let staging = |access, stored| {
            Some(Staging::new(&first.domain, &shape?, access, stored)?.for_lengths_from(shortest, &shape?))
        };
        let of_loads = first.loads().map(|load| staging(load, false)).collect();
        let stagings = [of_loads, first.stores.iter().map(|store| staging(&store.access, true)).collect()];
        let schedule = Schedule { name, layout, step, shape, edges, overlap, stagings };
        return Ok(Choice::Launch(Box::new(Chosen { class: first.class(), programs, schedule, work, throttle_bytes })));
    }
    if let Some([rows, columns]) = pipeline.iterator.map(|map| map.tile()) {
        let message = "the thread map's tile of {}x{} cannot hold this kernel's reductions and swaps";
        return Err(Violation::new(Key::Iterator, message, &[rows, columns]).into());
    }
    simpler::programs(&program, &traffic, card, workspace).map(Choice::Instead)
}

/// The layouts to try, best first.
fn candidates(
    program: &Program,
    traffic: &Traffic,
    descends: bool,
    pipeline: &Pipeline,
    card: &Card,
) -> Result<Vec<Candidate>, PlanError> {
    let reductions = Reductions::of(program);
    let named = |name, shape: Shape| (name, shape.layout(), shape.step(), Some(shape));
    if let Some(map) = pipeline.iterator {
        let layout = map.layout(card.lanes());
        let step = [layout.rows.registers(), layout.columns.registers()];
        return Ok(vec![("iterator", layout, step, None)]);
    }
    let duty = match descends {
        true => Duty::Descent,
        false if program.tops().any(|(_, top)| top.is_long(program)) => Duty::Counting,
        false => Duty::None,
    };
    if reductions.holds_rows {
        // A row may still fit where the listed width does not.
        let listed = widths::listed(traffic);
        let shapes = [&listed, traffic].into_iter().flat_map(|traffic| lines::whole_rows(traffic, duty, card));
        // A top cannot be cut, and a short scan cannot be taken in groups.
        let (width, has_top) = (traffic.extents[COLUMNS], program.tops().next().is_some());
        let is_short = program.ordered_runs().next().is_some() && width <= SCANNED_GROUPS[traffic.major_axis()];
        let last = (has_top || is_short).then(|| lines::plain_row(width, card)).flatten();
        return Ok(shapes.chain(last).map(|shape| named("rows", shape)).collect());
    }
    if let Some(Over::Groups(width)) = program.ordered_runs().next() {
        let group = Traffic { extents: [traffic.extents[ROWS], width], ..traffic.clone() };
        let shapes = lines::whole_rows(&group, duty, card).into_iter().chain(lines::plain_row(width, card));
        return Ok(shapes.map(|shape| named("rows", shape)).collect());
    }
    let lookups = || {
        program
            .values
            .iter()
            .filter_map(|value| if let ValueOp::Lookup(lookup) = &value.op { Some(lookup) } else { None })
    };
    let best = if lookups().any(|lookup| matches!(lookup.kind, LookupKind::CountBelow(_))) {
        named("searches", lines::searching(traffic, reductions.over_columns, card))
    } else if pipeline.transpose || traffic.is_crosswise() {
        named("batched transpose", crosswise::transposing(traffic, pipeline, card)?)
    } else if reductions.over_columns && !reductions.over_rows {
        named("rows", lines::folding(&widths::listed(traffic), card))
    } else {
        let summing = lines::summing(traffic, card).filter(|_| lookups().next().is_some() && !reductions.over_rows);
        named("element-wise", summing.unwrap_or(lines::tiled(traffic, card, reductions.over_rows)))
    };
    Ok(vec![best, named("element-wise", lines::smallest(card))])
}

/// `work`, with the axis along which tiles follow each other, and its prefetch. Along the input's lines, tiles keep DRAM's
/// pages open, and L2 gathers the stores anyway. Misaligned stores need their neighbours soon, though, so then tiles
/// follow the output's, unless that would cost a prefetch and the neighbours come soon enough.
fn ordered(work: Work, phases: &Phases, traffic: &Traffic, card: &Card) -> Work {
    let inputs = lookahead::inputs(phases, card);
    let along = |axis: usize| Work {
        banded_axis: 1 - axis,
        band: 1,
        prefetch: lookahead::distances(phases, &inputs, axis, card),
        ..work
    };
    let first = |stored| traffic.streams.iter().find(|stream| stream.stored == stored);
    let input_axis = first(false).map_or(COLUMNS, |input| input.axis);
    let (along_input, is_split) =
        (along(input_axis), |stream: &Stream| stream.stored && stream.width < stream.widest());
    let Some(output) = first(true).filter(|_| traffic.streams.iter().any(is_split)) else { return along_input };
    let tile = [phases.layout.rows.extent(), phases.layout.columns.extent()];
    let can_wait = tile[output.axis] * output.element_bytes >= SHORT_RUN_BYTES
        || traffic.extents[input_axis] <= MOST_TILES_BETWEEN * tile[input_axis] as usize;
    if can_wait && along_input.prefetch.is_some() { along_input } else { along(output.axis) }
}
