//! Ready-made kernels, written in the public language.
//!
//! Weights are `(N, K)`, as checkpoints store them. A kernel that is generic over its element type computes in that
//! type's compute type, and rounds once, when it stores.

mod attention;
mod backward;
mod fused;
mod grouped;
mod memory;
mod products;
mod quantized;
mod random;
mod rows;
mod selection;
mod trained_attention;
mod weights;

pub use attention::*;
pub use backward::*;
pub use fused::*;
pub use grouped::*;
pub use memory::*;
pub use products::*;
pub use quantized::*;
pub use random::*;
pub use rows::*;
pub use selection::*;
pub use trained_attention::*;
pub use weights::*;
