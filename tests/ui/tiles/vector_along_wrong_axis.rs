use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, scales: In<f32, (M,)>, y: Out<f32, (M, N)>) {
    y.store(x * scales);
}

fn main() {}
