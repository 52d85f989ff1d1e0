use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: &Tensor<f32>, y: Out<f32, (M, N)>) {
    y.store(x);
}

fn main() {}
