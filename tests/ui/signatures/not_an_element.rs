use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(_x: In<String, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(0.0);
}

fn main() {}
