//! Rust's operators on tiles, readable parameters and numbers.

use std::ops;

use super::{Broadcast, In, InOut, IntoTile, Operand, Scalar, TensorShape, Tile, TileShape};
use crate::element::{Arithmetic, Bits, Element, Integer, Signed};

/// Implements one binary operator for one kind of left operand, and for it on the right of each kind of number.
macro_rules! binary {
    ($Holder:ident<$Shapes:ident> $shape:ty, $Operator:ident $method:ident: $Bound:ident [$($number:ty),*]) => {
        impl<T: Element<Compute: $Bound>, S: $Shapes, X: Operand<T::Compute>, Both> ops::$Operator<X> for $Holder<T, S>
        where
            $shape: Broadcast<X::Shape, Output = Both>,
        {
            type Output = Tile<T::Compute, Both>;

            fn $method(self, other: X) -> Self::Output {
                Tile::new(ops::$Operator::$method(self.into_tile().widened(), other.scalar()).handle)
            }
        }

        $(
            #[diagnostic::do_not_recommend]
            impl<T: Element<Compute = $number>, S: $Shapes> ops::$Operator<$Holder<T, S>> for $number {
                type Output = Tile<$number, $shape>;

                fn $method(self, other: $Holder<T, S>) -> Self::Output {
                    Tile::new(ops::$Operator::$method(Scalar::constant(self), other.into_tile().widened()).handle)
                }
            }
        )*
    };
}

macro_rules! unary {
    ($Holder:ident<$Shapes:ident> $shape:ty, $Operator:ident $method:ident: $Bound:ident) => {
        impl<T: Element<Compute: $Bound>, S: $Shapes> ops::$Operator for $Holder<T, S> {
            type Output = Tile<T::Compute, $shape>;

            fn $method(self) -> Self::Output {
                Tile::new(ops::$Operator::$method(self.into_tile().widened()).handle)
            }
        }
    };
}

macro_rules! operators {
    ($($Holder:ident<$Shapes:ident> $shape:ty),*) => {$(
        binary!($Holder<$Shapes> $shape, Add add: Arithmetic [f64, f32, i8, u8, i32, u32, i64]);
        binary!($Holder<$Shapes> $shape, Sub sub: Arithmetic [f64, f32, i8, u8, i32, u32, i64]);
        binary!($Holder<$Shapes> $shape, Mul mul: Arithmetic [f64, f32, i8, u8, i32, u32, i64]);
        binary!($Holder<$Shapes> $shape, Div div: Arithmetic [f64, f32, i8, u8, i32, u32, i64]);
        binary!($Holder<$Shapes> $shape, Rem rem: Arithmetic [f64, f32, i8, u8, i32, u32, i64]);
        binary!($Holder<$Shapes> $shape, BitAnd bitand: Bits []);
        binary!($Holder<$Shapes> $shape, BitOr bitor: Bits []);
        binary!($Holder<$Shapes> $shape, BitXor bitxor: Bits []);
        binary!($Holder<$Shapes> $shape, Shl shl: Integer []);
        binary!($Holder<$Shapes> $shape, Shr shr: Integer []);
        unary!($Holder<$Shapes> $shape, Neg neg: Signed);
        unary!($Holder<$Shapes> $shape, Not not: Bits);
    )*};
}

operators!(Tile<TileShape> S, In<TensorShape> S::Tiles, InOut<TensorShape> S::Tiles);

/// Implements `tile += x` and its kin, where the result has the tile's own type and shape.
macro_rules! assignments {
    ($($Assign:ident $assign:ident = $Operator:ident $method:ident),*) => {$(
        impl<T, S, X> ops::$Assign<X> for Tile<T, S>
        where
            Self: ops::$Operator<X, Output = Self>,
        {
            fn $assign(&mut self, other: X) {
                *self = ops::$Operator::$method(*self, other);
            }
        }
    )*};
}

assignments!(AddAssign add_assign = Add add, SubAssign sub_assign = Sub sub, MulAssign mul_assign = Mul mul,
    DivAssign div_assign = Div div, RemAssign rem_assign = Rem rem);
