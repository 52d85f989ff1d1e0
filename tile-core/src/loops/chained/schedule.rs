//! Whether a loop can run a class of chains, and how.

use super::hopper::{self, Demand, Rings};
use super::multistage::{self, Stages};
use super::operands::SLAB_ROWS;
use crate::emit::Work;
use crate::epilogue::{Coverage, Phases};
use crate::graph::Over;
use crate::layout::Layout;
use crate::loops::fixup;
use crate::loops::wgmma::tensor_map::MAX_BATCH_RANK;
use crate::program::chain::Mask;
use crate::program::{Chain, Domain, Source};
use crate::schedule::chained::{Pin, ROWS};
use crate::target::Card;

/// The longest key that leaves room for two stages, and the widest wgmma.
const MAX_HEAD_SIZE: usize = 256;
/// A value's boxes are at least this wide.
const VALUE_MULTIPLE: u32 = 32;

/// From here on, wide blocks waste little on the last keys, or along a mask's edge.
const MANY_KEYS: usize = 2048;

/// All that a schedule depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class {
    chain: Chain,
    head_sizes: [u32; 2],
    demand: Demand,
    pin: Pin,
    card: Card,
}

pub struct Schedule {
    pub card: Card,
    /// The lengths of a key and of a value, padded to whole instructions.
    pub head_sizes: [u32; 2],
    /// The rows of a work item, and the keys of a block.
    pub rows: u32,
    pub keys: u32,
    /// Where a warp has its scores, and its sums.
    pub layouts: [Layout; 2],
    pub masks: Vec<Mask>,
    /// The batch dimension whose entries share work items.
    pub packed: Option<usize>,
    pub skipping: Skipping,
    pub may_split: bool,
    /// The parts of the keys, if a pin fixes them.
    pub splits: Option<u32>,
    pub main_loop: MainLoop,
}

/// What decides which blocks of keys are skipped.
#[derive(Clone, Copy, PartialEq)]
pub enum Skipping {
    Never,
    ByPositions,
    ByTensors,
}

pub enum MainLoop {
    Hopper(Box<Rings>),
    Multistage(Stages),
}

impl Class {
    /// None if no instruction has the chain's types and sizes.
    pub fn of(chain: &Chain, pin: Pin, card: Card) -> Option<Self> {
        let ([key, value], element) = (chain.head_sizes(), chain.operands()[0].element);
        let fits =
            [key, value].iter().all(|size| (2..=MAX_HEAD_SIZE).contains(size)) && chain.feeder().domain.columns > 1;
        let is_16_bit = element.bytes() == 2
            && chain.products().iter().all(|product| [product.left.element, product.right.element] == [element; 2]);
        (fits && is_16_bit).then(|| {
            // A lane gives an instruction 16 bytes of K for each of 16 rows.
            let head_sizes =
                [(key as u32).next_multiple_of(card.lanes() / 2), (value as u32).next_multiple_of(VALUE_MULTIPLE)];
            let Domain { batch, rows, .. } = &chain.outer().domain;
            let sharing = (0..batch.len()).rfind(|&at| batch[at] > 1 && chain.shares_keys(at));
            let demand =
                match rows.next_multiple_of(SLAB_ROWS as usize).saturating_mul(sharing.map_or(1, |at| batch[at])) {
                    ..=64 => Demand::FewRows,
                    ..=128 | 193..=256 => Demand::ShortItems,
                    _ if chain.feeder().domain.columns < MANY_KEYS => Demand::FewKeys,
                    _ => Demand::Many,
                };
            Self { chain: chain.class(), head_sizes, demand, pin, card }
        })
    }

    pub fn schedule(&self) -> Option<Schedule> {
        let Self { ref chain, head_sizes, demand, pin, card } = *self;
        let (outer, masks) = (chain.outer(), chain.masks());
        if outer.domain.batch.len() > MAX_BATCH_RANK || outer.reductions().any(|(_, reduce)| reduce.over == Over::Rows)
        {
            return None;
        }
        let (rows, keys, layouts, main_loop) = if card.features.warpgroup_mma {
            let rings = Rings::new(chain, head_sizes, demand, pin, &card)?;
            (rings.rows, rings.keys, [rings.keys, head_sizes[1]].map(hopper::layout), MainLoop::Hopper(Box::new(rings)))
        } else {
            let stages = Stages::new(chain, head_sizes, pin.keys, &card)?;
            let layouts = [(stages.keys, 8), (head_sizes[1], 4)]
                .map(|(columns, adjacent)| multistage::layout(columns, adjacent, &card));
            (ROWS[0], stages.keys, layouts, MainLoop::Multistage(stages))
        };
        let epilogue = Phases::new(outer, layouts[1].clone(), Coverage::Tile).ok()?;

        // One survey serves all the slabs of an item, and one copy of a column's values those of a warpgroup.
        let (surveyed, vectors) =
            (chain.surveyed_loads(&masks), epilogue.transferred_loads().filter(|&(_, per_row)| !per_row));
        let unpackable: Vec<_> = surveyed.iter().copied().chain(vectors.map(|(load, _)| load)).collect();
        let packed = (0..outer.domain.batch.len()).rfind(|&dimension| {
            let is_shared = !unpackable.iter().any(|load| load.depends_on(Source::Batch(dimension)));
            outer.domain.batch[dimension] > 1 && chain.shares_keys(dimension) && is_shared
        });
        let skipping = match masks.iter().any(|mask| mask.hides) {
            false => Skipping::Never,
            true if surveyed.is_empty() => Skipping::ByPositions,
            true => Skipping::ByTensors,
        };
        let may_split =
            fixup::accepts(outer, outer.reductions().next().map_or(0, |_| head_sizes[1] as usize), &card) == Ok(true);
        Some(Schedule {
            card,
            head_sizes,
            rows,
            keys,
            layouts,
            masks,
            packed,
            skipping,
            may_split,
            splits: pin.splits,
            main_loop,
        })
    }
}

impl Schedule {
    /// Whether each SM has one block, which takes items in turn. Otherwise the hardware deals them out.
    pub fn is_persistent(&self) -> bool {
        matches!(self.main_loop, MainLoop::Hopper(_))
    }

    /// Whether the kernel can take its items by a counter.
    pub fn has_counter(&self) -> bool {
        self.skipping != Skipping::Never && self.is_persistent()
    }
}

impl Skipping {
    /// Whether items may differ in length, where a batch entry has so many `tiles` of rows.
    pub fn is_uneven(self, tiles: usize) -> bool {
        self == Self::ByTensors || self == Self::ByPositions && tiles > 1
    }

    /// Whether the persistent blocks of some work take their items by the counter.
    pub fn takes_tickets(self, work: &Work) -> bool {
        self.is_uneven(work.grid[0]) && work.items > work.clusters
    }
}
