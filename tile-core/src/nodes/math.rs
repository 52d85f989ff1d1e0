//! Nodes for the functions of a real argument.

use tile_macros::epilogue_node;

use crate::element::{Real, with_real_functions};

macro_rules! nodes {
    ($($name:ident => $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[epilogue_node(pub)]
        fn $name<F: Real>(x: F) -> F {
            x.$name()
        }
    )*};
}

with_real_functions!(nodes);

/// The error function. Scalar code calls this, since `f32::erf` is not stable.
#[epilogue_node]
pub fn erf<F: Real>(x: F) -> F {
    x.erf()
}

/// `1 / sqrt(x)`.
#[epilogue_node]
pub fn rsqrt<F: Real>(x: F) -> F {
    x.rsqrt()
}

/// `(shift + scale * x)` to the power of `exponent`.
#[epilogue_node(pub)]
fn power<F: Real>(x: F, shift: F, scale: F, exponent: F) -> F {
    (shift + scale * x).powf(exponent)
}

/// [`Ln`], by its name in Composable Kernel.
pub use Ln as Log;
/// [`Recip`], by its name in Composable Kernel.
pub use Recip as Rcp;
