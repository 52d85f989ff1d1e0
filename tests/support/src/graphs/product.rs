//! The results that the manual allows for a matrix product.

use tile_runtime::Target;
use tile_runtime::element::ElementType;
use tile_runtime::graph::{Factors, Graph, NodeId, Op, ProductMode, Role};

use super::interval::{Interval, LEAST_NORMAL, ROUNDING, Sum, quantum};
use super::tile::{Point, Tile};

/// The bits that NVIDIA's instructions keep below the largest exponent since the last promotion: for FP8, and for f16.
const SUM_BITS: [u32; 2] = [13, 24];

pub struct Product<'a> {
    left: &'a Tile<Interval>,
    /// The right operand, transposed.
    right: Tile<Interval>,
    scales: [Option<&'a Tile<Interval>>; 2],
    groups: Option<&'a Tile<Interval>>,
    range: Option<[&'a Tile<Interval>; 2]>,
    is_sparse: [bool; 2],
    is_float: bool,
    /// The terms that may pass through its accumulator, and whether some belong to other products.
    terms: usize,
    is_shared: bool,
    mode: ProductMode,
    /// An operand below this may count as zero.
    flushed_below: f64,
    sum_bits: u32,
    /// Where sums keep only those bits, the least normal operands, whose exponents a subnormal one counts as having.
    least_normal: Option<[f64; 2]>,
}

fn least_normal(element: ElementType) -> f64 {
    element.narrow_format().map_or(LEAST_NORMAL, |format| 2_f64.powi(1 - format.bias as i32))
}

fn is_sparse(graph: &Graph, mut id: NodeId) -> bool {
    while let Op::Transpose(inner) = graph.nodes[id.0].op {
        id = inner;
    }
    matches!(graph.nodes[id.0].op, Op::Load(at) if graph.parameters[at].role == Role::Sparse)
}

impl<'a> Product<'a> {
    /// `shared_depth` is the K of all that may be summed with it, if anything may.
    pub fn new(
        graph: &Graph,
        named: &[usize],
        tiles: &'a [Tile<Interval>],
        factors: Factors,
        target: Target,
        shared_depth: Option<usize>,
    ) -> Self {
        let [left, right] = factors.operands.map(|id| &tiles[id.0]);
        let types = factors.operands.map(|id| graph.nodes[id.0].element);
        let mut turned = graph.nodes[factors.operands[1].0].shape.clone();
        turned.last_chunk_mut::<2>().expect("a tile has two axes").reverse();
        let flushes = target == Target::Gfx90a && types[0].bytes() == 2;
        Self {
            left,
            right: Tile::from_fn(&turned, named, |_, [entry, row, column]| right.own(entry, column, row)),
            scales: factors.scales.map(|id| id.map(|id| &tiles[id.0])),
            groups: factors.groups.map(|id| &tiles[id.0]),
            range: factors.range.map(|bounds| bounds.map(|id| &tiles[id.0])),
            is_sparse: factors.operands.map(|id| is_sparse(graph, id)),
            is_float: types[0].is_float() || factors.scales != [None; 2],
            terms: shared_depth.unwrap_or(left.extents[2]) + 8,
            is_shared: shared_depth.is_some(),
            mode: factors.mode,
            flushed_below: if flushes { least_normal(types[0]) } else { 0.0 },
            sum_bits: SUM_BITS[usize::from(!types[0].is_fp8())],
            least_normal: ((types[0].is_fp8() || types[0] == ElementType::F16)
                && matches!(target, Target::Sm80 | Target::Sm90))
            .then(|| types.map(least_normal)),
        }
    }

    pub fn at(&self, point: Point) -> Interval {
        match self.groups {
            Some(groups) => groups.own(0, point[1], 0).follow(|group| self.sum(point, group)),
            None => self.sum(point, point[0]),
        }
    }

    /// An operand as the instruction may see it.
    fn operand(&self, value: Interval) -> Interval {
        let has_few_bits = |size: f64| size == 0.0 || (LEAST_NORMAL..2048.0 * quantum(size)).contains(&size);
        if self.mode == ProductMode::Tf32 && !(value.is_point() && has_few_bits(value.magnitude())) {
            value.widened(1.0 / 2048.0, LEAST_NORMAL / 2048.0)
        } else if self.flushed_below > 0.0 {
            value.or_flushed(self.flushed_below)
        } else {
            value
        }
    }

    fn sum(&self, [entry, row, column]: Point, right_entry: usize) -> Interval {
        let (lefts, rights) = (self.left.row(entry, row), self.right.row(right_entry, column));
        let right_axes = [self.right.axes[1].clone(), self.right.axes[0].clone()];
        let (mut sum, mut nominal_magnitude) = (Sum::EMPTY, 0.0);
        let [first, end] =
            self.range.map_or([0, lefts.len()], |range| range.map(|bound| bound.own(entry, 0, 0).low as usize));
        for k in first..end.min(lefts.len()) {
            let (a, b) = (self.operand(lefts[k]), self.operand(rights[k]));
            let (mut term, mut factor) = (a.zip(b, |a, b| a * b), 1.0);
            let mut scale_by = |scale: Interval| {
                (term, factor) = (term.zip(scale, |term, scale| term * scale), factor * scale.magnitude());
            };
            if let Some(scales) = self.scales[0] {
                scale_by(scales.at(&self.left.axes, [entry, row, k]));
            }
            if let Some(scales) = self.scales[1] {
                scale_by(scales.at(&right_axes, [right_entry, k, column]));
            }
            if let Some([least_a, least_b]) = self.least_normal {
                nominal_magnitude += a.magnitude().max(least_a) * b.magnitude().max(least_b) * factor;
            }
            // A sparse instruction skips a zero, even against a NaN.
            let is_skipped = (self.is_sparse[0] && a.contains(0.0)) || (self.is_sparse[1] && b.contains(0.0));
            sum.add(if is_skipped { term.or(Interval::ZERO) } else { term });
        }
        if !self.is_float {
            return sum.finish(0.0);
        }
        if self.is_shared || !sum.fits(nominal_magnitude, self.sum_bits - 1) {
            sum.blur();
        }
        // Tensor cores truncate their sums, and may flush what is subnormal.
        let total = sum.finish(2.0 * ROUNDING * self.terms as f64);
        let run = if self.mode == ProductMode::FastAccumulate { self.terms } else { self.terms.min(128 + 8) };
        let lost = nominal_magnitude * run as f64 / f64::from(1 << self.sum_bits) + self.terms as f64 * LEAST_NORMAL;
        if sum.is_exact() { total } else { total.widened(0.0, lost) }
    }
}
