//! Scans, tops and cutoffs of one row.

use std::cmp::Ordering;

use tile_core::element::Element;

use super::reduce::add;

/// Floats are summed in `f64`, so that the error does not grow along the row.
pub fn scan<T: Element>(row: &[T], results: &mut [T]) {
    let (mut wide, mut total) = (0.0, T::default());
    for (result, &term) in results.iter_mut().zip(row) {
        if T::TYPE.is_float() {
            wide += term.to_f64();
            total = T::from_f64(wide);
        } else {
            total = add(total, term);
        }
        *result = total;
    }
}

/// The order of two positions in a row: NaN first, then from the largest down, and equals as they lie.
fn order<T: Element>(row: &[T]) -> impl Fn(&usize, &usize) -> Ordering + Copy {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    move |&a, &b| row[b].partial_cmp(&row[a]).unwrap_or_else(|| is_nan(row[b]).cmp(&is_nan(row[a]))).then(a.cmp(&b))
}

/// The positions of the first `count` elements in that order, or of all if there are fewer.
pub fn top<T: Element>(row: &[T], count: usize) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..row.len()).collect();
    if count < row.len() {
        positions.select_nth_unstable_by(count, order(row));
        positions.truncate(count);
    }
    positions.sort_unstable_by(order(row));
    positions
}

/// See [`Op::Cutoff`](tile_core::graph::Op::Cutoff). Each step halves the candidates, so no row is sorted whole.
pub fn cutoff<T: Element>(keys: &[T], weights: &[f64], mut target: f64) -> i64 {
    let mut positions: Vec<usize> = (0..keys.len()).filter(|&at| weights[at] > 0.0).collect();
    let mut candidates = &mut positions[..];
    while candidates.len() > 1 {
        let half = candidates.len() / 2;
        candidates.select_nth_unstable_by(half, order(keys));
        let (earlier, later) = candidates.split_at_mut(half);
        let total: f64 = earlier.iter().map(|&at| weights[at]).sum();
        (candidates, target) = if total >= target { (earlier, target) } else { (later, target - total) };
    }
    candidates.first().map_or(-1, |&position| position as i64)
}
