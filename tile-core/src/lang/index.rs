//! Positions: index tiles, and the operations that follow them.
//!
//! A negative position means "none". One past the end is never followed, and the next synchronisation reports it.

use std::marker::PhantomData;

use super::handle::{Handle, Slot};
use super::{
    Axis, Broadcast, Covers, Destination, InOut, IntoTile, One, Operand, Out, Shape, TensorShape, Tile, TileOf,
    TileShape, Uniform, Wide,
};
use crate::element::{Arithmetic, Element, ElementType, Integer};
use crate::graph::Op;

/// The extent of an axis, as a run-time number.
pub fn extent<A: Axis>() -> Uniform<i64> {
    Tile::new(Handle::extent(A::axis()))
}

/// The positions along an axis, as a row.
pub fn positions<A: Axis>() -> Tile<i64, (One, A)> {
    Tile::new(Handle::leaf(Op::ColumnIndex, ElementType::I64, <(One, A)>::axes()))
}

/// Each element's position in a shape, counted row by row. Those along a batch axis are `positions_in::<(B, One, One)>()`.
pub fn positions_in<S: Shape>() -> Tile<i64, S> {
    Tile::new(Handle::positions_in(&S::axes()))
}

/// The shape of a list of positions: a vector, or a column with any batch axes.
#[diagnostic::on_unimplemented(
    message = "positions must be a vector or a column, but these have shape `{Self}`",
    note = "with batch axes, positions have the shape `(B, M, One)`"
)]
pub trait Positions {
    /// The list as a column.
    type Column: Shape;
}

#[diagnostic::do_not_recommend]
impl<A: Wide> Positions for (One, A) {
    type Column = (A, One);
}

macro_rules! columns {
    ($([$($batch:ident)*])*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($batch: Axis,)* A: Axis> Positions for ($($batch,)* A, One) {
            type Column = Self;
        }
    )*};
}

columns!([] [B0] [B0 B1] [B0 B1 B2]);

type ColumnOf<P> = <<P as IntoTile>::Shape as Positions>::Column;
/// The shape of the tile that is scattered, by the positions `P`, into an output of shape `S`.
type Scattered<S, P> = <S as Shape>::With<<ColumnOf<P> as Shape>::Rows, <S as Shape>::Columns>;

impl<T: Element, S: Shape> Tile<T, S> {
    /// The position of each row, as a column.
    pub fn row_index(self) -> Tile<i64, S::PerRow> {
        Tile::new(Handle::leaf(Op::RowIndex, ElementType::I64, S::PerRow::axes()))
    }

    /// The position of each column, as a row.
    pub fn column_index(self) -> Tile<i64, S::PerColumn> {
        Tile::new(Handle::leaf(Op::ColumnIndex, ElementType::I64, S::PerColumn::axes()))
    }

    /// The rows at the given positions; zeros where a position is negative.
    pub fn gather<P, Gathered>(self, rows: P) -> Tile<T, Gathered>
    where
        P: IntoTile<Element: Integer, Shape: Positions<Column: Broadcast<S::PerColumn, Output = Gathered>>>,
    {
        Tile::new(self.handle.gather(rows.into_tile().handle))
    }

    /// In each row, the value at that row's position; 0 where the position is negative.
    pub fn pick<P>(self, columns: P) -> Tile<T::Compute, S::PerRow>
    where
        P: IntoTile<Element: Integer, Shape: Positions>,
        S::PerRow: Covers<ColumnOf<P>>,
    {
        Tile::new(self.handle.pick(columns.into_tile().handle))
    }
}

impl<T: Element<Compute: Arithmetic>, S: Shape> Tile<T, S> {
    /// For each position along `A`, the sum of the rows that name it, in a fixed order. A negative position names none.
    #[doc(alias = "index_add", alias = "segment_sum")]
    pub fn scatter_sum<A: Axis>(
        self,
        rows: impl IntoTile<Element: Integer, Shape: Positions<Column: Within<S::PerRow>>>,
    ) -> Tile<T::Compute, S::With<A, S::Columns>> {
        Tile::new(self.handle.scatter_sum(rows.into_tile().handle, A::axis()))
    }
}

/// A shape that broadcasts to `S`.
#[diagnostic::on_unimplemented(message = "`{Self}` does not fit where `{S}` is needed")]
pub trait Within<S> {}

#[diagnostic::do_not_recommend]
impl<S: Covers<Inner>, Inner> Within<S> for Inner {}

/// Chosen rows of an output, in which a tile of shape `S` is to be stored. They can be added to if the output `IS_READ`.
#[must_use = "nothing is written until a tile is stored"]
pub struct Scatter<T, S, const IS_READ: bool = false> {
    slot: Slot,
    rows: Handle,
    marker: PhantomData<Tile<T, S>>,
}

impl<T: Element, S: Shape> Out<T, S> {
    /// Sends each row that is stored to the output row at its position, or nowhere if that is negative.
    ///
    /// Other rows keep their contents. Where positions repeat, which row wins is unspecified for each element.
    pub fn scatter<P>(self, rows: P) -> Scatter<T, Scattered<S, P>>
    where
        P: IntoTile<Element: Integer, Shape: Positions>,
        Scattered<S, P>: Covers<ColumnOf<P>>,
    {
        Scatter { slot: self.slot, rows: rows.into_tile().handle, marker: PhantomData }
    }
}

impl<T: Element, S: TensorShape> InOut<T, S> {
    /// Chooses the rows to write, as [`Out::scatter`] does, or to add to. The elements of a vector count as its rows.
    pub fn scatter<P>(self, rows: P) -> Scatter<T, Scattered<S::Lines, P>, true>
    where
        P: IntoTile<Element: Integer, Shape: Positions>,
        Scattered<S::Lines, P>: Covers<ColumnOf<P>>,
    {
        Scatter { slot: self.output().slot, rows: rows.into_tile().handle, marker: PhantomData }
    }
}

impl<T: Element<Compute: Arithmetic>, S: Shape> Scatter<T, S, true> {
    /// Adds each row of `value` to the row at its position. Rows with one position are first summed in the compute type,
    /// in a fixed order, so the result is rounded once and is the same every time.
    #[doc(alias = "index_add", alias = "scatter_add")]
    pub fn accumulate<V: Operand<T::Compute>>(self, value: V)
    where
        S: Covers<V::Shape>,
    {
        self.slot.scatter(value.scalar().handle, self.rows, true);
    }
}

impl<T: Element, S: Shape, const IS_READ: bool> Scatter<T, S, IS_READ> {
    /// Writes `value`, which has a row for each position.
    pub fn store<V: TileOf<T, Shape = Given>, Given>(self, value: V)
    where
        S: Covers<Given>,
    {
        self.slot.scatter(value.tile().handle, self.rows, false);
    }
}

impl<T: Element, Y: Shape + Covers<S>, S: TileShape, const IS_READ: bool> Destination<S> for Scatter<T, Y, IS_READ> {
    type Element = T;

    fn write(self, tile: Tile<T, S>) {
        self.store(tile);
    }
}
