use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, y: Out<f16, (M, N)>) {
    #[pipeline(H100, stages = 4)]
    let product = mma(x, w.t());
    y.store(product.cast());
}

fn main() {}
