//! The threads and blocks that share a row.

use crate::emit::Work;
use crate::loops::grid::{CLUSTER_BARRIER_BYTES, Grid};
use crate::loops::reductions::Reductions;
use crate::loops::sizes::Sizes;
use crate::program::{Access, Program, ValueOp};
use crate::target::Card;

/// Rows up to this long get a small block, of which many share an SM.
const SHORT_ROW: usize = 8192;
/// Those up to this long get a large block. Longer ones get a cluster, since there are seldom enough to fill the card.
const LONG_ROW: usize = 65_536;
const CLUSTER: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(super) threads: u32,
    pub(super) lanes: u32,
    /// Those that share a row.
    pub(super) blocks: u32,
    /// The bits that one pass settles.
    pub(super) digit_bits: u32,
    pub(super) sum_bytes: u32,
}

impl Schedule {
    /// The bytes of a sum for each bin, and of the count of candidates.
    pub(super) fn bin_bytes(&self) -> u32 {
        ((1 << self.digit_bits) + 1) * self.sum_bytes
    }

    pub(super) fn exchange_bytes(&self) -> u32 {
        self.blocks * self.bin_bytes()
    }

    /// Where the threads' bins start, after a cluster's barriers and the exchange's two buffers.
    pub(super) fn bins_offset(&self) -> u32 {
        CLUSTER_BARRIER_BYTES + 2 * self.exchange_bytes()
    }

    pub(super) fn shared_bytes(&self) -> u32 {
        self.bins_offset() + self.threads * self.bin_bytes()
    }
}

/// The keys, the weights and the targets, if this is a cutoff's program.
pub(super) fn operands(program: &Program) -> Option<[&Access; 3]> {
    let ValueOp::Cutoff(operands) = program[program.stores[0].value].op else { return None };
    Some(operands.map(|id| match &program[id].op {
        ValueOp::Load(access) => access,
        _ => unreachable!("a cutoff's operands are loads"),
    }))
}

/// The most threads for each row that suit its length and the card. It is `None` for a program that is no cutoff's.
pub fn choose(program: &Program, card: &Card) -> Option<(Schedule, Work)> {
    let ([_, _, target], columns, lanes) = (operands(program)?, program.domain.columns, card.lanes());
    let sum_bytes = target.element.bytes() as u32;
    let schedule = |(blocks, threads, digit_bits)| Schedule { threads, lanes, blocks, digit_bits, sum_bytes };
    let has_clusters = card.limits.resident_clusters[CLUSTER as usize - 1] > 0;
    let cluster = (columns > LONG_ROW && has_clusters).then_some((CLUSTER, 512, 4));
    let large = [(1, 1024, 5), (1, 1024, 4), (1, 512, 4), (1, 256, 4)].into_iter().filter(|_| columns > SHORT_ROW);
    let mut larger = cluster.into_iter().chain(large).map(schedule);
    let schedule = larger.find(|own| own.shared_bytes() <= card.limits.shared_bytes).unwrap_or(schedule((1, 128, 4)));
    let grid =
        Grid { tile: [1, columns], overlap: 0, part_tiles: 1, reductions: Reductions::of(program), sms: card.sms() };
    Some((schedule, grid.work(&Sizes::of(program))?))
}
