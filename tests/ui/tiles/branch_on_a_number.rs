use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, limit: f32, y: Out<f32, (M, N)>) {
    y.store(if limit.gt(0.0) { x.minimum(limit) } else { x.tiles() });
}

fn main() {}
