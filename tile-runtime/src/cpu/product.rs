//! A block of a sum of matrix products.

use std::collections::BTreeSet;
use std::ops::Range;

use gemm::Parallelism;
use tile_core::element::{Element, ElementType};
use tile_core::program::{Access, Accumulator, Product, Program, RowIndex, Source};
use tile_core::scalar::ScalarOp;

use super::address::{Strip, checked, read_integer};
use super::cache::CACHE_LINE;
use super::copy::copy;
use super::formula::Operand;
use super::matrix::Matrix;
use super::reduce::{add, mul};
use super::vector::{Bytes, Loop, room, values, vectorised};

/// The depth of the panels in which operands are widened.
const PANEL_DEPTH: usize = 256;

/// Multiplies operands, through panels unless the `gemm` crate can take them as they are.
pub struct Multiplier {
    /// Two panels for each operand, which its casts pass between.
    panels: Bytes,
    panel_bytes: usize,
    /// Each operand that is computed, after the access that it stands for.
    computed: Vec<(Access, Operand)>,
}

/// A range of K, in one block.
struct Slab<'a> {
    block: &'a Strip<'a>,
    product: &'a Product,
    depths: Range<usize>,
}

impl Multiplier {
    pub fn new(program: &Program, [rows, columns]: [usize; 2]) -> Self {
        let needs = |sum: &Accumulator| {
            let packed = sum.products.iter().filter(|product| !is_native(product));
            packed.map(|product| product.depth.min(PANEL_DEPTH) * rows.max(columns) * sum.element.bytes()).max()
        };
        let panel_bytes = program.accumulators.iter().filter_map(needs).max().unwrap_or(0).next_multiple_of(CACHE_LINE);
        let sides =
            program.products().flat_map(|product| [&product.left, &product.right].into_iter().zip(&product.formulas));
        let computed =
            sides.filter_map(|(access, formula)| Some((access.clone(), Operand::new(formula.as_ref()?, PANEL_DEPTH))));
        Self { panels: Bytes::new(4 * panel_bytes), panel_bytes, computed: computed.collect() }
    }

    /// Writes the accumulator at the points of `block`, row after row.
    ///
    /// # Safety
    /// The products' accesses are valid at those points, which are no more than this was made for, and `result` has room
    /// for them.
    pub unsafe fn multiply(&self, sum: &Accumulator, block: &Strip, result: *mut u8, faults: &mut BTreeSet<usize>) {
        let ([rows, columns], mut adds) = (block.size(), false);
        for product in &sum.products {
            let step = if is_native(product) { product.depth } else { PANEL_DEPTH };
            let [first, end] = product.range.as_ref().map_or([0, product.depth], |bounds| {
                // SAFETY: the caller's.
                let read =
                    |bound| unsafe { read_integer(ElementType::I64, block.operand_address(bound, Source::Row, 0, 0)) };
                bounds.each_ref().map(|bound| read(bound).clamp(0, product.depth as i64) as usize)
            });
            for start in (first..end).step_by(step) {
                let slab = Slab { block, product, depths: start..end.min(start + step) };
                let size = [rows, columns, slab.depths.len()];
                // SAFETY: the caller's; the panels hold this depth.
                unsafe {
                    let [left, right] = [0, 1].map(|side| match is_native(product) {
                        true => slab.operand(side, slab.lines(side).start),
                        false => self.panel(&slab, side, sum.element, faults),
                    });
                    let right = right.transposed();
                    match sum.element {
                        ElementType::F32 => float_product::<f32>(left, right, result, size, adds),
                        ElementType::F64 => float_product::<f64>(left, right, result, size, adds),
                        ElementType::I64 => integer_product::<i64>(left, right, result, size, adds),
                        _ => integer_product::<i32>(left, right, result, size, adds),
                    }
                }
                adds = true;
            }
        }
        if !adds {
            // SAFETY: the caller's.
            unsafe { result.write_bytes(0, rows * columns * sum.element.bytes()) };
        }
    }

