//! Counter-based random numbers.

use std::f32::consts::TAU;

use super::handle::Handle;
use super::{Broadcast, Covers, IntoTile, Scalar, Shape, Tile, TileShape};
use crate::element::{ElementType, Integer};
use crate::graph::Axis;
use crate::scalar::ScalarOp;

/// The Philox4x32-10 generator. A number depends only on the seed, the offset and its position, so any kernel on any
/// device can draw it again. Each offset gives numbers of its own, however many are drawn.
///
/// The seed and the offset broadcast to the shape `K`, which is `()` for two numbers.
pub struct Philox<K> {
    seed: Tile<i64, K>,
    offset: Tile<i64, K>,
}

impl<K> Clone for Philox<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Philox<K> {}

impl<K: TileShape> Philox<K> {
    /// The seed and the offset are integers: numbers, or tensors, which a captured graph can advance.
    pub fn new<A, B>(seed: A, offset: B) -> Self
    where
        A: IntoTile<Element: Integer, Shape: Broadcast<B::Shape, Output = K>>,
        B: IntoTile<Element: Integer>,
    {
        let wide = |handle: Handle| Tile::new(handle.cast(ElementType::I64).broadcast(K::axes()));
        Self { seed: wide(seed.into_tile().handle), offset: wide(offset.into_tile().handle) }
    }

    /// The 32 bits at each of `positions`: word `position % 4` for the key `seed`, and for a counter that has `offset` as
    /// its low half and `position >> 2` as its high.
    pub fn bits_at<P: IntoTile<Element: Integer>, Both>(self, positions: P) -> Tile<u32, Both>
    where
        K: Broadcast<P::Shape, Output = Both>,
    {
        Tile::new(self.word(positions.into_tile().cast::<i64>().widened()).handle)
    }

    /// Random bits. Positions run through the shape row by row, and each row starts at a multiple of 4.
    pub fn bits<S: Shape + Covers<K>>(self) -> Tile<u32, S> {
        Self::shaped(self.word(position::<S>()))
    }

    /// Multiples of 2⁻²⁴ from 0 up to but not including 1, from the top 24 of those [`bits`](Self::bits).
    pub fn uniform<S: Shape + Covers<K>>(self) -> Tile<f32, S> {
        Self::shaped(self.fraction(position::<S>()))
    }

    /// Standard normal numbers, by Box and Muller's transform of each pair of [`uniform`](Self::uniform) ones.
    pub fn normal<S: Shape + Covers<K>>(self) -> Tile<f32, S> {
        let (position, [zero, one]) = (position::<S>(), [0, 1].map(Scalar::constant));
        let [first, second] = [position & !one, position | one].map(|position| self.fraction(position));
        let radius = ((Scalar::constant(1.0) - first).ln() * Scalar::constant(-2.0)).sqrt();
        let angle = second * Scalar::constant(TAU);
        let choices = [(position & one).eq(zero).handle, angle.cos().handle, angle.sin().handle];
        Self::shaped(radius * Scalar::new(Handle::map(ScalarOp::Select, ElementType::F32, &choices)))
    }

    fn word(self, position: Scalar<i64>) -> Scalar<u32> {
        let operands = [self.seed.handle, self.offset.handle, position.handle];
        Scalar::new(Handle::map(ScalarOp::Philox, ElementType::I64, &operands).cast(ElementType::U32))
    }

    fn fraction(self, position: Scalar<i64>) -> Scalar<f32> {
        (self.word(position) >> Scalar::constant(8_u32)).cast::<f32>() * Scalar::constant(2_f32.powi(-24))
    }

    fn shaped<T, S: Shape>(value: Scalar<T>) -> Tile<T, S> {
        Tile::new(value.handle.broadcast(S::axes()))
    }
}

/// Each element's position. It is put together so that a compiler sees which elements share a counter.
fn position<S: Shape>() -> Scalar<i64> {
    let ([two, three], column) = ([2, 3].map(Scalar::constant), super::positions::<S::Columns>().widened());
    let mut lines = S::axes();
    *lines.last_mut().expect("a shape has columns") = Axis::One;
    let counters = (super::extent::<S::Columns>().widened() + three) >> two;
    (Scalar::new(Handle::positions_in(&lines)) * counters + (column >> two)) << two | column & three
}
