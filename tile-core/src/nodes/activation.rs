//! Activation functions. None overflows on a finite input whose result can be represented.
//!
//! They are written around `exp` and `recip`, which are one hardware instruction each where approximations are allowed.
//! The hardware's `tanh` is too coarse to be allowed.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use tile_macros::epilogue_node;

use crate::element::{Arithmetic, Real};

/// The tanh form of GELU is `x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x³)`. This is `2 * sqrt(2 / π)`.
const GELU_LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = GELU_LINEAR * 0.044715;
/// A square of `x` beyond which that sigmoid is 0 or 1, even in `f64`.
const GELU_SATURATED_SQUARE: f64 = 1e4;

/// `x` where it is positive, and else 0.
#[epilogue_node]
pub fn relu<A: Arithmetic>(x: A) -> A {
    x.maximum(A::ZERO)
}

/// `x` where it is not negative, and else `slope * x`.
#[epilogue_node]
pub fn leaky_relu<F: Real>(x: F, slope: F) -> F {
    if x >= F::ZERO { x } else { slope * x }
}

/// `x` where it is positive, and else `alpha * (eˣ - 1)`.
#[epilogue_node]
pub fn elu<F: Real>(x: F, alpha: F) -> F {
    if x > F::ZERO { x } else { alpha * x.exp_m1() }
}

/// `ln(1 + eˣ)`.
#[epilogue_node]
pub fn softplus<F: Real>(x: F) -> F {
    relu(x) + (-x.abs()).exp().ln_1p()
}

/// `softplus(alpha * x) / alpha`.
#[epilogue_node]
pub fn soft_relu<F: Real>(x: F, alpha: F) -> F {
    let scaled = alpha * x;
    let linear = if scaled > F::ZERO { x } else { F::ZERO };
    linear + (-scaled.abs()).exp().ln_1p() / alpha
}

/// `1 / (1 + e⁻ˣ)`.
#[epilogue_node]
pub fn sigmoid<F: Real>(x: F) -> F {
    (F::ONE + (-x).exp()).recip()
}

/// `alpha / (1 + alpha * e⁻ˣ)`.
#[epilogue_node]
pub fn logistic<F: Real>(x: F, alpha: F) -> F {
    (alpha.recip() + (-x).exp()).recip()
}

/// `x * sigmoid(x)`.
#[epilogue_node]
pub fn silu<F: Real>(x: F) -> F {
    x * sigmoid(x)
}

/// `x * sigmoid(beta * x)`.
#[epilogue_node]
pub fn swish<F: Real>(x: F, beta: F) -> F {
    x * sigmoid(beta * x)
}

/// `x * clamp(x + 3, 0, 6) / 6`.
#[epilogue_node]
pub fn hardswish<F: Real>(x: F) -> F {
    x * ((x + F::from_f64(3.0)).maximum(F::ZERO).minimum(F::from_f64(6.0)) * F::from_f64(const { 1.0 / 6.0 }))
}

/// `x * (1 + erf(x / √2)) / 2`.
#[epilogue_node]
pub fn gelu<F: Real>(x: F) -> F {
    let half = F::from_f64(0.5) * x;
    half * (x * F::from_f64(FRAC_1_SQRT_2)).erf() + half
}

/// The tanh form of GELU: `x * (1 + tanh(√(2/π) * (x + 0.044715 * x³))) / 2`.
#[doc(alias = "FastGelu")]
#[epilogue_node]
pub fn gelu_tanh<F: Real>(x: F) -> F {
    x * gelu_tanh_gate(x, x * x)
}

/// The backward pass of [`GeluTanh`]: its input, a gradient, times the derivative at the forward input `x`.
#[epilogue_node]
pub fn gelu_tanh_grad<F: Real>(gradient: F, x: F) -> F {
    // Where the gate is flat, an infinite slope would turn its zero into NaN.
    let square = (x * x).min(F::from_f64(GELU_SATURATED_SQUARE));
    let slope = F::from_f64(const { 3.0 * GELU_CUBIC }) * square + F::from_f64(GELU_LINEAR);
    let gate = gelu_tanh_gate(x, square);
    gradient * ((gate - gate * gate) * x * slope + gate)
}

/// The sigmoid in [`gelu_tanh`], with its sign and its change of base folded into the constants.
#[epilogue_node]
fn gelu_tanh_gate<F: Real>(x: F, square: F) -> F {
    let rate = F::from_f64(const { -LOG2_E * GELU_CUBIC }) * square + F::from_f64(const { -LOG2_E * GELU_LINEAR });
    (F::ONE + (x * rate).exp2()).recip()
}
