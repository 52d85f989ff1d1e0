//! A block of a sum of matrix products.

use gemm::Parallelism;
use tile_core::element::{Element, ElementType};
use tile_core::program::{Access, Accumulator, Program, Source};
use tile_core::scalar::ScalarOp;

use super::address::Strip;
use super::copy::{Matrix, copy};
use super::reduce::{add, mul};
use super::vector::{Bytes, Loop, room, values, vectorised};

/// The depth of the panels in which operands are widened.
const PANEL_DEPTH: usize = 256;

/// Multiplies operands, first widening those that are narrower than their sum.
pub struct Multiplier {
    /// Two panels of operands as they are, then two widened.
    panels: Bytes,
    panel_bytes: usize,
}

impl Multiplier {
    pub fn new(program: &Program, [rows, columns]: [usize; 2]) -> Self {
        let needs = |sum: &Accumulator| {
            let packed = sum.products.iter().filter(|product| !is_native(&product.left));
            packed.map(|product| product.depth.min(PANEL_DEPTH) * rows.max(columns) * sum.element.bytes()).max()
        };
        let panel_bytes = program.accumulators.iter().filter_map(needs).max().unwrap_or(0).next_multiple_of(64);
        Self { panels: Bytes::new(4 * panel_bytes), panel_bytes }
    }

    /// Writes the accumulator at the points of `block`, row after row.
    ///
    /// # Safety
    /// The operands are valid at those points, which are no more than this was made for, and `result` has room for them.
    pub unsafe fn multiply(&self, sum: &Accumulator, block: &Strip, result: *mut u8) {
        let ([rows, columns], mut adds) = (block.size(), false);
        for product in &sum.products {
            let step = if is_native(&product.left) { product.depth } else { PANEL_DEPTH };
            for start in (0..product.depth).step_by(step) {
                let depth = step.min(product.depth - start);
                let part = |access: &Access| {
                    let matrix = block.matrix(access).expect("operands have plain strides");
                    let stride = access.stride(Source::Depth);
                    (matrix.start.wrapping_add(start * stride * access.element.bytes()), matrix.strides, stride)
                };
                let ((left, [row_stride, _], left_step), (right, [_, column_stride], right_step)) =
                    (part(&product.left), part(&product.right));
                let mut left = Matrix { start: left, strides: [row_stride, left_step] };
                let mut right = Matrix { start: right, strides: [right_step, column_stride] };
                // SAFETY: the caller's; the panels hold this depth.
                unsafe {
                    if !is_native(&product.left) {
                        left = self.widened(0, left, [rows, depth], product.left.element, sum.element);
                        right = self.widened(1, right, [depth, columns], product.right.element, sum.element);
                    }
                    let size = [rows, columns, depth];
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
    }

    /// A dense copy in the type `to`. Floats keep their major axis, and integers become row-major.
    ///
    /// # Safety
    /// The matrix is valid for this size, which a panel holds.
    unsafe fn widened(
        &self,
        side: usize,
        matrix: Matrix,
        size: [usize; 2],
        from: ElementType,
        to: ElementType,
    ) -> Matrix {
        let turned = to.is_float() && matrix.strides[0] < matrix.strides[1];
        let (matrix, size) = if turned { (matrix.transposed(), [size[1], size[0]]) } else { (matrix, size) };
        let [mut source, mut target] =
            [side, side + 2].map(|panel| self.panels.pointer().wrapping_add(panel * self.panel_bytes));
        // SAFETY: the caller's.
        unsafe {
            copy(matrix, Matrix::dense(source, size[1]), size, from.bytes());
            if from != to {
                // An `f32` holds every narrow float and 8-bit integer.
                Loop::new(ScalarOp::Cast, from, ElementType::F32).run(
                    [source.cast_const(); 3],
                    target,
                    size[0] * size[1],
                );
                (source, target) = (target, source);
            }
            if from != to && to != ElementType::F32 {
                Loop::new(ScalarOp::Cast, ElementType::F32, to).run(
                    [source.cast_const(); 3],
                    target,
                    size[0] * size[1],
                );
                source = target;
            }
        }
        let dense = Matrix::dense(source, size[1]);
        if turned { dense.transposed() } else { dense }
    }
}

/// Whether the `gemm` crate takes this operand as it is.
fn is_native(operand: &Access) -> bool {
    matches!(operand.element, ElementType::F32 | ElementType::F64)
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
