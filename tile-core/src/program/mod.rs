//! The work of one launch, for known sizes but no particular device.
//!
//! A program is a list of values at each point of one domain: batch dimensions, rows and columns. Transposes, repeats
//! and gathers are gone, folded into the addresses of loads and stores. The CPU device runs programs as they are, and
//! the emitter turns them into device source.
//!
//! Every program keeps these rules:
//! - No extent and no product depth is 0.
//! - Values refer only to earlier values, and every value reaches a store.
//! - A reduction takes its input at every point of the domain, and each accumulator spans the domain. What a reduction
//!   over rows gives is never broadcast back over the rows.
//! - Every store tells apart the points of each batch dimension.
//! - A buffer that is both loaded and stored has the same address in both, which no two points share, and is no
//!   product's operand.

mod access;
mod alignment;
mod builder;
pub(crate) mod chain;
mod class;
mod cut;
mod defer;
mod division;
mod formula;
mod fuse;
mod grouped;
mod long_rows;
mod pieces;
mod regroup;
mod repack;
mod reshape;
mod simplify;
mod slices;
mod sort;
mod span;
mod sparse;
mod walk;
mod workspace;

pub use access::{Access, Buffer, Coordinate, Link, Source, Step, Term};
pub(crate) use alignment::{SECTOR_BYTES, VECTOR_BYTES};
pub(crate) use chain::Chain;
pub use formula::Formula;
pub use fuse::fuse;
pub(crate) use fuse::{Computed, Fan, Fold, Fuser, Pair, Stage};
pub(crate) use slices::Slices;
pub use span::{Grain, Span};
pub use sparse::SparseRow;
pub use workspace::{Temporary, Workspace};

use crate::element::{ElementType, Number};
use crate::graph::{Over, ProductMode};
use crate::scalar::{Precision, Reduction, ScalarOp};
use crate::schedule::Pipeline;

/// The work of one launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// The points at which values are computed.
    pub domain: Domain,
    /// The matrix products, which [`ValueOp::Accumulator`] indexes.
    pub accumulators: Vec<Accumulator>,
    /// The groups that the rows are cut into, if any product or value depends on them.
    pub groups: Option<RowGroups>,
    /// The epilogue.
    pub values: Vec<Value>,
    /// The writes.
    pub stores: Vec<Store>,
    /// The `#[pipeline]` attributes on the statements that this program came from.
    pub pipelines: Vec<Pipeline>,
}

/// The points that a program covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    /// The batch extents, outermost first; none is 1.
    pub batch: Vec<usize>,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
}

/// A sum of matrix products.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Accumulator {
    /// The type of the sum. If that is `f32` and the operands are integers, runs of K are summed exactly, then added.
    pub element: ElementType,
    /// At least one product; all have the same operand types.
    pub products: Vec<Product>,
}

/// One matrix product. Each operand has at most one term for each source, with no steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The left operand, addressed by batch, [`Source::Row`] and [`Source::Depth`].
    pub left: Access,
    /// The right operand, addressed by batch or [`Source::Group`], [`Source::Column`] and [`Source::Depth`].
    pub right: Access,
    /// The extent that is summed over: K.
    pub depth: usize,
    /// The arithmetic that it may use.
    pub mode: ProductMode,
    /// The `f32` block scales of the left operand and of the right, with their operand's sources and perhaps
    /// [`Step::Divide`]. They change along K, and the product is then alone in an `f32` accumulator.
    pub scales: [Option<Access>; 2],
    /// The rows of the left operand that are used. Its [`Source::Row`] term is then the position there.
    pub gathered: Option<RowIndex>,
    /// The `i64` first K of each batch entry and the one after its last, which a main loop keeps within `depth`. The
    /// operands are then dense, and the same in every entry.
    pub range: Option<[Access; 2]>,
    /// What the main loop computes the left operand from, and the right. Such an operand's own buffer is not read.
    pub formulas: [Option<Formula>; 2],
}

/// An operand's row for each row of the domain: zeros where the position is negative, or past the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowIndex {
    /// The positions, of any integer type, addressed by batch and [`Source::Row`] with no steps.
    pub positions: Access,
    /// The operand's rows.
    pub extent: usize,
    /// The parameter that a position past the end is reported against.
    pub parameter: usize,
}

/// Runs of rows whose lengths are on the device. The rows after the last run are in no group, and have zero accumulators.
///
/// A program with groups has no batch, no reduction over rows and no product that ignores them, and its tiles must not
/// straddle two. Each end is taken to be at least the one before, and at most the number of rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowGroups {
    /// The row after each group's last, of any integer type, addressed by [`Source::Group`].
    pub ends: Access,
    /// The number of groups.
    pub count: usize,
    /// The parameter that an end is reported against if it is below 0 or the one before, or above the number of rows.
    pub parameter: usize,
}

/// The position of a value in [`Program::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub usize);

/// One number at each point of the domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    /// How it is computed.
    pub op: ValueOp,
    /// Its type.
    pub element: ElementType,
}

