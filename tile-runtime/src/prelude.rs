//! Everything that is needed to write and launch a kernel.

pub use crate::element::{
    Arithmetic, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Float, Integer, Real, Signed, bf16, f16,
};
pub use crate::graph::ProductMode;
pub use crate::lang::{
    Axis, Const, Dim, EpilogueNode, Groups, In, InOut, One, Out, Philox, Shape, Sparse, Tile, TileTuple, Uniform,
    extent, mma, mma_by_group, mma_with, positions, positions_in,
};
pub use crate::nodes::*;
pub use crate::plan::Problem;
pub use crate::target::{MfmaSelector, MmaSelector, SmfmacSelector, WgmmaSelector};
pub use crate::{
    Device, SparseTensor, Target, Tensor, TensorSlice, epilogue_chain, epilogue_node, pipeline, tile_fn, tile_kernel,
};
