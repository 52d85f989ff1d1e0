//! Plain `f64` arrays on the host, in which references are computed.

use rayon::prelude::*;
use tile_runtime::element::Element;
use tile_runtime::{Device, Result, Tensor, TensorSlice};

/// A row-major array. Operations on two of them broadcast from the last axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// The elements.
    pub values: Vec<f64>,
}

/// The index of element `position` of a row-major array.
pub(crate) fn index_of(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (entry, extent) in index.iter_mut().zip(shape).rev() {
        (*entry, position) = (position % extent, position / extent);
    }
    index
}

/// Calls `visit` with each index of `shape`, in row-major order.
pub(crate) fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product::<usize>() {
        visit(&index);
        for (entry, &extent) in index.iter_mut().zip(shape).rev() {
            *entry = if *entry + 1 == extent { 0 } else { *entry + 1 };
            if *entry != 0 {
                break;
            }
        }
    }
}

fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let (mut shape, shorter) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (extent, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        assert!(*extent == other || *extent == 1 || other == 1, "{a:?} and {b:?} do not broadcast");
        *extent = if *extent == 1 { other } else { *extent };
    }
    shape
}

/// The position in an array of `shape` of the element that broadcasts to `index`.
fn position(shape: &[usize], index: &[usize]) -> usize {
    let axes = shape.iter().zip(&index[index.len() - shape.len()..]);
    axes.fold(0, |position, (&extent, &entry)| position * extent + if extent == 1 { 0 } else { entry })
}

impl Array {
    /// An array of `values`.
    pub fn new(shape: impl AsRef<[usize]>, values: impl Into<Vec<f64>>) -> Self {
        let (shape, values) = (shape.as_ref().to_vec(), values.into());
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the values do not fill {shape:?}");
        Self { shape, values }
    }

    /// An array with one value throughout.
    pub fn full(shape: impl AsRef<[usize]>, value: f64) -> Self {
        Self::new(&shape, vec![value; shape.as_ref().iter().product()])
    }

    /// An array whose elements are a function of their index.
    pub fn from_fn(shape: impl AsRef<[usize]>, mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut values = Vec::new();
        for_each_index(shape.as_ref(), |index| values.push(value(index)));
        Self::new(shape, values)
    }

    /// The elements of a tensor.
    pub fn read<T: Element>(tensor: &TensorSlice<T>) -> Result<Self> {
        Ok(Self::new(tensor.shape(), tensor.to_vec()?.into_iter().map(T::to_f64).collect::<Vec<_>>()))
    }

    /// The elements, rounded to `T`.
    pub fn elements<T: Element>(&self) -> Vec<T> {
        self.values.iter().map(|&value| T::from_f64(value)).collect()
    }

    /// A tensor of the elements, rounded to `T`.
    pub fn to_device<T: Element>(&self, device: &Device) -> Result<Tensor<T>> {
        device.tensor(&self.elements(), &self.shape)
    }

    /// The element that broadcasts to `index`.
    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[position(&self.shape, index)]
    }

    /// A function of each element.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape.clone(), values: self.values.iter().map(|&value| function(value)).collect() }
    }

    /// A function of the elements of two arrays.
    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::from_fn(broadcast(&self.shape, &other.shape), |index| function(self.at(index), other.at(index)))
    }

    /// The sums over each axis that `shape` lacks, or has as 1.
    pub fn sum_to(&self, shape: impl AsRef<[usize]>) -> Self {
        let (mut sums, mut values) = (Self::full(shape, 0.0), self.values.iter());
        for_each_index(&self.shape, |index| sums.values[position(&sums.shape, index)] += values.next().unwrap_or(&0.0));
        sums
    }

    /// The last two axes exchanged.
    pub fn t(&self) -> Self {
        let (batch, rows, columns) = self.matrices();
        let element = |index: &[usize]| {
            let (entry, column, row) = (&index[..batch.len()], index[batch.len()], index[batch.len() + 1]);
            self.values[(position(batch, entry) * rows + row) * columns + column]
        };
        Self::from_fn([batch, &[columns, rows]].concat(), element)
    }

    /// The product of `(…, M, K)` with the transpose of `(…, N, K)`, as a linear layer has it.
    pub fn linear(&self, weights: &Self) -> Self {
        let ((left_batch, rows, depth), (right_batch, columns, other_depth)) = (self.matrices(), weights.matrices());
        assert_eq!(depth, other_depth, "the depths differ");
        let batch = broadcast(left_batch, right_batch);
        let mut result = Self::full([&batch[..], &[rows, columns]].concat(), 0.0);
        result.values.par_chunks_mut(columns.max(1)).enumerate().for_each(|(row, sums)| {
            let entry = index_of(row / rows, &batch);
            let left = &self.values[(position(left_batch, &entry) * rows + row % rows) * depth..][..depth];
            let rights = &weights.values[position(right_batch, &entry) * columns * depth..];
            for (sum, right) in sums.iter_mut().zip(rights.chunks(depth.max(1))) {
                // Indexed, because tests are built without optimisation, where iterators cost ten times as much.
                let mut k = 0;
                while k < depth {
                    *sum += left[k] * right[k];
                    k += 1;
                }
            }
        });
        result
    }

    fn matrices(&self) -> (&[usize], usize, usize) {
        let (batch, &[rows, columns]) = self.shape.split_last_chunk().expect("an array of matrices");
        (batch, rows, columns)
    }
}
