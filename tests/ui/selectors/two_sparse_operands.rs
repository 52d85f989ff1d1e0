use tile_runtime::prelude::*;

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(x: Sparse<f16, (M, K)>, w: Sparse<f16, (N, K)>, y: Out<f32, (M, N)>) {
    let acc = mma(x.tiles(), w.tiles().t());
    y.store(acc.cast());
}

fn main() {}
