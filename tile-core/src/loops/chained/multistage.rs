//! How the loop on `mma.sync` and MFMA divides shared memory and registers.

use super::hopper;
use super::operands::Operand;
use crate::epilogue::{Coverage, Phases};
use crate::graph::ProductMode;
use crate::layout::{Digits, Holder, Layout};
use crate::loops::multistage::instruction::available;
use crate::program::Chain;
use crate::schedule::chained::{MULTISTAGE_KEYS, ROWS};
use crate::target::{Card, Instruction};

/// The side of the square of sums that a warp multiplies at a time.
pub const UNIT: u32 = 16;
/// The registers of a thread that may hold queries, scores, the operand and sums, if one block has an SM to itself.
const FRAGMENT_REGISTERS: u32 = 192;

pub struct Stages {
    pub instruction: Instruction,
    /// The keys of a block.
    pub keys: u32,
    /// Whether K is the contiguous dimension of each [`Operand`].
    pub k_majors: [bool; 3],
    /// Whether the queries stay in registers, and not in shared memory.
    pub holds_queries: bool,
    /// The blocks that share an SM. The warps of one all run their feeders at once, and leave the tensor cores to another.
    pub resident_blocks: u32,
    pub shared_bytes: u32,
}

/// Where one warp has sums that are this wide. An MFMA's lane has runs of so many `adjacent` columns.
pub fn layout(columns: u32, adjacent: u32, card: &Card) -> Layout {
    use Holder::{Lane, Register};
    if !card.features.warp_mma[0].is_amd() {
        return hopper::layout(columns);
    }
    Layout {
        rows: Digits::new([(UNIT, Lane(1))]),
        columns: Digits::new([(adjacent, Register), (4, Lane(UNIT)), (columns / 4 / adjacent, Register)]),
    }
}

impl Stages {
    /// The largest blocks that fit, for keys and values of these padded lengths.
    pub fn new(chain: &Chain, [key, value]: [u32; 2], pinned_keys: Option<u32>, card: &Card) -> Option<Self> {
        let [queries, keys, values] = Operand::ALL.map(|operand| operand.is_k_major(chain, card));
        let (k_majors, family) = ([queries?, keys?, values?], card.features.warp_mma[0]);
        let instructions = available(family, [chain.operands()[0].element; 2], ProductMode::Full, card);
        let instruction = instructions.into_iter().find(|instruction| instruction.m == UNIT)?;

        // A loop over batch entries keeps more strides than a wave has scalar registers for.
        if family.is_amd() && chain.summed.is_some() {
            return None;
        }
        let [scores, sums] = chain.parts();
        let (key, value) = (scores * key, sums * value);

        let with = |(keys, holds_queries, resident_blocks): (u32, bool, u32)| {
            let feeder = Phases::new(chain.feeder(), layout(keys, 8, card), Coverage::Tile).ok()?;
            let others = (sums * keys / 2 + value + if holds_queries { key / 2 } else { 0 }) * UNIT / card.lanes();
            let (queries, stages) = (2 * ROWS[0] * key, 2 * 2 * keys * (key + value));
            let shared_bytes = if holds_queries { queries.max(stages) } else { queries + stages };
            let fits = feeder.fragment_registers() + others <= FRAGMENT_REGISTERS / resident_blocks;
            (shared_bytes * resident_blocks <= card.limits.shared_bytes)
                .then_some((fits, Self { instruction, keys, k_majors, holds_queries, resident_blocks, shared_bytes }))
        };
        // Where none has the registers, the last spills least, but a chain for each part of the sums spills less.
        let [wide, middle, narrow] = MULTISTAGE_KEYS;
        let paired = (!family.is_amd()).then_some((middle, true, 2));
        let alone = [(wide, true), (middle, true), (middle, false), (narrow, true), (narrow, false)];
        let candidates = paired.into_iter().chain(alone.map(|(keys, holds_queries)| (keys, holds_queries, 1)));
        let candidates =
            candidates.filter(|&(keys, ..)| pinned_keys.is_none_or(|pinned| pinned == keys)).filter_map(with);
        let (fits, stages) = candidates.reduce(|best, next| if best.0 { best } else { next })?;
        (fits || sums == 1).then_some(stages)
    }
}
