use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, count: usize, y: Out<f32, (M, N)>) {
    y.store(x * count.cast::<f32>());
}

fn main() {}
