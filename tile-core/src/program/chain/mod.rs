//! Two products in one launch, where the second's left operand is computed from the first: attention, or a small MLP.
//!
//! The parts have attention's names. *Queries* times *keys* give scores, from which the *feeder* computes an operand, a
//! block of keys at a time. That operand times *values* gives the sums, on which the *outer* program is the epilogue.
//!
//! Either product may have two *parts*, each an accumulator with its own tensors. Attention's backward pass needs both.

mod bounds;
mod comparisons;
mod drift;
mod joint;
mod lazy;
mod lines;
mod masks;
mod online;
mod scales;
mod states;
mod survey;

pub use masks::Mask;
pub use states::State;
pub use survey::Survey;

use super::{Access, Link, Product, Program, Source, ValueOp};
use crate::element::{ElementType, Number};
use states::Shift;

/// The programs of two chained products. They have the same batch and rows, and pass values by [links](super::Link).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    /// The outer program, the feeder, and then those of `lines`.
    pub programs: Vec<Program>,
    /// For the keys and for the values, unless they are used as they lie.
    pub lines: [Option<Lines>; 2],
    /// The reductions along the keys, which [`Link::State`](super::Link::State) indexes.
    pub states: Vec<State>,
    /// What the operand is relative to, if it is an exponential.
    shift: Option<Shift>,
    /// The position of the state that sums the exponentials, if their softmax is [lazy](lazy).
    pub lazy_total: Option<usize>,
    /// A batch dimension whose entries all add to the same sums. The outer program runs after the last.
    pub summed: Option<usize>,
}

/// Which line of a tensor each key has in an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lines {
    /// The position of a program whose columns are the keys, and whose one output is that line, or -1 for zeros.
    pub program: usize,
    /// Whether a key may have another line than its own.
    pub is_gathered: bool,
}

impl Chain {
    pub const OUTER: usize = 0;
    pub const FEEDER: usize = 1;
    /// The most parts of either product.
    pub const MAX_PARTS: usize = 2;
    /// For the keys and for the values: the source that counts keys, and the one that runs along a key's line.
    const AXES: [[Source; 2]; 2] = [[Source::Column, Source::Depth], [Source::Depth, Source::Column]];

    pub fn outer(&self) -> &Program {
        &self.programs[Self::OUTER]
    }

    /// Its columns are the keys, and it stores only to links.
    pub fn feeder(&self) -> &Program {
        &self.programs[Self::FEEDER]
    }

    /// The products that give the scores, and those that give the sums.
    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.feeder().products().chain(self.outer().products())
    }

    /// How many there are of each.
    pub fn parts(&self) -> [u32; 2] {
        [self.feeder(), self.outer()].map(|program| program.accumulators.len() as u32)
    }

    /// The keys, and the values, of the first parts. Only a chain with no others has [`Lines`].
    pub fn operands(&self) -> [&Access; 2] {
        [self.feeder(), self.outer()].map(|program| &program.accumulators[0].products[0].right)
    }

    /// The length of the longest key, and of a value.
    pub fn head_sizes(&self) -> [usize; 2] {
        [self.feeder().products().map(|product| product.depth).fold(0, usize::max), self.outer().domain.columns]
    }

    /// The left operand of one part of the sums.
    fn operand_link(part: usize, element: ElementType) -> Access {
        Access { element, ..Link::Operand(part).into() }.with_source(Source::Column, Source::Depth)
    }

    /// Whether the sums so far are rescaled at each block.
    pub fn rescales(&self) -> bool {
        self.shift.is_some()
    }

    /// This chain with each program as `sized` makes it.
    pub(super) fn with_programs(&self, sized: impl Fn(&Program) -> Program) -> Self {
        let mut programs: Vec<_> = self.programs.iter().map(sized).collect();
        programs[Self::OUTER].cover_stored_axes();
        self.of(programs)
    }

    /// This chain with other instances of its programs.
    pub fn of(&self, programs: Vec<Program>) -> Self {
        Self { programs, states: self.states.clone(), ..*self }
    }

    pub fn class(&self) -> Self {
        self.of(Program::classes(&self.programs))
    }

    /// Whether all entries of a batch dimension multiply the same keys and values.
    pub fn shares_keys(&self, dimension: usize) -> bool {
        let (source, lines) = (Source::Batch(dimension), &self.programs[Self::FEEDER + 1..]);
        let operands = self.products().map(|product| &product.right);
        !operands.chain(lines.iter().flat_map(Program::loads)).any(|access| access.depends_on(source))
            && lines.iter().flat_map(Program::coordinate_values).all(|coordinate| coordinate.source != source)
    }

    /// Makes a batch dimension that shares its keys the rows, of which there must be only one so far.
    pub(super) fn make_rows_of(&mut self, dimension: usize) {
        for program in &mut self.programs {
            let is_row = |op: &ValueOp| matches!(op, ValueOp::Coordinate(at) if at.source == Source::Row);
            for value in program.values.iter_mut().filter(|value| is_row(&value.op)) {
                value.op = ValueOp::Constant(Number::zero(ElementType::I64));
            }
            program.for_each_access(|access| {
                if access.link().is_none() {
                    access.terms.retain(|term| term.coordinate.source != Source::Row);
                }
            });
            program.for_each_coordinate(|coordinate| match &mut coordinate.source {
                source if *source == Source::Batch(dimension) => *source = Source::Row,
                Source::Batch(later) if *later > dimension => *later -= 1,
                _ => {}
            });
            program.domain.rows = program.domain.batch.remove(dimension);
            *program = program.pruned();
        }
    }
}
