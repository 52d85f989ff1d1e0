//! Hopper's other way to multiply operands that TMA cannot address: `mma.sync` reads them where they are, with narrow
//! loads. That loop is slower than wgmma, but saves the launches and the traffic of aligned copies.

use super::candidate::{Candidate, Search};
use super::cost::Model;
use super::instruction::{self, Choice};
use super::launch;
use super::operands::{CHUNK_BYTES, Operands};
use crate::PlanError;
use crate::plan::gpu::{Outcome, Planner};
use crate::plan::products::{Arrangement, EpilogueCost, Reach};
use crate::plan::{Launch, Problem, fixup};
use crate::program::{Access, Product, Program, Source, Workspace};
use crate::schedule::Pipeline;
use crate::target::Target;

/// An H100's rates, for each microsecond.
const CYCLES: f64 = 1750.0;
const MEMORY_BYTES: f64 = 2.7e6;
const WGMMA_PRODUCTS: f64 = 330e6;
/// What wgmma's epilogue stores to outputs that TMA cannot address.
const UNALIGNED_STORE_BYTES: f64 = 0.95e6;
/// The stores of part of a sector that L2 takes. With more sums than this in a thread, too few warps run to reach it.
const PARTIAL_STORES: f64 = 90e3;
const MOST_STORED_SUMS: u32 = 64;
/// The microseconds that a launch adds, however little it does.
const LAUNCH: f64 = 1.6;
/// The depth from which wgmma's few tiles take a launch's time more, whether or not K is split.
const DEEP: usize = 512;
/// What the multistage model counts for a block's start, but overlaps the launch before it.
const OVERLAPPED: f64 = 1.6;
/// The numbers of parts that are tried for a K deeper than two stages.
const SPLITS: [usize; 12] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96];
const DEEPEST_WHOLE: usize = 256;
/// The microseconds that the launch which adds them up takes, and takes more for each.
const ADDING: f64 = 0.7;
const ADDED_PART: f64 = 0.08;

/// The launches that read a product's operands in place, if they can and that beats copying them.
pub fn plan_unaligned(
    planner: &mut Planner,
    program: &Program,
    arrangement: &Arrangement,
) -> Result<Option<Outcome>, PlanError> {
    let is_plain = |product: &Product| product.gathered.is_none() && product.scales == [None, None];
    if planner.pipeline(program)? != Pipeline::default()
        || program.groups.is_some()
        || !program.products().all(is_plain)
        || program.operands().any(|operand| operand.is_sparse() || operand.element.bytes() != 2)
    {
        return Ok(None);
    }
    let Ok(operands) = Operands::new(program, arrangement, 1) else { return Ok(None) };
    let mut ways = vec![fastest(planner, program, arrangement, &operands, &[1])?];
    if operands.segments.len() == 1 && operands.segments[0].depth > DEEPEST_WHOLE && planner.can_fix_up(program)? {
        let partials = fixup::partial_sums(program, 2, &mut Workspace::default())?;
        ways.push(fastest(planner, &partials, arrangement, &operands, &SPLITS)?);
    }
    let best = ways.into_iter().flatten().min_by(|a, b| a.microseconds.total_cmp(&b.microseconds));
    let Some(Way { choice, candidate, .. }) = best.filter(|way| way.microseconds < repacked(program, &operands)) else {
        return Ok(None);
    };

    let splits = candidate.splits;
    let partials = (splits > 1).then(|| fixup::partial_sums(program, splits, planner.workspace)).transpose()?;
    let cover = planner.cover(partials.as_ref().unwrap_or(program), &candidate.layout, 1)?;
    let cover = cover.expect("the search kept only tiles that are wide enough");
    // Any pin leads to wgmma, so a tuner can try that too.
    let alternatives = vec![Pipeline::on(Target::Sm90)];
    let launch = Launch { alternatives, ..launch(planner, &cover, &operands, &choice, &candidate)? };
    let Some(partials) = partials else { return Ok(Some(planner.accept(cover, launch))) };
    let mut outcome = planner.fix_up(program, &partials, splits)?;
    outcome.launches.insert(0, launch);
    Ok(Some(outcome))
}

struct Way {
    choice: Choice,
    candidate: Candidate,
    microseconds: f64,
}

