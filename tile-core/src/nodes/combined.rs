//! Composable Kernel's functors of several tensors, under its names. A chain of simpler nodes compiles to the same code.

#![allow(non_snake_case, reason = "a node's name is capitalised")]

use tile_macros::{epilogue_chain, epilogue_node};

use super::{Add, AddNode, Mul, MulNode, PassThroughNode, gelu_tanh, hardswish, relu, silu};
use crate::element::{Arithmetic, Real};
use crate::lang::Chain;

/// `relu(x + term)`.
#[epilogue_node(pub)]
fn add_relu<A: Arithmetic>(x: A, term: A) -> A {
    relu(x + term)
}

/// `silu(x + term)`.
#[epilogue_node(pub)]
fn add_silu<F: Real>(x: F, term: F) -> F {
    silu(x + term)
}

/// `gelu_tanh(x + term)`.
#[epilogue_node(pub)]
fn add_fast_gelu<F: Real>(x: F, term: F) -> F {
    gelu_tanh(x + term)
}

/// `gelu_tanh(x * factor)`.
#[epilogue_node(pub)]
fn multiply_fast_gelu<F: Real>(x: F, factor: F) -> F {
    gelu_tanh(x * factor)
}

/// `hardswish(x + term)`.
#[epilogue_node(pub)]
fn add_hardswish<F: Real>(x: F, term: F) -> F {
    hardswish(x + term)
}

/// `x + d0 + d1`.
#[epilogue_node(pub)]
fn add_add<A: Arithmetic>(x: A, d0: A, d1: A) -> A {
    x + d0 + d1
}

/// `(x + d0) * d1`.
#[epilogue_node(pub)]
fn add_multiply<A: Arithmetic>(x: A, d0: A, d1: A) -> A {
    (x + d0) * d1
}

/// `x * d0 + d1`.
#[epilogue_node(pub)]
fn multiply_add<A: Arithmetic>(x: A, d0: A, d1: A) -> A {
    x * d0 + d1
}

/// `x * d0 * d1`.
#[epilogue_node(pub)]
fn multiply_multiply<A: Arithmetic>(x: A, d0: A, d1: A) -> A {
    x * d0 * d1
}

/// `relu(x + d0) + d1`.
#[epilogue_node(pub)]
fn add_relu_add<A: Arithmetic>(x: A, d0: A, d1: A) -> A {
    relu(x + d0) + d1
}

/// `hardswish(x + d0) + d1`.
#[epilogue_node(pub)]
fn add_hardswish_add<F: Real>(x: F, d0: F, d1: F) -> F {
    hardswish(x + d0) + d1
}

/// `gelu_tanh(x + d0 + d1)`.
#[epilogue_node(pub)]
fn add_add_fast_gelu<F: Real>(x: F, d0: F, d1: F) -> F {
    gelu_tanh(x + d0 + d1)
}

/// `gelu_tanh(x * d0 + d1)`.
#[epilogue_node(pub)]
fn multiply_add_fast_gelu<F: Real>(x: F, d0: F, d1: F) -> F {
    gelu_tanh(x * d0 + d1)
}

/// `relu(alpha1 * x + alpha2 * d0 + d1)`.
#[epilogue_node(pub)]
fn scale_add_scale_add_relu<A: Arithmetic>(x: A, alpha1: A, alpha2: A, d0: A, d1: A) -> A {
    relu(alpha1 * x + alpha2 * d0 + d1)
}

/// `gamma * (x - mean) / sqrt(variance + epsilon) + beta`.
#[epilogue_node(pub)]
fn normalize<F: Real>(x: F, mean: F, variance: F, gamma: F, beta: F, epsilon: F) -> F {
    (x - mean) * (variance + epsilon).rsqrt() * gamma + beta
}

/// Adds each of a tuple of up to eight operands, from left to right.
pub fn MultiDAdd<D: OperandList>(terms: D) -> D::Sum {
    terms.sum()
}

/// Multiplies by each of a tuple of up to eight operands, from left to right.
pub fn MultiDMultiply<D: OperandList>(factors: D) -> D::Product {
    factors.product()
}

/// `scale * (0 + x + terms.0 + terms.1 + …)`.
pub fn AddScale<S, D: OperandList>(scale: S, terms: D) -> Chain<D::Sum, ScaleSumNode<S>> {
    epilogue_chain![terms.sum(), ScaleSum(scale)]
}

/// The last step of [`AddScale`]. Its sum starts from zero, and so is never -0.
#[doc(hidden)]
#[epilogue_node(pub)]
fn scale_sum<A: Arithmetic>(sum: A, scale: A) -> A {
    scale * (A::ZERO + sum)
}

/// A tuple of operands, each of which becomes a node of a chain.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tuple of up to eight operands")]
pub trait OperandList {
    /// The chain that adds them.
    type Sum;
    /// The chain that multiplies by them.
    type Product;

    #[doc(hidden)]
    fn sum(self) -> Self::Sum;
    #[doc(hidden)]
    fn product(self) -> Self::Product;
}

impl OperandList for () {
    type Sum = PassThroughNode;
    type Product = PassThroughNode;

    fn sum(self) -> Self::Sum {
        PassThroughNode
    }

    fn product(self) -> Self::Product {
        PassThroughNode
    }
}

macro_rules! operand_lists {
    () => {};
    ($First:ident $($Rest:ident)*) => {
        impl<$First, $($Rest),*> OperandList for ($First, $($Rest,)*) {
            type Sum = Chain<AddNode<$First>, <($($Rest,)*) as OperandList>::Sum>;
            type Product = Chain<MulNode<$First>, <($($Rest,)*) as OperandList>::Product>;

            fn sum(self) -> Self::Sum {
                let ($First, $($Rest,)*) = self;
                Chain(Add($First), ($($Rest,)*).sum())
            }

            fn product(self) -> Self::Product {
                let ($First, $($Rest,)*) = self;
                Chain(Mul($First), ($($Rest,)*).product())
            }
        }

        operand_lists!($($Rest)*);
    };
}

operand_lists!(D0 D1 D2 D3 D4 D5 D6 D7);
