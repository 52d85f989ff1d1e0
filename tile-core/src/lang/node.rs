//! Epilogue nodes, and chains of them.

use super::staging::{Staged, run};
use super::{Arguments, Tile, TileShape, Tiles};
use crate::element::Element;

/// A step of an epilogue, holding its arguments.
///
/// `#[epilogue_node]` makes one from a scalar function. Implement it by hand for a step that needs whole tiles, such
/// as one with a reduction or with [`Tile::row_index`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an epilogue node for `{Input}`",
    label = "not a node",
    note = "a node's name is capitalised, and its arguments follow it: `Gelu`, `Add(bias)`, `Cast::<f16>()`"
)]
#[doc(alias = "ck_tile::EpilogueNode")]
pub trait EpilogueNode<Input> {
    /// What it passes on.
    type Output;

    /// Records the step.
    fn apply(self, input: Input) -> Self::Output;
}

/// [`EpilogueNode`] from the input's side. rustc waits for the type of `Self`, so a node's arguments are checked
/// against its input and never the other way round.
#[doc(hidden)]
pub trait Feeds<Node> {
    type Output;

    fn feed(self, node: Node) -> Self::Output;
}

impl<Input, Node: EpilogueNode<Input>> Feeds<Node> for Input {
    type Output = Node::Output;

    fn feed(self, node: Node) -> Node::Output {
        node.apply(self)
    }
}

/// One node after another: what `epilogue_chain!` builds.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "EpilogueChainer", alias = "EpilogueGraph")]
pub struct Chain<First, Rest>(pub First, pub Rest);

impl<Input, First, Middle, Rest, Output> EpilogueNode<Input> for Chain<First, Rest>
where
    Input: Feeds<First, Output = Middle>,
    Middle: Feeds<Rest, Output = Output>,
{
    type Output = Output;

    fn apply(self, input: Input) -> Self::Output {
        input.feed(self.0).feed(self.1)
    }
}

/// An absent node passes its input on, in the type that the node would have given.
impl<T: Element, U: Element, S: TileShape, Node> EpilogueNode<Tile<T, S>> for Option<Node>
where
    Node: EpilogueNode<Tile<T, S>, Output = Tile<U, S>>,
{
    type Output = Tile<U, S>;

    fn apply(self, input: Tile<T, S>) -> Tile<U, S> {
        match self {
            Some(node) => node.apply(input),
            None => input.cast(),
        }
    }
}

/// A node of a chain whose input type is settled. Its bound is checked where it is made, so that an error points at
/// this node and not at the whole chain.
#[doc(hidden)]
pub struct Link<Node, Input, Output>(Node, fn(Input, Node) -> Output);

#[doc(hidden)]
pub fn link<Node, Input: Feeds<Node, Output = Output>, Output>(node: Node) -> Link<Node, Input, Output> {
    Link(node, Input::feed)
}

#[diagnostic::do_not_recommend]
impl<Node, Input, Output> EpilogueNode<Input> for Link<Node, Input, Output> {
    type Output = Output;

    fn apply(self, input: Input) -> Output {
        self.1(input, self.0)
    }
}

impl<T: Element, S: TileShape> Tile<T, S> {
    /// Applies a node or a chain.
    pub fn then<Node: EpilogueNode<Self, Output = Output>, Output>(self, node: Node) -> Output {
        node.apply(self)
    }

    /// Applies scalar code to each element, which it sees in its compute type. It may return a tuple.
    ///
    /// The call must be inside a `#[tile_kernel]` or a `#[tile_fn]`, which stages the closure.
    pub fn elementwise<R: Staged>(self, code: impl FnOnce(<Self as Tiles>::Scalars) -> R) -> R::Tiles<S> {
        code(self.widened()).into_tiles()
    }
}

/// The methods of a tuple of tiles.
pub trait TileTuple: Tiles + Sized {
    /// Applies a node or a chain whose input is a tuple.
    fn then<Node: EpilogueNode<Self, Output = Output>, Output>(self, node: Node) -> Output {
        node.apply(self)
    }

    /// Applies scalar code to corresponding elements of tiles that broadcast together; see [`Tile::elementwise`].
    fn elementwise<R: Staged, S: TileShape>(self, code: impl FnOnce(Self::Scalars) -> R) -> R::Tiles<S>
    where
        Self: Arguments<Self::Scalars, Shape = S>,
    {
        run(self, code)
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: Tiles, $($rest: Tiles),+> TileTuple for ($first, $($rest),+) {}
        tuples!($($rest)+);
    };
}

tuples!(X0 X1 X2 X3 X4 X5 X6 X7 X8 X9 X10 X11);
