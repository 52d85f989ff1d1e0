//! What the planner asks of a main loop.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::model::Model;
use super::reductions::Reductions;
use super::segments::Segments;
use super::sizes::Sizes;
use super::split_k::Splits;
use crate::PlanError;
use crate::emit::{KernelBuilder, Template, Work};
use crate::epilogue::Phases;
use crate::layout::Layout;
use crate::program::{Access, Program};
use crate::schedule::Pipeline;
use crate::target::Card;

/// A main loop: says how it could run a class of programs. It is asked once for each class, and sees no sizes.
pub type MainLoop = fn(&Request) -> Result<Offer, PlanError>;

pub struct Request<'a> {
    /// The [class](Program::class) of the launch. It leaves partial results wherever some size could need them.
    pub program: &'a Program,
    pub segments: Segments<'a>,
    pub reductions: Reductions,
    pub bounds: Bounds,
    /// The numbers of parts that K may have, if the launch only stores each part's sums.
    pub splits: Option<Splits>,
    pub pipeline: Pipeline,
    pub card: Card,
}

/// What a main loop must know of the sizes before it can list its schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// At least the K of an accumulator.
    pub depth: usize,
    /// At least the columns, if tiles must hold whole rows; else 0.
    pub held_columns: usize,
    /// Whether a row starts at the same place in a sector in each of the epilogue's matrices, and ends before the next.
    pub rows_in_step: bool,
    /// A power of two that divides K. It is 1 unless an operand is computed.
    pub depth_unit: usize,
}

pub enum Offer {
    /// The loop has no instruction for the products, or is not meant for them.
    Declined,
    /// The loop could run the program after this.
    After(Rewrite),
    /// The variants of each tile.
    Tiles(Vec<Vec<Arc<dyn Variant>>>),
}

/// A change that turns a program into simpler ones.
#[derive(Clone, Copy, Debug)]
pub enum Rewrite {
    /// Passes the accumulator at this position through the workspace, or else all of them.
    Cut(Option<usize>, &'static str),
    /// Copies the operand at this position among the program's, dense and K-major.
    Repack(usize, &'static str),
    /// Does so for each operand that TMA cannot address.
    Realign,
    /// Copies FP8 operands as bf16.
    Widen,
    Unscale,
    Ungather,
    Densify,
}

pub type Works = SmallVec<[Work; 4]>;
/// Each is a banded axis and a band.
pub type Orders = SmallVec<[(usize, usize); 6]>;

/// One schedule, and so one source. How its [`Work`] is divided is left to each call.
pub trait Variant: Send + Sync {
    /// Where it leaves a tile's sums.
    fn layout(&self) -> &Layout;

    /// Tells it from the other variants of its class, in files of timings.
    fn name(&self) -> String;

    /// The ways to divide these sizes' work that are worth comparing, each in a good raster order. It may leave out
    /// those that take more than `limit` nanoseconds.
    fn divisions(&self, sizes: &Sizes, limit: f64) -> Works;

    /// The raster orders that are worth comparing for one of those.
    fn orders(&self, _: &Sizes, work: &Work) -> Orders {
        smallvec![(work.banded_axis, work.band)]
    }

    /// Its loop's cost model.
    fn model(&self) -> &'static Model;

    /// The nanoseconds of its launch, given values for that model's coefficients.
    fn time(&self, sizes: &Sizes, work: &Work, coefficients: &[f64]) -> f64;

    /// A time that no variant of its tile beats.
    fn least_time(&self, _: &Sizes) -> f64 {
        0.0
    }

    /// Whether it is one of the few by which its tile is judged beside others.
    fn is_typical(&self) -> bool {
        true
    }

    /// The pipeline that leads the planner to it, if any does.
    fn pinned(&self, work: &Work) -> Option<Pipeline>;

    /// Writes its kernel, for a program that is ordered for its [layout](Self::layout).
    fn write(&self, phases: &Phases, builder: KernelBuilder) -> Template;
}

impl Request<'_> {
    /// Whether tensor cores must start each stage from zero, and add it to an `f32` total.
    pub fn needs_promotion(&self) -> bool {
        let parts = self.splits.map_or(1, |splits| splits.most());
        self.program.accumulators[0].needs_promotion(self.bounds.depth.div_ceil(parts))
    }

    /// Whether it is a product of 16-bit operands that TMA cannot address, and that a slower loop could read in place.
    pub fn could_skip_copy(&self) -> bool {
        let program = self.program;
        self.pipeline == Pipeline::default()
            && program.groups.is_none()
            && program.products().all(|product| product.is_plain())
            && program.operands().all(|operand| operand.element.bytes() == 2)
            && !program.operands().all(|operand| operand.has_aligned_lines())
    }
}

impl Rewrite {
    pub fn repack(program: &Program, operand: &Access, reason: &'static str) -> Self {
        Self::Repack(program.operands().position(|known| known == operand).expect("it is an operand"), reason)
    }

    pub const fn cut_all(reason: &'static str) -> Self {
        Self::Cut(None, reason)
    }
}

impl Offer {
    /// The offer of these tiles, or of `otherwise` if none has a variant.
    pub fn of<V: Variant + 'static>(tiles: impl IntoIterator<Item = Vec<V>>, otherwise: Self) -> Self {
        let shared = |tile: Vec<V>| tile.into_iter().map(|variant| Arc::new(variant) as _).collect();
        let tiles: Vec<_> = tiles.into_iter().filter(|tile| !tile.is_empty()).map(shared).collect();
        if tiles.is_empty() { otherwise } else { Self::Tiles(tiles) }
    }
}
