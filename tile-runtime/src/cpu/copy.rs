//! Copies between strided matrices, which also broadcast and transpose.

use super::vector::{vectorised, with_word};

/// A matrix in memory.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: *mut u8,
    /// In elements, from row to row and from column to column.
    pub strides: [usize; 2],
}

impl Matrix {
    pub fn dense(start: *const u8, columns: usize) -> Self {
        Self { start: start.cast_mut(), strides: [columns, 1] }
    }

    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// Whether a matrix of this size has its rows end to end.
    pub fn is_dense(&self, [rows, columns]: [usize; 2]) -> bool {
        (rows == 1 || self.strides[0] == columns) && (columns == 1 || self.strides[1] == 1)
    }

    pub fn at<T>(&self, row: usize, column: usize) -> *mut T {
        self.start.cast::<T>().wrapping_add(row * self.strides[0] + column * self.strides[1])
    }
}

/// The side of the squares that a transpose turns in registers.
const SQUARE: usize = 16;

/// Copies elements of `bytes` each.
///
/// # Safety
/// Both matrices are aligned, valid for this size, and apart.
pub unsafe fn copy(from: Matrix, to: Matrix, size: [usize; 2], bytes: usize) {
    // SAFETY: the caller's.
    unsafe {
        if from.is_dense(size) && to.is_dense(size) {
            return to.start.copy_from_nonoverlapping(from.start, size[0] * size[1] * bytes);
        }
        let along_rows = size[1] > 1 && (to.strides[1] == 1 || to.strides[0] != 1 || size[0] == 1);
        let (from, to, size) =
            if along_rows { (from, to, size) } else { (from.transposed(), to.transposed(), [size[1], size[0]]) };
        with_word!(bytes, T => vectorised!(copy_rows::<T>(from, to, size)));
    }
}

/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn copy_rows<T: Copy>(from: Matrix, to: Matrix, [rows, columns]: [usize; 2]) {
    // SAFETY: the caller's; every position is within the size.
    unsafe {
        match (from.strides, to.strides[1]) {
            ([_, 1], 1) => {
                (0..rows).for_each(|row| to.at::<T>(row, 0).copy_from_nonoverlapping(from.at(row, 0), columns))
            }
            ([_, 0], 1) => {
                for row in 0..rows {
                    std::slice::from_raw_parts_mut(to.at::<T>(row, 0), columns).fill(*from.at(row, 0));
                }
            }
            ([1, _], 1) if rows >= SQUARE && columns >= SQUARE => {
                // The last squares overlap those before them, so that there is no ragged edge.
                let starts = |extent: usize| (0..extent).step_by(SQUARE).map(move |start| start.min(extent - SQUARE));
                for column in starts(columns) {
                    for row in starts(rows) {
                        turn_square::<T>(from.at(row, column), from.strides[1], to.at(row, column), to.strides[0]);
                    }
                }
            }
            _ => {
                let (from, to) = if rows > columns { (from.transposed(), to.transposed()) } else { (from, to) };
                for outer in 0..rows.min(columns) {
                    for inner in 0..rows.max(columns) {
                        *to.at::<T>(outer, inner) = *from.at(outer, inner);
                    }
                }
            }
        }
    }
}

/// Transposes a square by interleaving its halves, once for each bit of a position: a form that compiles to shuffles.
///
/// # Safety
/// Each pointer is valid for [`SQUARE`] runs of as many elements, a stride apart.
#[inline(always)]
unsafe fn turn_square<T: Copy>(from: *const T, from_stride: usize, to: *mut T, to_stride: usize) {
    type Square<T> = [[T; SQUARE]; SQUARE];
    #[inline(always)]
    fn interleave<T: Copy>(square: &Square<T>) -> Square<T> {
        let mut result = *square;
        for pair in 0..SQUARE / 2 {
            let (upper, lower) = (square[pair], square[pair + SQUARE / 2]);
            let both = &mut result.as_flattened_mut()[2 * pair * SQUARE..][..2 * SQUARE];
            for place in 0..SQUARE {
                (both[2 * place], both[2 * place + 1]) = (upper[place], lower[place]);
            }
        }
        result
    }
    // SAFETY: the caller's.
    let square: Square<T> =
        std::array::from_fn(|line| unsafe { from.add(line * from_stride).cast::<[T; SQUARE]>().read() });
    for (line, run) in interleave(&interleave(&interleave(&interleave(&square)))).into_iter().enumerate() {
        // SAFETY: the caller's.
        unsafe { to.add(line * to_stride).cast::<[T; SQUARE]>().write(run) };
    }
}
