//! The tile, and the operations that only move its elements.

use std::marker::PhantomData;

use super::handle::Handle;
use super::recorder::require_width;
use super::{Axis, Const, Covers, Scalar, Shape, TileShape};
use crate::element::{Element, Float};
use crate::scalar::ScalarOp;

/// A value of element type `T` at each point of shape `S`.
///
/// A tile is a handle to a step of the kernel that is being recorded, and holds no data. It stands for the whole
/// shape: the planner cuts it into the pieces that blocks work on.
pub struct Tile<T, S> {
    pub(super) handle: Handle,
    // A recording belongs to one thread.
    marker: PhantomData<*const (T, S)>,
}

/// A run-time number: what a parameter such as `eps: f32` is in a kernel's body. It broadcasts over any shape.
pub type Uniform<T> = Tile<T, ()>;

impl<T, S> Clone for Tile<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Tile<T, S> {}

impl<T, S> Tile<T, S> {
    /// `handle` must have exactly this element type and shape.
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, marker: PhantomData }
    }
}

impl<T: Element, S: TileShape> Tile<T, S> {
    /// Each element as a `U`: Rust's `as` where that exists, and otherwise to nearest even. FP8 saturates.
    pub fn cast<U: Element>(self) -> Tile<U, S> {
        Tile::new(self.handle.cast(U::TYPE))
    }

    /// Each element as a narrower float, rounded toward zero.
    pub fn cast_truncating<U: Float>(self) -> Tile<U, S>
    where
        T: Float,
    {
        if T::TYPE == U::TYPE {
            return self.cast();
        }
        Tile::new(Handle::map(ScalarOp::CastTruncating, U::TYPE, &[self.widened().handle]))
    }

    /// The same elements, repeated to fill the shape `To`.
    pub fn broadcast<To: Shape + Covers<S>>(self) -> Tile<T, To> {
        Tile::new(self.handle.broadcast(To::axes()))
    }

    /// An element, in the type in which arithmetic on it is done.
    pub(super) fn widened(self) -> Scalar<T::Compute> {
        Scalar::new(self.handle.cast(T::TYPE.compute()))
    }
}

impl<T: Element, S: Shape> Tile<T, S> {
    /// The tile with its rows and columns exchanged. Batch axes stay as they are.
    #[doc(alias = "transpose")]
    pub fn t(self) -> Tile<T, S::With<S::Columns, S::Rows>> {
        Tile::new(self.handle.transpose())
    }

    /// The columns of a `Const` axis, cycled along `N`.
    pub fn repeat<N: Axis>(self) -> Tile<T, S::With<S::Rows, N>>
    where
        S::Columns: Fixed,
    {
        require_width("the tile given to `repeat`", <S::Columns as Fixed>::EXTENT);
        Tile::new(self.handle.repeat(N::axis()))
    }

    /// The tile with each pair of adjacent blocks of `WIDTH` columns exchanged. A launch is refused unless the
    /// number of columns is a multiple of `2 * WIDTH`.
    pub fn swap_columns<const WIDTH: usize>(self) -> Self {
        require_width("a block of `swap_columns`", WIDTH);
        Tile::new(self.handle.swap_columns(WIDTH))
    }
}

/// A [`Const`] axis.
#[diagnostic::on_unimplemented(
    message = "`repeat` cycles a `Const` axis, but these columns are `{Self}`",
    note = "declare the period in the parameter's shape, as in `(M, Const<64>)`"
)]
pub trait Fixed {
    /// Its extent.
    const EXTENT: usize;
}

impl<const EXTENT: usize> Fixed for Const<EXTENT> {
    const EXTENT: usize = EXTENT;
}
