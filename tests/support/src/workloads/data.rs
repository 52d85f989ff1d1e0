//! Inputs that cycle through a random pool, so that a large one costs nothing to make or to know.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use bytemuck::cast_slice;
use rayon::prelude::*;
use tile_runtime::element::{Element, ElementType};
use tile_runtime::with_element;

use super::Operand;
use crate::{Array, Random};

/// Four times a prime: groups of four keep their places, and rows seldom start at the same one.
const POOL_LENGTH: usize = 4 * 65_537;

/// How an input's values are drawn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fill {
    /// Normal values with a variance of `1 / fan_in`, or bytes drawn evenly. If `pruned`, each group of four keeps only
    /// its two largest.
    Normal { fan_in: usize, pruned: bool },
    /// Integers, drawn evenly.
    Integers(Range<i64>),
    /// The ends of uneven groups that together have about this many rows.
    Ends { groups: usize, rows: usize },
    /// These values, as the bits of `f64`s.
    Listed(Arc<[u64]>),
}

impl Fill {
    fn draw(&self, element: ElementType) -> Array {
        static NORMAL: LazyLock<Array> = LazyLock::new(|| Random::new(0).normal::<f64>([POOL_LENGTH]));
        let integers = |range| Random::new(1).integers([POOL_LENGTH], range);
        match *self {
            Self::Listed(ref bits) => Array::from_fn([bits.len()], |at| f64::from_bits(bits[at[0]])),
            Self::Integers(ref range) => integers(range.clone()),
            Self::Normal { .. } if !element.is_float() => integers(-127..128),
            Self::Normal { fan_in, pruned } => {
                let mut values = NORMAL.map(|value| value / (fan_in as f64).sqrt());
                for group in values.values.chunks_mut(4).filter(|_| pruned) {
                    let mut by_size: Vec<_> = group.iter_mut().collect();
                    by_size.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
                    by_size.into_iter().take(2).for_each(|value| *value = 0.0);
                }
                values
            }
            Self::Ends { groups, rows } => {
                let shares = |count: usize| (0..count).map(|group| 1 + 7 * group % 5).sum::<usize>();
                Array::from_fn([groups], |group| (shares(group[0] + 1) * (rows / 8) / shares(groups) * 8) as f64)
            }
        }
    }
}

/// Values of one type, and the same values as they are in memory.
struct Pool {
    values: Vec<f64>,
    bytes: Vec<u8>,
}

impl Pool {
    fn of<T: Element>(elements: &[T]) -> Self {
        Self { values: elements.iter().map(|element| element.to_f64()).collect(), bytes: cast_slice(elements).to_vec() }
    }

    fn shared(element: ElementType, fill: &Fill) -> Arc<Self> {
        type Pools = HashMap<(ElementType, Fill), Arc<Pool>>;
        static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Mutex::default);
        let make = || Arc::new(with_element!(element, T => Self::of(&fill.draw(element).elements::<T>())));
        POOLS.lock().expect("making a pool does not panic").entry((element, fill.clone())).or_insert_with(make).clone()
    }
}

/// The contents of an input: its memory is a pool, over and over, from some place in it on.
pub struct Source {
    pool: Arc<Pool>,
    start: usize,
    /// The tensor.
    pub operand: Operand,
}

impl Source {
    /// The contents that `seed` gives to a tensor.
    pub fn new(operand: &Operand, seed: usize) -> Self {
        let start =
            if matches!(operand.fill, Fill::Ends { .. } | Fill::Listed(_)) { 0 } else { seed * 4 * 7919 % POOL_LENGTH };
        Self { pool: Pool::shared(operand.element, &operand.fill), start, operand: operand.clone() }
    }

    /// The bytes that its memory repeats, in two parts. They live as long as the process.
    pub fn period(&self) -> [&[u8]; 2] {
        let (before, from_start) = self.pool.bytes.split_at(self.start * self.operand.element.bytes());
        [from_start, before]
    }

    /// All its elements, in memory's order.
    pub(super) fn elements<T: Element>(&self) -> Vec<T> {
        let period: Vec<T> =
            (0..self.pool.values.len().min(self.operand.elements())).map(|at| T::from_f64(self.at(at))).collect();
        let mut elements = period.repeat(self.operand.elements().div_ceil(period.len()));
        elements.truncate(self.operand.elements());
        elements
    }

    /// The element at `position` in memory.
    pub(super) fn at(&self, position: usize) -> f64 {
        self.pool.values[(self.start + position) % self.pool.values.len()]
    }

    /// The extent of the last axis.
    pub(super) fn columns(&self) -> usize {
        self.operand.shape.last().copied().unwrap_or(1)
    }

    /// The product of the other extents.
    pub(super) fn rows(&self) -> usize {
        self.operand.elements() / self.columns()
    }

    /// One row; a vector is row 0.
    pub(super) fn row(&self, row: usize) -> Vec<f64> {
        let (first, step) = if self.operand.transposed { (row, self.rows()) } else { (row * self.columns(), 1) };
        (0..self.columns()).map(|column| self.at(first + column * step)).collect()
    }

    /// The dot product of `vector` with each of `rows`.
    pub(super) fn times(&self, vector: &[f64], rows: Range<usize>) -> Vec<f64> {
        rows.into_par_iter().map(|row| self.row(row).iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    }
}
