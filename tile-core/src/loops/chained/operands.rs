//! The three tensors that a chain multiplies, and the slabs in which its rows are taken.

use crate::program::chain::Lines;
use crate::program::{Access, Chain, Program, Source};

/// A work item is one slab of rows for each warp that multiplies.
pub const SLAB_ROWS: u32 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Queries,
    Keys,
    Values,
}

impl Operand {
    pub const ALL: [Self; 3] = [Self::Queries, Self::Keys, Self::Values];

    /// The position of the program whose product it is in.
    pub fn program(self) -> usize {
        if self == Self::Values { Chain::OUTER } else { Chain::FEEDER }
    }

    pub fn access(self, chain: &Chain) -> &Access {
        let product = chain.products()[usize::from(self == Self::Values)];
        if self == Self::Queries { &product.left } else { &product.right }
    }

    /// Its dimension that is not K, and then K, each with its extent in that program.
    pub fn dimensions(self, program: &Program) -> [(Source, usize); 2] {
        let lines = if self == Self::Queries {
            (Source::Row, program.domain.rows)
        } else {
            (Source::Column, program.domain.columns)
        };
        [lines, (Source::Depth, program.accumulators[0].products[0].depth)]
    }

    /// Whether K is the contiguous dimension if a query, or a key, has a line to itself.
    pub fn is_k_major_by_token(self) -> bool {
        self != Self::Values
    }

    /// Whether K may be the contiguous dimension, and whether the other may. A line can be picked only if it is a token's.
    pub fn majors(self, chain: &Chain) -> impl Iterator<Item = bool> + use<> {
        let (by_token, may_turn) = (self.is_k_major_by_token(), self != Self::Queries && self.lines(chain).is_none());
        [by_token].into_iter().chain(may_turn.then_some(!by_token))
    }

    pub fn lines(self, chain: &Chain) -> Option<Lines> {
        chain.lines[(self as usize).checked_sub(1)?]
    }
}
