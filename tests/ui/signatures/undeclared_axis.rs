use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M,)>) {
    y.store(x.row_sum());
}

fn main() {}
