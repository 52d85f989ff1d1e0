use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, y: Out<f16, (M, N)>) {
    y.store(mma(x.gt(0.0), w.gt(0.0).t()).cast());
}

fn main() {}
