//! All that a chain's schedule depends on.

use super::operands::SLAB_ROWS;
use crate::program::{Chain, Domain};
use crate::schedule::chained::Pin;
use crate::target::Card;

/// The longest key that leaves room for two stages, and the widest wgmma.
const MAX_HEAD_SIZE: usize = 256;
/// A value's boxes are at least this wide.
const VALUE_MULTIPLE: u32 = 32;

/// From here on, wide blocks waste little on the last keys, or along a mask's edge.
const MANY_KEYS: usize = 2048;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class {
    pub(super) chain: Chain,
    /// The lengths of a key and of a value, padded to whole instructions.
    pub(super) head_sizes: [u32; 2],
    pub(super) values_among_keys: Option<Vec<usize>>,
    pub(super) demand: Demand,
    pub(super) pin: Pin,
    pub(super) card: Card,
}

/// The rough sizes of a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Demand {
    /// An item mostly waits for its keys and values.
    FewRows,
    /// Tall items would be much emptier than short ones.
    ShortItems,
    FewKeys,
    Many,
}

impl Class {
    /// None if no instruction has the chain's types and sizes.
    pub fn of(chain: &Chain, pin: Pin, card: Card) -> Option<Self> {
        let ([key, value], element) = (chain.head_sizes(), chain.operands()[0].element);
        let fits =
            [key, value].iter().all(|size| (2..=MAX_HEAD_SIZE).contains(size)) && chain.feeder().domain.columns > 1;
        let is_16_bit = element.bytes() == 2
            && chain.products().all(|product| [product.left.element, product.right.element] == [element; 2]);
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
            Self { chain: chain.class(), head_sizes, values_among_keys: chain.values_among_keys(), demand, pin, card }
        })
    }
}
