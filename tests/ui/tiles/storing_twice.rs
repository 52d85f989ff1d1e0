use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(x);
    y.store(-x);
}

fn main() {}
