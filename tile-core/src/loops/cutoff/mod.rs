//! The launch that finds a cutoff in each row; see `device/mainloop/cutoff.h`.

mod source;

pub use source::write;

use super::grid::Grid;
use super::reductions::Reductions;
use super::sizes::Sizes;
use crate::emit::Work;
use crate::program::{Access, Program, ValueOp};
use crate::target::Card;

/// Rows up to this long get a small block, of which many share an SM.
const SHORT_ROW: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Schedule {
    threads: u32,
    lanes: u32,
    /// The bits that one pass settles.
    digit_bits: u32,
    shared_bytes: u32,
}

/// The keys, the weights and the targets, if this is a cutoff's program.
fn operands(program: &Program) -> Option<[&Access; 3]> {
    let ValueOp::Cutoff(operands) = program[program.stores[0].value].op else { return None };
    Some(operands.map(|id| match &program[id].op {
        ValueOp::Load(access) => access,
        _ => unreachable!("a cutoff's operands are loads"),
    }))
}

/// The largest block that suits a cutoff's rows and the card, with one for each row. It is `None` for any other program.
pub fn choose(program: &Program, card: &Card) -> Option<(Schedule, Work)> {
    let ([_, _, target], columns, lanes) = (operands(program)?, program.domain.columns, card.lanes());
    let schedule = |(threads, digit_bits): (u32, u32)| {
        let shared_bytes = ((1 << digit_bits) + 1) * (threads + 1) * target.element.bytes() as u32;
        Schedule { threads, lanes, digit_bits, shared_bytes }
    };
    let mut large =
        [(1024, 5), (1024, 4), (512, 4), (256, 4)].map(schedule).into_iter().filter(|_| columns > SHORT_ROW);
    let schedule = large.find(|large| large.shared_bytes <= card.limits.shared_bytes).unwrap_or(schedule((128, 4)));
    let grid =
        Grid { tile: [1, columns], overlap: 0, part_tiles: 1, reductions: Reductions::of(program), sms: card.sms() };
    Some((schedule, grid.work(&Sizes::of(program))?))
}