/// The best way to run `program` with K in about one of these numbers of parts.
fn fastest(
    planner: &Planner,
    program: &Program,
    arrangement: &Arrangement,
    operands: &Operands,
    splits: &[usize],
) -> Result<Option<Way>, PlanError> {
    let as_ampere = Problem { target: Target::Sm80, ..planner.problem.clone() };
    let Ok(mut choice) = instruction::choose(program, &as_ampere, None)? else { return Ok(None) };
    // Adjacent lanes should store adjacent columns: one each if the operands are swapped, else two, or four interleaved.
    let width = outputs(program).filter_map(store_width).min().unwrap_or(4);
    choice.swapped = width == 1;
    choice.interleaves &= width >= 4 && operands.segments.iter().all(|segment| segment.sides[1].k_major);

    let (reach, pipeline) = (Reach::of(program), Pipeline::default());
    let probe = reach.defer(program, [1, 1], &mut Workspace::default())?.swap_remove(0);
    let (parts, alignments, limits) = (arrangement.parts(), operands.alignments(), planner.problem.limits);
    let search = Search { program: &probe, choice: &choice, parts, alignments, reach, pipeline, limits };
    let (model, depth) = (Model::new(&search), operands.segments[0].depth);
    let loading = sizes(program, operands).map(|(_, bytes)| bytes).sum::<f64>() / MEMORY_BYTES;
    let part_bytes = points(program) * EpilogueCost::of(program).bytes;

    let mut best: Option<(Candidate, f64)> = None;
    for mut candidate in search.candidates().into_iter().flatten().filter(|candidate| !candidate.spills) {
        let slowdown = if candidate.schedule.accumulator_registers() > MOST_STORED_SUMS { 1.5 } else { 1.0 };
        let least = loading.max(slowdown * storing(program));
        for &wanted in splits {
            candidate.splits = wanted;
            candidate.splits = depth.div_ceil(candidate.part_depth(depth));
            let running = model.cycles(&candidate) / CYCLES - OVERLAPPED;
            // Neither bound hides the other altogether.
            let mut time = running.max(least) + 0.15 * running.min(least);
            if wanted > 1 {
                time += ADDING + candidate.splits as f64 * (ADDED_PART + 2.0 * part_bytes / MEMORY_BYTES);
            }
            if (wanted > 1) == (candidate.splits > 1) && best.as_ref().is_none_or(|best| time < best.1) {
                best = Some((candidate.clone(), time));
            }
        }
    }
    Ok(best.map(|(candidate, microseconds)| Way { choice, candidate, microseconds }))
}

fn points(program: &Program) -> f64 {
    let domain = &program.domain;
    domain.batch.iter().chain([&domain.rows, &domain.columns]).map(|&extent| extent as f64).product()
}

/// The outputs that have an element for each of the product's.
fn outputs(program: &Program) -> impl Iterator<Item = &Access> {
    let accesses = program.stores.iter().map(|store| &store.access);
    accesses.filter(|access| access.depends_on(Source::Row) && access.depends_on(Source::Column))
}

/// The elements, up to a chunk, to which each row of an output is aligned, unless its rows are not contiguous.
fn store_width(access: &Access) -> Option<usize> {
    let size = access.element.bytes();
    let bits = access.alignment | (access.stride(Source::Row) * size) | CHUNK_BYTES;
    (access.stride(Source::Column) == 1).then_some((1 << bits.trailing_zeros()) / size)
}

/// The microseconds that L2 takes for stores straight from `mma.sync`'s layout, which has runs of eight elements.
fn storing(program: &Program) -> f64 {
    let sectors = |access| if store_width(access).is_some_and(|width| width >= 4) { 1.0 } else { 1.5 };
    outputs(program).map(sectors).sum::<f64>() * points(program) / 8.0 / PARTIAL_STORES
}

/// Whether each operand is aligned, and its bytes.
fn sizes(program: &Program, operands: &Operands) -> impl Iterator<Item = (bool, f64)> {
    let domain = &program.domain;
    operands.segments.iter().flat_map(move |segment| {
        segment.sides.iter().zip([domain.rows, domain.columns]).flat_map(move |(side, extent)| {
            side.parts.iter().map(move |(access, _)| {
                let batch = domain.batch.iter().enumerate().filter(|&(at, _)| access.depends_on(Source::Batch(at)));
                let extents = batch.map(|(_, &extent)| extent).chain([extent, segment.depth, access.element.bytes()]);
                (side.alignment == CHUNK_BYTES, extents.map(|extent| extent as f64).product())
            })
        })
    })
}

/// The microseconds that copying the unaligned operands takes, and then wgmma.
fn repacked(program: &Program, operands: &Operands) -> f64 {
    let points = points(program);
    let (mut copying, mut bytes) = (0.0, points * EpilogueCost::of(program).bytes);
    for (is_aligned, size) in sizes(program, operands) {
        bytes += size;
        copying += if is_aligned { 0.0 } else { LAUNCH + 2.0 * size / MEMORY_BYTES };
    }
    let depth: usize = program.products().map(|product| product.depth).sum();
    let launches = if depth < DEEP { 1.0 } else { 2.0 };
    let unaligned = outputs(program)
        .filter(|access| store_width(access).is_some_and(|width| width * access.element.bytes() < CHUNK_BYTES));
    let storing = points * unaligned.map(|access| access.element.bytes() as f64).sum::<f64>() / UNALIGNED_STORE_BYTES;
    copying + launches * LAUNCH + (bytes / MEMORY_BYTES).max(storing).max(points * depth as f64 / WGMMA_PRODUCTS)
}
