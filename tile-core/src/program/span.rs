//! How far each value stays the same, so that it is computed no more often than it changes.

use super::{Access, Coordinate, Domain, Program, Reduce, Source, Top, ValueOp};
use crate::graph::Over;

/// The runs of one axis along which a value does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grain {
    /// The whole axis.
    Whole,
    /// Aligned runs of this many points.
    Run(usize),
}

/// Where a value does not change, within one batch entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// From row to row.
    pub rows: Grain,
    /// From column to column.
    pub columns: Grain,
}

impl Grain {
    /// A value that may change at every point.
    pub const EACH: Self = Self::Run(1);

    /// The number of runs in an axis of this extent.
    pub fn count(self, extent: usize) -> usize {
        match self {
            Self::Whole => 1,
            Self::Run(length) => extent.div_ceil(length),
        }
    }

    /// The grain of something computed from both.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole, grain) | (grain, Self::Whole) => grain,
            (Self::Run(mut a), Self::Run(mut b)) => {
                while b != 0 {
                    (a, b) = (b, a % b);
                }
                Self::Run(a)
            }
        }
    }
}

impl Span {
    /// One value for all rows and columns.
    pub const UNIFORM: Self = Self { rows: Grain::Whole, columns: Grain::Whole };
    /// One value for each row.
    pub const PER_ROW: Self = Self { rows: Grain::EACH, columns: Grain::Whole };
    /// One value for each column.
    pub const PER_COLUMN: Self = Self { rows: Grain::Whole, columns: Grain::EACH };
    /// One value for each point.
    pub const FULL: Self = Self { rows: Grain::EACH, columns: Grain::EACH };

    /// The span of something computed from both.
    pub fn join(self, other: Self) -> Self {
        Self { rows: self.rows.join(other.rows), columns: self.columns.join(other.columns) }
    }
}

impl Domain {
    /// Whether something with this span may differ at every point of a batch entry.
    pub fn is_filled_by(&self, span: Span) -> bool {
        (span.rows == Grain::EACH || self.rows == 1) && (span.columns == Grain::EACH || self.columns == 1)
    }
}

impl Coordinate {
    /// Where this coordinate does not change, given the spans of the program's values.
    pub fn span(&self, spans: &[Span]) -> Span {
        let run = Grain::Run(self.run());
        match self.source {
            Source::Row => Span { rows: run, ..Span::UNIFORM },
            Source::Column => Span { columns: run, ..Span::UNIFORM },
            Source::Value(value) => spans[value.0],
            Source::Batch(_)
            | Source::Group
            | Source::Depth
            | Source::RowPart
            | Source::ColumnPart
            | Source::DepthPart
            | Source::Rank => Span::UNIFORM,
        }
    }
}

impl Access {
    /// The runs along `source` over which this address does not change, but for the values that it is addressed by.
    pub(crate) fn grain(&self, source: Source) -> Grain {
        let terms = self.terms.iter().filter(|term| term.coordinate.source == source);
        terms.map(|term| Grain::Run(term.coordinate.run())).fold(Grain::Whole, Grain::join)
    }

    /// Where this address does not change, given the spans of the program's values.
    pub fn span(&self, spans: &[Span]) -> Span {
        self.terms.iter().map(|term| term.coordinate.span(spans)).fold(Span::UNIFORM, Span::join)
    }
}

impl Program {
    /// The span of each value.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::with_capacity(self.values.len());
        for value in &self.values {
            spans.push(value.op.span(&spans));
        }
        spans
    }
}

impl ValueOp {
    /// Where this value does not change, given the spans of the values before it.
    pub fn span(&self, spans: &[Span]) -> Span {
        match self {
            Self::Coordinate(coordinate) => coordinate.span(spans),
            Self::Load(access) => access.span(spans),
            Self::Accumulator(_) | Self::Scan(..) | Self::Sorted(_) | Self::Lookup(_) => Span::FULL,
            Self::Cutoff(_) => Span::PER_ROW,
            Self::Reduce(Reduce { over, .. }) | Self::Top(Top { over, .. }) => match *over {
                Over::Columns => Span::PER_ROW,
                Over::Rows => Span::PER_COLUMN,
                Over::Groups(width) => Span { rows: Grain::EACH, columns: Grain::Run(width) },
            },
            Self::SwapColumns(value, width) => match spans[value.0] {
                span @ Span { columns: Grain::Whole, .. } => span,
                span => span.join(Span { columns: Grain::Run(*width), ..Span::UNIFORM }),
            },
            _ => self.operands().iter().map(|operand| spans[operand.0]).fold(Span::UNIFORM, Span::join),
        }
    }
}
