//! The methods that work on each element of a tile. They work in its compute type, and propagate NaN.

use super::handle::Handle;
use super::scalar::with_comparisons;
use super::{Broadcast, Common, IntoTile, Operand, Tile, TileShape};
use crate::element::{Arithmetic, Element, Real, Signed, with_binary_real_functions, with_real_functions};
use crate::scalar::ScalarOp;

macro_rules! unary {
    ($($name:ident => $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(self) -> Tile<T::Compute, S> {
            Tile::new(self.widened().$name().handle)
        }
    )*};
}

macro_rules! two_operands {
    ($element:ty: $($name:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name<X: Operand<T::Compute>, Both>(self, other: X) -> Tile<$element, Both>
        where
            S: Broadcast<X::Shape, Output = Both>,
        {
            Tile::new(self.widened().$name(other.scalar()).handle)
        }
    )*};
}

macro_rules! binary {
    ($($name:ident => $op:ident, $doc:literal;)*) => { two_operands!(T::Compute: $($name, $doc;)*); };
}

macro_rules! comparisons {
    ($($name:ident => $op:ident, $doc:literal;)*) => { two_operands!(bool: $($name, $doc;)*); };
}

impl<T: Element, S: TileShape> Tile<T, S> {
    with_comparisons!(comparisons);
}

impl<T: Element<Compute: Arithmetic>, S: TileShape> Tile<T, S> {
    binary! {
        maximum => Maximum, "The larger value, or NaN if either is.";
        minimum => Minimum, "The smaller value, or NaN if either is.";
    }
}

impl<T: Element<Compute: Signed>, S: TileShape> Tile<T, S> {
    unary! {
        abs => Abs, "The absolute value.";
        signum => Signum, "The sign, as in std.";
    }
}

impl<T: Element<Compute: Real>, S: TileShape> Tile<T, S> {
    with_real_functions!(unary);
    with_binary_real_functions!(binary);

    unary! {
        rsqrt => Rsqrt, "`1 / sqrt(x)`.";
        erf => Erf, "The error function.";
    }

    /// Where the value is NaN.
    pub fn is_nan(self) -> Tile<bool, S> {
        Tile::new(self.widened().is_nan().handle)
    }

    /// Where the value is neither infinite nor NaN.
    pub fn is_finite(self) -> Tile<bool, S> {
        Tile::new(self.widened().is_finite().handle)
    }
}

impl<S: TileShape> Tile<bool, S> {
    /// `then` where the mask is true, and `otherwise` elsewhere. Values of one type are copied bit for bit.
    pub fn select<A: IntoTile, B: IntoTile, T: Element, All>(self, then: A, otherwise: B) -> Tile<T, All>
    where
        A::Element: Common<B::Element, Output = T>,
        S: Broadcast<A::Shape, Output: Broadcast<B::Shape, Output = All>>,
    {
        let (then, otherwise) = (then.into_tile().cast::<T>(), otherwise.into_tile().cast::<T>());
        Tile::new(Handle::map(ScalarOp::Select, T::TYPE, &[self.handle, then.handle, otherwise.handle]))
    }
}
