use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<i32, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(x.exp().cast());
}

fn main() {}
