//! Nodes of plain arithmetic. Integers wrap.

use tile_macros::epilogue_node;

use crate::element::{Arithmetic, Real, Signed};

/// `x + term`.
#[doc(alias = "ck_tile::element_wise::Add")]
#[epilogue_node(pub)]
fn add<A: Arithmetic>(x: A, term: A) -> A {
    x + term
}

/// `x - term`.
#[doc(alias = "Subtract")]
#[epilogue_node(pub)]
fn sub<A: Arithmetic>(x: A, term: A) -> A {
    x - term
}

/// `x * factor`.
#[doc(alias = "Multiply")]
#[epilogue_node(pub)]
fn mul<A: Arithmetic>(x: A, factor: A) -> A {
    x * factor
}

/// `x / divisor`. Integer division by zero gives 0.
#[doc(alias = "UnaryDivide")]
#[epilogue_node(pub)]
fn div<A: Arithmetic>(x: A, divisor: A) -> A {
    x / divisor
}

/// `scale * x`.
#[epilogue_node(pub)]
fn scale<A: Arithmetic>(x: A, scale: A) -> A {
    scale * x
}

/// `scale * x`, but -inf where `x` is NaN: the one stock node that hides a NaN.
#[doc(alias = "ScaleAndResetNaNToMinusInfinity")]
#[epilogue_node(pub)]
fn scale_and_reset_nan<F: Real>(x: F, scale: F) -> F {
    if x.is_nan() { F::from_f64(f64::NEG_INFINITY) } else { scale * x }
}

/// `scale * x + term`.
#[epilogue_node(pub)]
fn scale_add<A: Arithmetic>(x: A, scale: A, term: A) -> A {
    scale * x + term
}

/// `alpha * x + beta * c`. Where `beta` is 0, `c` never reaches the result, even if it is NaN or infinite.
#[epilogue_node(pub)]
fn bilinear<A: Arithmetic>(x: A, alpha: A, beta: A, c: A) -> A {
    if beta == A::ZERO { alpha * x } else { alpha * x + beta * c }
}

/// The larger of `x` and `other`.
#[epilogue_node(pub)]
fn max<A: Arithmetic>(x: A, other: A) -> A {
    x.maximum(other)
}

/// The smaller of `x` and `other`.
#[epilogue_node(pub)]
fn min<A: Arithmetic>(x: A, other: A) -> A {
    x.minimum(other)
}

/// The nearest value from `low` to `high`.
#[doc(alias = "ClippedRelu")]
#[epilogue_node(pub)]
fn clamp<A: Arithmetic>(x: A, low: A, high: A) -> A {
    x.maximum(low).minimum(high)
}

/// `x * x`.
#[doc(alias = "UnarySquare")]
#[epilogue_node(pub)]
fn square<A: Arithmetic>(x: A) -> A {
    x * x
}

/// `-x`.
#[epilogue_node(pub)]
fn neg<A: Signed>(x: A) -> A {
    -x
}

/// The absolute value.
#[doc(alias = "UnaryAbs")]
#[epilogue_node(pub)]
fn abs<A: Signed>(x: A) -> A {
    x.abs()
}
