//! How one call of a chain is divided into work items.

use super::operands::SLAB_ROWS;
use super::schedule::Schedule;
use crate::PlanError;
use crate::element::{ElementType, Number};
use crate::emit::Work;
use crate::loops::split_k;
use crate::loops::wgmma::tensor_map::MAX_EXTENT;
use crate::program::{Accumulator, Chain, Domain, Link, Program, Source, Store, Value, ValueId, ValueOp, Workspace};

/// The keys and values of the entries that run together. They stay in L2, beside the queries and outputs that pass by.
const BAND_BYTES: usize = 8 << 20;
/// With this many items for each SM, splitting the keys cannot even the work out by much.
const ENOUGH_WAVES: usize = 8;
/// An item of at most so many blocks gains less from being divided than one more launch costs.
const SHORT_ITEM: usize = 8;
const MOST_PARTS: usize = 128;
/// What a `KeyBlock` of `device/scheduler/key_blocks.h` can number.
const MOST_BLOCKS: usize = 1 << 22;
/// What an item costs beside its blocks, and what the launch that merges a split does, both in blocks.
const ITEM_COST: f64 = 1.0;
const MERGE_COST: f64 = 3.0;
/// The bytes of partial sums that the card writes and reads back in the time of one block.
const PARTIAL_BYTES: f64 = 1.5e6;

/// The slabs of one batch entry, or of all those that are packed together.
pub fn slabs(domain: &Domain, packed: Option<usize>) -> usize {
    domain.rows.div_ceil(SLAB_ROWS as usize).saturating_mul(packed.map_or(1, |dimension| domain.batch[dimension]))
}

/// None if the device could not count the rows, the keys or the items, or if a simpler chain would fill it better.
pub fn work(schedule: &Schedule, chain: &Chain) -> Option<Work> {
    let (domain, keys, sms) = (&chain.outer().domain, chain.feeder().domain.columns, schedule.card.sms());
    let (slabs, blocks) = (slabs(domain, schedule.packed), keys.div_ceil(schedule.keys as usize));
    let summed = chain.summed.map_or(1, |dimension| domain.batch[dimension]);
    let own = domain.batch.iter().enumerate().filter(|&(at, _)| ![schedule.packed, chain.summed].contains(&Some(at)));
    let entries = own.fold(1_usize, |entries, (_, &extent)| entries.saturating_mul(extent));
    let tiles = slabs.div_ceil((schedule.rows / SLAB_ROWS) as usize);
    let whole = entries.saturating_mul(tiles);
    let counts = [whole.saturating_mul(summed), keys, slabs.saturating_mul(SLAB_ROWS as usize)];
    if counts.iter().any(|&count| count > MAX_EXTENT) || blocks > MOST_BLOCKS {
        return None;
    }
    let fewest_items = if chain.summed.is_some() { 2 * sms } else { (chain.parts()[1] as usize - 1) * sms / 2 };
    if whole < fewest_items && summed * blocks > SHORT_ITEM {
        return None;
    }

    let time = |&parts: &usize| {
        let (items, length) = (whole * parts, blocks.div_ceil(parts) as f64);
        // Uneven items are taken to be half hidden. They are dealt out as SMs come free, so only the last sticks out.
        let multiplying = match schedule.skipping.is_uneven(tiles) && items > sms {
            true => items as f64 / sms as f64 * (length / 2.0 + ITEM_COST) + length / 2.0,
            false => items.div_ceil(sms) as f64 * (length + ITEM_COST),
        };
        multiplying + if parts > 1 { MERGE_COST + 4.0 * domain.points() * parts as f64 / PARTIAL_BYTES } else { 0.0 }
    };
    let most = if schedule.may_split { blocks.min(MOST_PARTS).min(MAX_EXTENT / whole) } else { 1 };
    let splits = match schedule.splits {
        Some(pinned) => most.min(pinned as usize),
        None if whole >= ENOUGH_WAVES * sms => 1,
        None => {
            let counts = [1, 2, 3, 4, 6, 8, 12, 16, sms / whole, 2 * sms / whole].map(|parts| parts.clamp(1, most));
            counts.into_iter().min_by(|a, b| time(a).total_cmp(&time(b)))?
        }
    };

    // Summed items are long, so the longest of the last band must start well before the end.
    let narrowest = if summed > 1 && schedule.skipping.is_uneven(tiles) { (3 * sms / 2).div_ceil(tiles) } else { 1 };
    let band =
        (BAND_BYTES / (2 * keys * chain.head_sizes().iter().sum::<usize>()) / summed).max(narrowest).min(entries);
    let (grid, items) = ([tiles, entries * splits], whole * splits);
    let band = splits * entries.div_ceil(entries.div_ceil(band));
    Some(Work {
        splits,
        stages: summed * blocks.div_ceil(splits),
        grid,
        items,
        banded_axis: 1,
        band,
        clusters: if schedule.is_persistent() { items.min(sms) } else { items },
        ..Work::default()
    })
}

/// Whether an item has more keys than tensor cores may sum in one run.
pub fn needs_promotion(schedule: &Schedule, work: &Work) -> bool {
    work.stages * schedule.keys as usize > Accumulator::LONGEST_RUN
}

/// The outer program that stores the sums, and then the states, of each of so many `parts`.
pub fn partial_sums(chain: &Chain, parts: usize, workspace: &mut Workspace) -> Result<Program, PlanError> {
    let mut program = split_k::partial_sums(chain.outer(), parts, workspace)?;
    let Domain { batch, rows, .. } = &chain.outer().domain;
    let batch = batch.iter().enumerate().map(|(dimension, &extent)| (Source::Batch(dimension), extent));
    let dimensions: Vec<_> =
        [(Source::DepthPart, parts)].into_iter().chain(batch).chain([(Source::Row, *rows)]).collect();
    for position in 0..chain.states.len() {
        let access =
            workspace.allocate(ElementType::F32, &dimensions, "each part of the keys has reductions of its own")?;
        program.stores.push(Store { access, value: ValueId(program.values.len()) });
        program.values.push(Value { op: ValueOp::Load(Link::State(position).into()), element: ElementType::F32 });
    }
    Ok(program)
}

/// The program that clears the counter by which blocks take uneven items.
pub fn counter(workspace: &mut Workspace) -> Result<Program, PlanError> {
    let (element, reason) = (ElementType::U32, "items of uneven length are dealt out by a counter");
    let access = workspace.allocate(element, &[(Source::Column, 1)], reason)?;
    Ok(Program {
        domain: Domain { batch: Vec::new(), rows: 1, columns: 1 },
        accumulators: Vec::new(),
        groups: None,
        values: vec![Value { op: ValueOp::Constant(Number::zero(element)), element }],
        stores: vec![Store { access, value: ValueId(0) }],
        pipelines: Vec::new(),
    })
}
