//! The three kinds of tensor that a chain multiplies, and the slabs in which its rows are taken.

use crate::loops::multistage;
use crate::loops::wgmma::operands::{Side, type_names};
use crate::program::chain::Lines;
use crate::program::{Access, Chain, Program, Source, VECTOR_BYTES};
use crate::target::Card;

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

    /// Its tensor in each part.
    pub fn accesses(self, chain: &Chain) -> impl Iterator<Item = &Access> {
        let products = chain.programs[self.program()].products();
        products.map(move |product| if self == Self::Queries { &product.left } else { &product.right })
    }

    /// A part's dimension that is not K, and then K, each with its extent in that program.
    pub fn dimensions(self, program: &Program, part: usize) -> [(Source, usize); 2] {
        let lines = if self == Self::Queries {
            (Source::Row, program.domain.rows)
        } else {
            (Source::Column, program.domain.columns)
        };
        [lines, (Source::Depth, program.accumulators[part].products[0].depth)]
    }

    /// Whether K is the contiguous dimension if a query, or a key, has a line to itself.
    pub fn is_k_major_by_token(self) -> bool {
        self != Self::Values
    }

    /// Whether K is the contiguous dimension, if all the parts are readable one way round. A line can be picked only if it
    /// is a token's.
    pub fn is_k_major(self, chain: &Chain, card: &Card) -> Option<bool> {
        let (by_token, may_turn) = (self.is_k_major_by_token(), self != Self::Queries && self.lines(chain).is_none());
        let parts = 0..self.accesses(chain).count();
        let mut majors = [by_token].into_iter().chain(may_turn.then_some(!by_token));
        majors.find(|&k_major| parts.clone().all(|part| self.is_readable(chain, part, k_major, card)))
    }

    /// Whether the card's loop can read a part where it lies.
    pub fn is_readable(self, chain: &Chain, part: usize, k_major: bool, card: &Card) -> bool {
        let (program, access) =
            (&chain.programs[self.program()], self.accesses(chain).nth(part).expect("it has that part"));
        let [lines, depth] = self.dimensions(program, part);
        if card.features.warpgroup_mma {
            return self.side(chain, k_major).values(program, access, depth.1).is_some();
        }
        let (across, along) = if k_major { (lines, depth) } else { (depth, lines) };
        // On AMD the keys are reordered as they are copied, so each must be a line.
        (k_major || self != Self::Keys || !card.features.warp_mma[0].is_amd())
            && multistage::operands::Side::new(&[access], across, along, true, VECTOR_BYTES).is_ok()
    }

    /// It as an operand of wgmma.
    pub fn side(self, chain: &Chain, k_major: bool) -> Side {
        let program = &chain.programs[self.program()];
        let [type_name, _] = type_names(&program.accumulators[0].products[0]).expect("a chain has 16-bit floats");
        Side { lines: self.dimensions(program, 0)[0].0, k_major, sparse: false, trimmed: false, type_name, parts: 1 }
    }

    pub fn lines(self, chain: &Chain) -> Option<Lines> {
        chain.lines[(self as usize).checked_sub(1)?]
    }
}
