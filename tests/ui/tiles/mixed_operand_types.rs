use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<bf16, (N, K)>, y: Out<f16, (M, N)>) {
    y.store(mma(x.tiles(), w.tiles().t()).cast());
}

fn main() {}