/// How a value is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueOp {
    /// A constant of the kernel, which may be compiled in.
    Constant(Number),
    /// An `i64` that depends on the sizes, and so is never compiled in.
    Extent(usize),
    /// The number parameter at this position.
    Number(usize),
    /// A coordinate of the point, as `i64`.
    Coordinate(Coordinate),
    /// An element of a buffer.
    Load(Access),
    /// The accumulator at this position.
    Accumulator(usize),
    /// A scalar operation.
    Map(ScalarOp, Precision, Vec<ValueId>),
    /// A reduction, whose result every point that went into it sees.
    Reduce(Reduce),
    /// An integer as an `i64` position: -1 if it is negative, or if it is not below `extent`, which is a fault.
    CheckedIndex {
        /// The integer.
        index: ValueId,
        /// The first position past the end.
        extent: usize,
        /// The parameter that a fault is reported against.
        parameter: usize,
    },
    /// A value as it is in the neighbouring block of this many columns.
    SwapColumns(ValueId, usize),
    /// The sum of a value at this point and at those before it, in its row or its group.
    Scan(ValueId, Over),
    /// The largest values of a row or a group. They are only stored, at [`Source::Rank`].
    Top(Top),
    /// The positions of those of a [`ValueOp::Top`], or -1 where there are too few. They too are only stored so.
    TopPositions(ValueId),
    /// An [`Op::Cutoff`](crate::graph::Op::Cutoff) of three loads, in a program that does nothing else but store it.
    Cutoff([ValueId; 3]),
    /// A load's row in ascending order, in such a program too. [Fusion](fuse()) turns that program into others.
    Sorted(ValueId),
    /// What a point finds by going through a run of memory.
    Lookup(Box<Lookup>),
}

/// The first elements of a row or a group, in the order of [`Reduction::ArgMax`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Top {
    /// The values.
    pub input: ValueId,
    /// The `u32` position of each, if that is not its column. Among equal values they ascend as the columns do.
    pub labels: Option<ValueId>,
    /// Which values compete.
    pub over: Over,
    /// How many are kept.
    pub count: usize,
}

/// A loop over a run of places along [`Source::Depth`]. No program with one has a product or a transposed form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// The element at each place.
    pub elements: Access,
    /// The `i64` first place, and the one after the last. There is no place outside the buffer between them.
    pub bounds: [ValueId; 2],
    /// What is made of those elements.
    pub kind: LookupKind,
}

/// What a [`Lookup`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LookupKind {
    /// How many are below this `i64`. They ascend.
    CountBelow(ValueId),
    /// Their sum, where the bounds are the same along a row. With an access here, its `i64` at each place has the place
    /// of the element in its low 32 bits.
    Sum(Option<Access>),
}

/// A reduction within a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    /// How values are folded.
    pub kind: Reduction,
    /// Which values are folded together.
    pub over: Over,
    /// The values.
    pub input: ValueId,
    /// For [`Reduction::Pick`], the position wanted in each row.
    pub position: Option<ValueId>,
    /// The precision of the functions that it needs.
    pub precision: Precision,
    /// Whether it covers only one block's part of the axis. It is then only stored, at [`Source::ColumnPart`] or
    /// [`Source::RowPart`], for a later program to finish.
    pub partial: bool,
}

/// A write of one value. Points that share an address have the same value, and one of them writes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// Where it goes.
    pub access: Access,
    /// A value of the buffer's element type.
    pub value: ValueId,
}

impl Domain {
    /// The batch entries, as cost models count them.
    pub(crate) fn entries(&self) -> f64 {
        self.batch.iter().map(|&extent| extent as f64).product()
    }

    /// The same for all points.
    pub(crate) fn points(&self) -> f64 {
        self.entries() * self.rows as f64 * self.columns as f64
    }
}

impl Accumulator {
    /// The most of K that tensor cores may sum in one run. They round toward zero, and lose 0.02% over this many.
    pub(crate) const LONGEST_RUN: usize = 1 << 15;
    /// The most terms that one `f32` register takes in turn, where it rounds to nearest.
    pub(crate) const LONGEST_CHAIN: usize = 1 << 13;

    /// The K of all its products.
    pub(crate) fn depth(&self) -> usize {
        self.products.iter().map(|product| product.depth).fold(0, usize::saturating_add)
    }

    /// Whether tensor cores must start each stage from zero and add it to an `f32` total, if a block sums this much of K.
    pub(crate) fn needs_promotion(&self, depth: usize) -> bool {
        let product = &self.products[0];
        match product.left.element {
            _ if product.is_scaled() => true,
            element if element.is_integer() => self.element.is_float(),
            element if element.is_fp8() => product.mode != ProductMode::FastAccumulate,
            ElementType::F64 => false,
            _ => depth > Self::LONGEST_RUN,
        }
    }
}

impl Product {
    /// Whether either operand has block scales.
    pub fn is_scaled(&self) -> bool {
        self.scales != [None, None]
    }

    /// Whether its operands are used as they lie: all of K, and neither sparse, gathered, scaled nor computed.
    pub fn is_plain(&self) -> bool {
        let is_dense = !self.left.is_sparse() && !self.right.is_sparse();
        is_dense
            && self.range.is_none()
            && self.gathered.is_none()
            && !self.is_scaled()
            && self.formulas == [None, None]
    }
}

impl std::ops::Index<ValueId> for Program {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}
