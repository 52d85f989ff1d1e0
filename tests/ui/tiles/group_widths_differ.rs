use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, scales: In<f32, (M, Groups<N, 128>)>, y: Out<f32, (M, N)>) {
    y.store(x / (x.group_max::<64>() + scales));
}

fn main() {}
