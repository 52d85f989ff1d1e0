use tile_runtime::prelude::*;

pub fn gated<M: Dim, N: Dim>(gate: In<f32, (M,)>) -> impl EpilogueNode<Tile<f32, (M, N)>> {
    epilogue_chain![Silu, Mul(gate), Relu]
}

fn main() {}
