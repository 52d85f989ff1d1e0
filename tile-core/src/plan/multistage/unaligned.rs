//! Hopper's other way to multiply operands that TMA cannot address: `mma.sync` reads them where they are, with narrow
//! loads. That loop is slower than wgmma, but saves the launches and the traffic of aligned copies.

use super::candidate::Search;
use super::cost::Model;
use super::operands::{CHUNK_BYTES, Operands};
use super::{instruction, launch};
use crate::PlanError;
use crate::plan::gpu::{Outcome, Planner};
use crate::plan::products::{Arrangement, EpilogueCost, Reach};
use crate::plan::{Launch, Problem};
use crate::program::{Access, Product, Program, Source, Workspace};
use crate::schedule::Pipeline;
use crate::target::Target;

/// An H100's rates, for each microsecond.
const CYCLES: f64 = 1750.0;
const MEMORY_BYTES: f64 = 2.7e6;
const WGMMA_PRODUCTS: f64 = 330e6;
/// What wgmma's epilogue stores to outputs that TMA cannot address.
const UNALIGNED_STORE_BYTES: f64 = 1.2e6;
/// The stores of part of a sector that L2 takes.
const PARTIAL_STORES: f64 = 130e3;
/// The microseconds that a launch adds, however little it does.
const LAUNCH: f64 = 1.6;
/// The depth from which wgmma's few tiles take a launch's time more, whether or not K is split.
const DEEP: usize = 512;
/// What the multistage model counts for a block's start, but overlaps the launch before it.
const OVERLAPPED: f64 = 1.6;

/// The one launch that reads a product's operands in place, if there is one and it beats copying them.
pub fn plan_unaligned(
    planner: &mut Planner,
    program: &Program,
    arrangement: &Arrangement,
) -> Result<Option<Outcome>, PlanError> {
    let pipeline = planner.pipeline(program)?;
    let is_plain = |product: &Product| product.gathered.is_none() && product.scales == [None, None];
    if pipeline != Pipeline::default()
        || program.groups.is_some()
        || !program.products().all(is_plain)
        || program.operands().any(|operand| operand.is_sparse() || operand.element.bytes() != 2)
    {
        return Ok(None);
    }
    let as_ampere = Problem { target: Target::Sm80, ..planner.problem.clone() };
    let (Ok(mut choice), Ok(operands)) =
        (instruction::choose(program, &as_ampere, None)?, Operands::new(program, arrangement, 1))
    else {
        return Ok(None);
    };
    // Adjacent lanes should store adjacent columns: one each if the operands are swapped, else two, or four interleaved.
    let width = outputs(program).filter_map(store_width).min().unwrap_or(4);
    choice.swapped = width == 1;
    choice.interleaves &= width >= 4 && operands.segments.iter().all(|segment| segment.sides[1].k_major);

    let reach = Reach::of(program);
    let probe = reach.defer(program, [1, 1], &mut Workspace::default())?.swap_remove(0);
    let (parts, alignments, limits) = (arrangement.parts(), operands.alignments(), planner.problem.limits);
    let search = Search { program: &probe, choice: &choice, parts, alignments, reach, pipeline, limits };
    let ranked = Model::new(&search).ranked(search.candidates().unwrap_or_default());
    let is_faster = |cycles: f64| (cycles / CYCLES - OVERLAPPED).max(storing(program)) < repacked(program, &operands);
    let Some((candidate, _)) = ranked.first().filter(|(candidate, cycles)| !candidate.spills && is_faster(*cycles))
    else {
        return Ok(None);
    };
    let cover = planner.cover(program, &candidate.layout, 1)?.expect("the search kept only tiles that are wide enough");
    // Any pin leads to wgmma, so a tuner can try that too.
    let alternatives = vec![Pipeline::on(Target::Sm90)];
    let launch = Launch { alternatives, ..launch(planner, &cover, &operands, &choice, candidate)? };
    Ok(Some(planner.accept(cover, launch)))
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

/// The microseconds that copying the unaligned operands takes, and then wgmma.
fn repacked(program: &Program, operands: &Operands) -> f64 {
    let (domain, points) = (&program.domain, points(program));
    let (mut copying, mut bytes) = (0.0, points * EpilogueCost::of(program).bytes);
    for segment in &operands.segments {
        for (side, extent) in segment.sides.iter().zip([domain.rows, domain.columns]) {
            for (access, _) in &side.parts {
                let batch = domain.batch.iter().enumerate().filter(|&(at, _)| access.depends_on(Source::Batch(at)));
                let extents = batch.map(|(_, &extent)| extent).chain([extent, segment.depth, access.element.bytes()]);
                let size: f64 = extents.map(|extent| extent as f64).product();
                bytes += size;
                if side.alignment < CHUNK_BYTES {
                    copying += LAUNCH + 2.0 * size / MEMORY_BYTES;
                }
            }
        }
    }
    let depth: usize = program.products().map(|product| product.depth).sum();
    let launches = if depth < DEEP { 1.0 } else { 2.0 };
    let unaligned = outputs(program)
        .filter(|access| store_width(access).is_some_and(|width| width * access.element.bytes() < CHUNK_BYTES));
    let storing = points * unaligned.map(|access| access.element.bytes() as f64).sum::<f64>() / UNALIGNED_STORE_BYTES;
    copying + launches * LAUNCH + (bytes / MEMORY_BYTES).max(storing).max(points * depth as f64 / WGMMA_PRODUCTS)
}
