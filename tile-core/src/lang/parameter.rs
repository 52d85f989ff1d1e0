//! A kernel's parameters, as its body sees them.

use std::marker::PhantomData;
use std::ops::Deref;

use super::handle::{Slot, declare};
use super::sealed::Same;
use super::staging::Capture;
use super::{IntoTile, Operand, Scalar, Takes, TensorShape, Tile, TileOf, TileShape, Tiles, Uniform};
use crate::element::Element;
use crate::graph::Role;

/// A tensor that the kernel reads. It serves wherever its [`tiles`](Self::tiles) do.
pub struct In<T, S: TensorShape> {
    tiles: Tile<T, S::Tiles>,
}

/// A tensor that the kernel must write, once, and cannot read.
#[must_use = "an `Out` must be stored"]
pub struct Out<T, S> {
    pub(super) slot: Slot,
    marker: PhantomData<Tile<T, S>>,
}

/// A tensor that the kernel reads and may write, once. Every read sees it as it was before the launch.
pub struct InOut<T, S: TensorShape> {
    tiles: Tile<T, S::Tiles>,
    slot: Slot,
}

/// Somewhere that a tile of shape `S` can be written.
#[diagnostic::on_unimplemented(
    message = "nothing can be stored in `{Self}`",
    label = "not an output",
    note = "declare the parameter as `Out` or `InOut`"
)]
pub trait Destination<S> {
    /// The type of its elements.
    type Element: Element;

    /// Writes the tile.
    fn write(self, tile: Tile<Self::Element, S>);
}

#[diagnostic::on_unimplemented(
    message = "an `Out` cannot be read",
    label = "this reads an `Out`",
    note = "declare the parameter as `InOut` to read what it held before the launch"
)]
pub trait Readable<Tiles> {
    fn read(&self) -> Tiles;
}

impl<T: Element> Uniform<T> {
    #[doc(hidden)]
    pub fn declare(name: &str) -> Self {
        Self::new(declare(name, Role::Number, T::TYPE, Vec::new()).load())
    }
}

impl<T: Element, S: TensorShape> In<T, S> {
    #[doc(hidden)]
    pub fn declare(name: &str) -> Self {
        Self { tiles: Tile::new(declare(name, Role::In, T::TYPE, S::declared()).load()) }
    }
}

impl<T: Element, S: TensorShape> Out<T, S> {
    #[doc(hidden)]
    pub fn declare(name: &str) -> Self {
        Self { slot: declare(name, Role::Out, T::TYPE, S::declared()), marker: PhantomData }
    }

    /// Exists to explain why it cannot be called.
    #[doc(hidden)]
    pub fn tiles(&self) -> Tile<T, S::Tiles>
    where
        Self: Readable<Tile<T, S::Tiles>>,
    {
        self.read()
    }

    /// Writes `value`, which broadcasts to this shape. A vector takes a row or a column.
    pub fn store<V: TileOf<T, Shape = Given>, Given>(self, value: V)
    where
        S: Takes<Given>,
    {
        self.slot.store(value.tile().handle);
    }
}

impl<T: Element, S: TensorShape> InOut<T, S> {
    #[doc(hidden)]
    pub fn declare(name: &str) -> Self {
        let slot = declare(name, Role::InOut, T::TYPE, S::declared());
        Self { tiles: Tile::new(slot.load()), slot }
    }

    /// Writes `value`, as [`Out::store`] does.
    pub fn store<V: TileOf<T, Shape = Given>, Given>(self, value: V)
    where
        S: Takes<Given>,
    {
        self.output().store(value);
    }

    pub(super) fn output(self) -> Out<T, S> {
        Out { slot: self.slot, marker: PhantomData }
    }
}

macro_rules! readable {
    ($($Parameter:ident),*) => {$(
        impl<T: Element, S: TensorShape> $Parameter<T, S> {
            /// The tensor's elements. A vector is a row.
            pub fn tiles(self) -> Tile<T, S::Tiles> {
                self.tiles
            }
        }

        impl<T, S: TensorShape> Clone for $Parameter<T, S> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T, S: TensorShape> Copy for $Parameter<T, S> {}

        impl<T, S: TensorShape> Deref for $Parameter<T, S> {
            type Target = Tile<T, S::Tiles>;

            fn deref(&self) -> &Self::Target {
                &self.tiles
            }
        }

        impl<T: Element, S: TensorShape> IntoTile for $Parameter<T, S> {
            type Element = T;
            type Shape = S::Tiles;

            fn into_tile(self) -> Tile<T, S::Tiles> {
                self.tiles
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element<Compute: Same<C>>, S: TensorShape, C> Operand<C> for $Parameter<T, S> {
            type Shape = S::Tiles;

            fn scalar(self) -> Scalar<C> {
                self.tiles.scalar()
            }
        }

        // This never holds. Being a second candidate, it stops rustc from taking a tensor for a constant.
        #[diagnostic::do_not_recommend]
        impl<T, S: TensorShape, C> Capture<C> for $Parameter<T, S>
        where
            Tile<T, S::Tiles>: Capture<C>,
        {
            fn capture(self) -> Scalar<C> {
                self.tiles.capture()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, S: TensorShape> Tiles for $Parameter<T, S> {
            type Scalars = Scalar<T::Compute>;
        }
    )*};
}

readable!(In, InOut);

macro_rules! writable {
    ($($Parameter:ident),*) => {$(
        impl<T: Element, Y: Takes<S>, S: TileShape> Destination<S> for $Parameter<T, Y> {
            type Element = T;

            fn write(self, tile: Tile<T, S>) {
                self.store(tile);
            }
        }
    )*};
}

writable!(Out, InOut);
