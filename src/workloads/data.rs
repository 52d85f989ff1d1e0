//! Inputs that cycle through a random pool, so that a large one costs nothing to make or to know.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use bytemuck::cast_slice;
use rayon::prelude::*;
use tile_runtime::element::{Element, ElementType};
use tile_runtime::graph::Role;
use tile_runtime::{Argument, Device, Result, Tensor, ViewMut, with_element};

use super::{Fill, Operand};
use crate::{Array, Random, poison};

/// A prime, so that no two rows of a tensor start at the same place in the pool.
pub const POOL_LENGTH: usize = 262_139;

/// Random values of one type and distribution.
pub struct Pool {
    values: Vec<f64>,
    /// The same [`POOL_LENGTH`] values as they are in memory.
    pub bytes: Vec<u8>,
}

impl Pool {
    fn of<T: Element>(elements: &[T]) -> Self {
        Self { values: elements.iter().map(|element| element.to_f64()).collect(), bytes: cast_slice(elements).to_vec() }
    }

    fn shared(element: ElementType, fill: Fill) -> Arc<Self> {
        static NORMAL: LazyLock<Array> = LazyLock::new(|| Random::new(0).normal::<f64>([POOL_LENGTH]));
        static POOLS: LazyLock<Mutex<HashMap<(ElementType, Fill), Arc<Pool>>>> = LazyLock::new(Mutex::default);
        let make = || {
            let integers = |range| Random::new(1).integers([POOL_LENGTH], range);
            let values = match fill {
                Fill::Indices(end) => integers(0..end as i64),
                Fill::Normal { .. } if !element.is_float() => integers(-127..128),
                Fill::Normal { fan_in } => NORMAL.map(|value| value / (fan_in as f64).sqrt()),
            };
            Arc::new(with_element!(element, T => Self::of(&values.elements::<T>())))
        };
        POOLS.lock().expect("making a pool does not panic").entry((element, fill)).or_insert_with(make).clone()
    }
}

/// The contents of an input: element `i` in memory is entry `start + i` of the pool, cyclically.
pub struct Source {
    /// The pool.
    pub pool: Arc<Pool>,
    /// Where in it the tensor starts.
    pub start: usize,
    /// The tensor.
    pub operand: Operand,
}

impl Source {
    /// The contents that `seed` gives to a tensor.
    pub fn new(operand: &Operand, seed: usize) -> Self {
        Self {
            pool: Pool::shared(operand.element, operand.fill),
            start: seed * 7919 % POOL_LENGTH,
            operand: operand.clone(),
        }
    }

    /// The element at `position` in memory.
    pub fn at(&self, position: usize) -> f64 {
        self.pool.values[(self.start + position) % POOL_LENGTH]
    }

    /// The extent of the last axis.
    pub fn columns(&self) -> usize {
        self.operand.shape.last().copied().unwrap_or(1)
    }

    /// The product of the other extents.
    pub fn rows(&self) -> usize {
        self.operand.elements() / self.columns()
    }

    /// One row; a vector is row 0.
    pub fn row(&self, row: usize) -> Vec<f64> {
        let (first, step) = if self.operand.transposed { (row, self.rows()) } else { (row * self.columns(), 1) };
        (0..self.columns()).map(|column| self.at(first + column * step)).collect()
    }

    /// The dot product of `vector` with each of `rows`.
    pub fn times(&self, vector: &[f64], rows: Range<usize>) -> Vec<f64> {
        rows.into_par_iter().map(|row| self.row(row).iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    }
}

/// A tensor of any element type, whose positions are those in memory.
pub trait Buffer {
    /// The tensor as `operand` describes it.
    fn lend(&mut self, operand: &Operand) -> Result<Box<dyn Loan + '_>>;
    /// The values at these positions.
    fn read(&self, positions: Range<usize>) -> Result<Vec<f64>>;
    /// Overwrites it from the host: with `source`, or else with [`poison`].
    fn write(&mut self, source: Option<&Source>) -> Result<()>;
    /// Its address and its size in bytes.
    fn memory(&self) -> (u64, usize);
}

/// A view of any element type.
pub trait Loan {
    /// The argument for a parameter with this role.
    fn argument(&mut self, role: Role) -> Argument<'_>;
}

impl Operand {
    /// Zeros of this type and size.
    pub fn allocate(&self, device: &Device) -> Result<Box<dyn Buffer>> {
        with_element!(self.element, T => Ok(Box::new(device.zeros::<T>([self.elements()])?)))
    }
}

impl<T: Element> Buffer for Tensor<T> {
    fn lend(&mut self, operand: &Operand) -> Result<Box<dyn Loan + '_>> {
        Ok(Box::new(self.view_mut().with_strides(&operand.shape, operand.layout().strides)?))
    }

    fn read(&self, positions: Range<usize>) -> Result<Vec<f64>> {
        Ok(Array::read(&*self.view().narrow(0, positions.start, positions.len())?)?.values)
    }

    fn write(&mut self, source: Option<&Source>) -> Result<()> {
        let element = |at| source.map_or_else(poison, |source| T::from_f64(source.at(at)));
        let elements: Vec<T> = (0..self.len()).map(element).collect();
        self.copy_from(&elements)
    }

    fn memory(&self) -> (u64, usize) {
        (self.address(), self.len() * size_of::<T>())
    }
}

impl<T> Loan for ViewMut<'_, T> {
    fn argument(&mut self, role: Role) -> Argument<'_> {
        if role == Role::In { Argument::input(self) } else { Argument::output(self) }
    }
}
