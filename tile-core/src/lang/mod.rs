//! The typed tile language: plain Rust whose running records a [`Graph`](crate::graph::Graph).
//!
//! rustc is the only type checker. Element types and axes are type parameters of [`Tile`], and the traits here say
//! which combinations mean something. Each typed method is a thin layer over an untyped one, so that a crate of many
//! kernels compiles little code for each.

mod axis;
mod elementwise;
mod grouped;
mod handle;
mod index;
mod node;
mod operand;
mod operators;
mod order;
mod packed;
mod parameter;
mod product;
mod random;
mod recorder;
mod reduce;
mod scalar;
mod scaled;
mod shape;
mod sparse;
#[doc(hidden)]
pub mod staging;
mod table;
mod tile;

#[doc(hidden)]
pub use axis::Named;
pub use axis::{Axis, Const, Dim, Groups, Join, One, Wide};
pub use grouped::{EndsOf, Groupable, Grouped, mma_by_group};
pub use index::{Positions, Scatter, Within, extent, positions, positions_in};
#[doc(hidden)]
pub use node::link;
pub use node::{Chain, EpilogueNode, TileTuple};
pub use operand::{Arguments, Common, IntoTile, Operand, TileOf, Tiles};
pub use packed::Packed;
pub use parameter::{Destination, In, InOut, Out};
pub use product::{Contracts, Factor, LeftOperand, Matrix, MultipliesWith, Product, mma, mma_with};
pub use random::Philox;
pub use recorder::MAX_NODES;
#[doc(hidden)]
pub use recorder::{Statement, record};
pub use scalar::Scalar;
pub use scaled::{EightBit, Scaled};
pub use shape::{Broadcast, Covers, ReducesTo, Shape, Takes, TensorShape, TileShape};
pub use sparse::{Dense, PairsWith, Sparse};
pub use tile::{Tile, Uniform};

mod sealed {
    /// Keeps other crates from adding axes and shapes that a graph cannot describe.
    pub trait Sealed {}

    /// Equality as a bound, which fails with the message of the trait that asks for it.
    pub trait Same<T> {}
    impl<T> Same<T> for T {}
}
