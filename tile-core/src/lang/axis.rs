//! Axes as types.

use std::marker::PhantomData;

use super::recorder::named_axis;
use super::sealed::Sealed;
use crate::graph;

/// Any axis: a [`Dim`], [`Const`], [`Groups`] or [`One`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis",
    note = "an axis is a type parameter bounded by `Dim`, or `Const<128>`, `Groups<N, 128>` or `One`"
)]
pub trait Axis: Sealed + Sized + Join<Self, Output = Self> + Join<One, Output = Self> + 'static {
    #[doc(hidden)]
    fn axis() -> graph::Axis;
}

/// Any axis but [`One`].
pub trait Wide: Axis {}

/// An axis whose extent is a run-time value, and the same in every parameter that names it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a named axis",
    note = "bound the parameter by `Axis` to accept `Const`, `Groups` and `One` too"
)]
pub trait Dim: Wide {}

/// An axis of one entry, which broadcasts over any other.
pub enum One {}

/// An axis of exactly `EXTENT` entries.
pub enum Const<const EXTENT: usize> {}

/// One entry for each run of `WIDTH` entries of `A`, over which it broadcasts. The last run may be short.
pub struct Groups<A, const WIDTH: usize>(PhantomData<A>);

/// What a kernel's `Dim` parameter at this position stands for while its body runs.
pub enum Named<const POSITION: usize> {}

impl Sealed for One {}
impl Axis for One {
    fn axis() -> graph::Axis {
        graph::Axis::One
    }
}

impl<const EXTENT: usize> Sealed for Const<EXTENT> {}
impl<const EXTENT: usize> Wide for Const<EXTENT> {}
impl<const EXTENT: usize> Axis for Const<EXTENT> {
    fn axis() -> graph::Axis {
        graph::Axis::Const(EXTENT)
    }
}

impl<A: Axis, const WIDTH: usize> Sealed for Groups<A, WIDTH> {}
impl<A: Axis, const WIDTH: usize> Wide for Groups<A, WIDTH> {}
impl<A: Axis, const WIDTH: usize> Axis for Groups<A, WIDTH> {
    fn axis() -> graph::Axis {
        super::recorder::require_width("a group", WIDTH);
        graph::Axis::Groups(Box::new(A::axis()), WIDTH)
    }
}

impl<const POSITION: usize> Sealed for Named<POSITION> {}
#[diagnostic::do_not_recommend]
impl<const POSITION: usize> Dim for Named<POSITION> {}
impl<const POSITION: usize> Wide for Named<POSITION> {}
impl<const POSITION: usize> Axis for Named<POSITION> {
    fn axis() -> graph::Axis {
        named_axis(POSITION)
    }
}

/// Two axes that broadcast together.
#[diagnostic::on_unimplemented(
    message = "axis `{Other}` does not broadcast with axis `{Self}`",
    label = "this has `{Other}` where `{Self}` is needed",
    note = "shapes align at their last axis; a vector is a row, and `.tiles().t()` makes it a column"
)]
pub trait Join<Other> {
    /// The longer of the two.
    type Output: Axis;
}

#[diagnostic::do_not_recommend]
impl<A: Axis> Join<A> for One {
    type Output = A;
}

#[diagnostic::do_not_recommend]
impl<A: Wide> Join<A> for A {
    type Output = A;
}

#[diagnostic::do_not_recommend]
impl<A: Wide> Join<One> for A {
    type Output = A;
}

#[diagnostic::do_not_recommend]
impl<A: Wide, const WIDTH: usize> Join<Groups<A, WIDTH>> for A {
    type Output = A;
}

#[diagnostic::do_not_recommend]
impl<A: Wide, const WIDTH: usize> Join<A> for Groups<A, WIDTH> {
    type Output = A;
}
