//! How a point of the domain becomes an address.

use super::ValueId;
use crate::element::ElementType;

/// Memory that a program reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Buffer {
    /// The tensor parameter at this position.
    Parameter(usize),
    /// The [`Temporary`](super::Temporary) at this position.
    Temporary(usize),
    /// The part of another buffer that [`Workspace::locate`](super::Workspace::locate) finds for this position.
    View(usize),
    /// Registers through which the programs of one launch pass values.
    Link(Link),
}

/// What the main loop of a chain holds for its programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Link {
    /// A block of the left operand of the outer program's accumulator at this position, before it is rounded.
    Operand(usize),
    /// For each row, the factor by which the sums so far are multiplied before that block is added.
    Rescale,
    /// For each row, the result so far of the reduction at this position.
    State(usize),
    /// For each row, the largest exponential for which a lazy softmax keeps its maximum.
    Limit,
    /// For each row, whether a lazy softmax must look at its maximum again.
    Unsettled,
    /// The sums so far, where the parts of a split are merged.
    Sums,
    /// An `i64` that is given to a program which runs at one point.
    Input(usize),
    /// An `i64` that such a program gives.
    Output(usize),
}

/// The element of a buffer that belongs to each point: the one at the sum of the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The buffer.
    pub buffer: Buffer,
    /// The buffer's element type.
    pub element: ElementType,
    /// A power of two that divides the buffer's address, in bytes.
    pub alignment: usize,
    /// The parts of the offset. A dimension with no term is broadcast.
    pub terms: Vec<Term>,
    /// For a product's operand that is 2:4 sparse along K, [`SparseRow::metadata`](super::SparseRow::metadata). Its
    /// last term is then K, counted with the zeros, and the others lead to a row.
    pub metadata: Option<usize>,
}

/// A coordinate times a stride.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// The coordinate.
    pub coordinate: Coordinate,
    /// The stride, in elements.
    pub stride: usize,
}

/// A position along one axis of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinate {
    /// Where it starts.
    pub source: Source,
    /// What is then done to it, in order.
    pub steps: Vec<Step>,
}

/// Where a coordinate starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    /// The point's position in this batch dimension.
    Batch(usize),
    /// The point's row.
    Row,
    /// The point's column.
    Column,
    /// The position along K, in a product's operand; or the place, in a [`Lookup`](super::Lookup).
    Depth,
    /// The group of the point's row, or -1 for none. It is the same throughout a tile. An epilogue has it only as a
    /// [`ValueOp::Coordinate`](super::ValueOp::Coordinate), through which its loads are addressed.
    Group,
    /// A checked `i64` position. Where it is -1, a load gives 0 and a store is skipped.
    Value(ValueId),
    /// Which part of the rows a partial reduction over rows covered.
    RowPart,
    /// Which part of the columns a partial reduction over columns covered.
    ColumnPart,
    /// Which part of a split K the accumulators were summed over.
    DepthPart,
    /// The place of one of the results of a [`Top`](super::Top), from 0 for the largest.
    Rank,
}

/// A change to a coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// `x / n`: the group that it is in.
    Divide(usize),
    /// `x % n`: its place in a repeated run.
    Cycle(usize),
    /// The same place in the neighbouring block of `n`.
    Swap(usize),
}

impl Step {
    /// The changed coordinate.
    pub const fn apply(self, x: usize) -> usize {
        match self {
            Self::Divide(n) => x / n,
            Self::Cycle(n) => x % n,
            Self::Swap(n) => ((x / n) ^ 1) * n + x % n,
        }
    }
}

impl Coordinate {
    /// The value that this coordinate starts from, if any.
    pub fn value(&self) -> Option<ValueId> {
        match self.source {
            Source::Value(value) => Some(value),
            _ => None,
        }
    }

    /// The product of the divisions that this coordinate starts with.
    pub fn run(&self) -> usize {
        let divisor = |step: &Step| if let Step::Divide(n) = step { Some(*n) } else { None };
        self.steps.iter().map_while(divisor).fold(1, usize::saturating_mul)
    }

    /// Adapts this coordinate to a source that counts runs, whose length must divide [`run`](Self::run).
    pub(super) fn count_runs_of(&mut self, length: usize) {
        let left = self.run() / length;
        let divisions = self.steps.iter().take_while(|step| matches!(step, Step::Divide(_))).count();
        self.steps.splice(..divisions, (left > 1).then_some(Step::Divide(left)));
    }
}

impl From<Source> for Coordinate {
    fn from(source: Source) -> Self {
        Self { source, steps: Vec::new() }
    }
}

impl From<Link> for Access {
    fn from(link: Link) -> Self {
        let (element, sources) = match link {
            Link::Operand(_) | Link::Sums => (ElementType::F32, &[Source::Row, Source::Column][..]),
            Link::Rescale | Link::Limit | Link::State(_) => (ElementType::F32, &[Source::Row][..]),
            Link::Unsettled => (ElementType::Bool, &[Source::Row][..]),
            Link::Input(_) | Link::Output(_) => (ElementType::I64, &[][..]),
        };
        let terms = sources.iter().map(|&source| Term { coordinate: source.into(), stride: 0 }).collect();
        Self { buffer: Buffer::Link(link), element, alignment: element.bytes(), terms, metadata: None }
    }
}

impl Access {
    /// The link that it is of, if it is not of memory.
    pub(crate) fn link(&self) -> Option<Link> {
        if let Buffer::Link(link) = self.buffer { Some(link) } else { None }
    }

    /// Whether `other` is of the same buffer, with the same stride in each term.
    pub(crate) fn steps_as(&self, other: &Self) -> bool {
        let stride = |term: &Term| term.stride;
        self.buffer == other.buffer && self.terms.iter().map(stride).eq(other.terms.iter().map(stride))
    }

    /// Whether the buffer is 2:4 sparse.
    pub fn is_sparse(&self) -> bool {
        self.metadata.is_some()
    }

    /// The values that the address depends on.
    pub fn values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.terms.iter().filter_map(|term| term.coordinate.value())
    }

    /// Whether any term starts from `source`.
    pub fn depends_on(&self, source: Source) -> bool {
        self.terms.iter().any(|term| term.coordinate.source == source)
    }

    /// Whether the address is linear in the point: it has no steps and depends on no value.
    pub fn is_strided(&self) -> bool {
        self.terms.iter().all(|term| term.coordinate.steps.is_empty() && term.coordinate.value().is_none())
    }

    /// This access with `new` wherever it had `old`.
    pub(crate) fn with_source(&self, old: Source, new: Source) -> Self {
        let mut access = self.clone();
        access
            .terms
            .iter_mut()
            .filter(|term| term.coordinate.source == old)
            .for_each(|term| term.coordinate.source = new);
        access
    }

    /// Puts each of two sources where the other was.
    pub(crate) fn exchange(&mut self, a: Source, b: Source) {
        for source in self.terms.iter_mut().map(|term| &mut term.coordinate.source) {
            *source = [(a, b), (b, a)].into_iter().find(|&(old, _)| old == *source).map_or(*source, |(_, new)| new);
        }
    }

    /// The stride of the terms that are `source` unchanged; 0 where there is none.
    pub fn stride(&self, source: Source) -> usize {
        let plain = |term: &&Term| term.coordinate.source == source && term.coordinate.steps.is_empty();
        self.terms.iter().filter(plain).map(|term| term.stride).sum()
    }
}