    /// An operand's lines as `element`, gathered and scaled. Floats keep their major axis; of integers, the left is
    /// contiguous along K and the right across it.
    ///
    /// # Safety
    /// As for [`multiply`](Self::multiply).
    unsafe fn panel(&self, slab: &Slab, side: usize, element: ElementType, faults: &mut BTreeSet<usize>) -> Matrix {
        let (lines, own) = (slab.lines(side), slab.product.operand(side).element);
        let (original, size) = (slab.operand(side, lines.start), [lines.len(), slab.depths.len()]);
        let gathered = slab.product.gathered.as_ref().filter(|_| side == 0);
        let computed = self.computed.iter().find(|(access, _)| access == slab.product.operand(side));
        let across = if element.is_float() {
            gathered.is_none() && computed.is_none() && original.strides[0] < original.strides[1]
        } else {
            side == 1
        };
        let at =
            |start| if across { Matrix::dense(start, size[0]).transposed() } else { Matrix::dense(start, size[1]) };
        let [mut source, mut target] =
            [side, side + 2].map(|panel| self.panels.pointer().wrapping_add(panel * self.panel_bytes));
        // SAFETY: the caller's.
        unsafe {
            match gathered {
                None if let Some((_, operand)) = computed => {
                    operand.compute(slab.block, [lines, slab.depths.clone()], at(source), faults);
                }
                None => copy(original, at(source), size, own.bytes()),
                Some(RowIndex { positions, extent, parameter }) => {
                    for (place, row) in lines.enumerate() {
                        let index =
                            read_integer(positions.element, slab.block.operand_address(positions, Source::Row, row, 0));
                        let line = source.add(place * size[1] * own.bytes());
                        match checked(index, *extent, *parameter, faults) {
                            Some(row) => copy(slab.operand(0, row), at(line), [1, size[1]], own.bytes()),
                            None => line.write_bytes(0, size[1] * own.bytes()),
                        }
                    }
                }
            }
            // An `f32` holds every narrow float and 8-bit integer.
            for (from, to) in [(own, ElementType::F32), (ElementType::F32, element)] {
                if own != element && from != to {
                    Loop::new(ScalarOp::Cast, from, to).run([source.cast_const(); 3], target, size[0] * size[1]);
                    (source, target) = (target, source);
                }
            }
            slab.scale(side, at(source));
        }
        at(source)
    }
}

impl Slab<'_> {
    const SOURCES: [Source; 2] = [Source::Row, Source::Column];

    /// The block's rows or columns.
    fn lines(&self, side: usize) -> Range<usize> {
        [&self.block.points.rows, &self.block.points.columns][side].clone()
    }

    /// An operand from this line on, with K along its rows.
    fn operand(&self, side: usize, line: usize) -> Matrix {
        let (access, source) = (self.product.operand(side), Self::SOURCES[side]);
        let start = self.block.operand_address(access, source, line, self.depths.start);
        Matrix { start, strides: [access.stride(source), access.stride(Source::Depth)] }
    }

    /// Multiplies an operand's panel by its scales, if it has any.
    ///
    /// # Safety
    /// The scales are valid for this slab, and so is the panel, which is then of `f32`.
    unsafe fn scale(&self, side: usize, panel: Matrix) {
        let Some(scales) = &self.product.scales[side] else { return };
        let along_depth = scales.terms.iter().find(|term| term.coordinate.source == Source::Depth);
        let run = along_depth.map_or(usize::MAX, |term| term.coordinate.run());
        for (place, line) in self.lines(side).enumerate() {
            let mut depth = self.depths.start;
            while depth < self.depths.end {
                let end = self.depths.end.min((depth / run + 1).saturating_mul(run));
                // SAFETY: the caller's.
                unsafe {
                    let scale = *self.block.operand_address(scales, Self::SOURCES[side], line, depth).cast::<f32>();
                    (depth..end).for_each(|depth| *panel.at::<f32>(place, depth - self.depths.start) *= scale);
                }
                depth = end;
            }
        }
    }
}

/// Whether the `gemm` crate takes the operands as they are.
fn is_native(product: &Product) -> bool {
    matches!(product.left.element, ElementType::F32 | ElementType::F64) && product.gathered.is_none()
}

/// # Safety
/// The operands and the dense result are valid for these rows, columns and depth.
unsafe fn float_product<T: Element>(
    left: Matrix,
    right: Matrix,
    result: *mut u8,
    [rows, columns, depth]: [usize; 3],
    adds: bool,
) {
    let one = T::from_i64(1);
    let [[left_rows, left_columns], [right_rows, right_columns]] =
        [left, right].map(|matrix| matrix.strides.map(|stride| stride as isize));
    // SAFETY: the caller's.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            result.cast::<T>(), 1, columns as isize, adds,
            left.start.cast(), left_columns, left_rows,
            right.start.cast(), right_columns, right_rows,
            one, one, false, false, false, Parallelism::None,
        );
    };
}

/// # Safety
/// The dense operands and result are valid for these rows, columns and depth.
unsafe fn integer_product<T: Element>(
    left: Matrix,
    right: Matrix,
    result: *mut u8,
    [rows, columns, depth]: [usize; 3],
    adds: bool,
) {
    // SAFETY: the caller's.
    let (left, right, result) = unsafe {
        (
            values::<T>(left.start, rows * depth),
            values::<T>(right.start, depth * columns),
            room::<T>(result, rows * columns),
        )
    };
    if !adds {
        result.fill(T::default());
    }
    vectorised!(for (sums, factors) in result.chunks_mut(columns).zip(left.chunks(depth)) {
        for (&factor, row) in factors.iter().zip(right.chunks(columns)) {
            for (sum, &x) in sums.iter_mut().zip(row) {
                *sum = add(*sum, mul(factor, x));
            }
        }
    });
}
