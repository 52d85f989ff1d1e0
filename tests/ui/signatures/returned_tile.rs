use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>) -> Tile<f32, (M, N)> {
    x.exp()
}

fn main() {}
