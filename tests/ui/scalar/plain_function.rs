use tile_runtime::prelude::*;

fn double(x: f32) -> f32 {
    2.0 * x
}

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(x.elementwise(|x| double(x) + 1.0));
}

fn main() {}
