//! How an AMD matrix instruction spreads its operands over the 64 lanes of a wave.

use std::fmt;
use std::ops::Range;

use super::Instruction;
use crate::element::ElementType;

const WAVE_SIZE: u32 = 64;

/// An MFMA or SMFMAC with its traits, under the names that Composable Kernel gives them. It displays as its mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "mfma_type", alias = "smfmac_type")]
pub struct Xdlops {
    /// The instruction.
    pub instruction: Instruction,
    /// The adjacent rows of sums that a lane holds.
    pub group_size: u32,
    /// The number of such groups in a lane.
    pub num_groups_per_blk: u32,
    /// The sums in a lane.
    pub num_regs_per_blk: u32,
    /// The lanes that hold different columns.
    pub num_threads_per_blk: u32,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The runs of lanes that hold different parts of K.
    pub num_input_blks: u32,
    /// The matrices of sums; always 1.
    pub num_output_blks: u32,
    /// The rows of sums.
    pub m_per_blk: u32,
    /// The columns of sums.
    pub n_per_blk: u32,
    /// The elements of K in a lane, counting the zeros of a sparse A.
    pub k_per_blk: u32,
    /// Whether the input blocks are summed; always true.
    pub is_k_reduction: bool,
}

impl Xdlops {
    /// The traits of an instruction, if it is AMD's.
    pub const fn of(instruction: Instruction) -> Option<Self> {
        if instruction.family.is_amd() { Some(Self::new(instruction)) } else { None }
    }

    pub(crate) const fn new(instruction: Instruction) -> Self {
        let Instruction { m, n, .. } = instruction;
        let group_size = if matches!(instruction.sum(), ElementType::F64) { 1 } else { 4 };
        Self {
            instruction,
            group_size,
            num_groups_per_blk: m * n / WAVE_SIZE / group_size,
            num_regs_per_blk: m * n / WAVE_SIZE,
            num_threads_per_blk: n,
            wave_size: WAVE_SIZE,
            num_input_blks: WAVE_SIZE / n,
            num_output_blks: 1,
            m_per_blk: m,
            n_per_blk: n,
            k_per_blk: instruction.depth_per_lane(),
            is_k_reduction: true,
        }
    }

    /// The row and column of a lane's `element`th element of A. A sparse A is counted with its zeros.
    pub const fn a_position(&self, lane: u32, element: u32) -> [u32; 2] {
        [lane % self.m_per_blk, lane / self.m_per_blk * self.k_per_blk + element]
    }

    /// The row and column of a lane's `element`th element of B.
    pub const fn b_position(&self, lane: u32, element: u32) -> [u32; 2] {
        let [column, row] = self.a_position(lane, element);
        [row, column]
    }

    /// The row and column of a lane's `element`th sum.
    pub const fn sum_position(&self, lane: u32, element: u32) -> [u32; 2] {
        let group = element / self.group_size * self.num_input_blks + lane / self.n_per_blk;
        [group * self.group_size + element % self.group_size, lane % self.n_per_blk]
    }

    /// The bits of an SMFMAC's index register that give the positions in the group of a lane's `element`th element
    /// of A, under the modifiers `cbsz` and `abid`.
    pub const fn index_bits(&self, element: u32, cbsz: u32, abid: u32) -> Range<u32> {
        let field = if cbsz == 0 { abid % (32 / self.k_per_blk) } else { 0 };
        let first = field * self.k_per_blk + element / 4 * 4;
        first..first + 4
    }
}

impl fmt::Display for Xdlops {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instruction.fmt(formatter)
    }
}
