//! Nodes that convert and write, and so are not scalar code.

#![allow(non_snake_case, non_upper_case_globals, reason = "a node's name is capitalised")]

use std::marker::PhantomData;

use crate::element::{Element, Float};
use crate::lang::{Destination, EpilogueNode, Tile, TileShape};

/// The type of the node [`Store`].
#[must_use = "a node does nothing until it is given to `.then`"]
pub struct StoreNode<D>(D);

/// Casts its input to the output's type and writes it. It passes the input on as it was, so a chain can have several
/// outputs.
#[doc(alias = "StoreOp", alias = "StoreToDramEpilogue")]
pub fn Store<D>(output: D) -> StoreNode<D> {
    StoreNode(output)
}

impl<T: Element, S: TileShape, D: Destination<S>> EpilogueNode<Tile<T, S>> for StoreNode<D> {
    type Output = Tile<T, S>;

    fn apply(self, input: Tile<T, S>) -> Tile<T, S> {
        self.0.write(input.cast());
        input
    }
}

/// The type of the node [`Cast`].
#[derive(Clone, Copy)]
pub struct CastNode<U>(PhantomData<U>);

/// Converts to `U`, as [`Tile::cast`] does: `Cast::<f16>()`.
pub fn Cast<U: Element>() -> CastNode<U> {
    CastNode(PhantomData)
}

impl<T: Element, S: TileShape, U: Element> EpilogueNode<Tile<T, S>> for CastNode<U> {
    type Output = Tile<U, S>;

    fn apply(self, input: Tile<T, S>) -> Tile<U, S> {
        input.cast()
    }
}

/// The type of the node [`CastTruncating`].
#[derive(Clone, Copy)]
pub struct CastTruncatingNode<U>(PhantomData<U>);

/// Narrows to `U` toward zero, as [`Tile::cast_truncating`] does.
pub fn CastTruncating<U: Float>() -> CastTruncatingNode<U> {
    CastTruncatingNode(PhantomData)
}

impl<T: Float, S: TileShape, U: Float> EpilogueNode<Tile<T, S>> for CastTruncatingNode<U> {
    type Output = Tile<U, S>;

    fn apply(self, input: Tile<T, S>) -> Tile<U, S> {
        input.cast_truncating()
    }
}

/// The type of the node [`PassThrough`].
#[derive(Clone, Copy)]
pub struct PassThroughNode;

/// Passes its input on, bit for bit.
pub const PassThrough: PassThroughNode = PassThroughNode;

impl<Input> EpilogueNode<Input> for PassThroughNode {
    type Output = Input;

    fn apply(self, input: Input) -> Input {
        input
    }
}
