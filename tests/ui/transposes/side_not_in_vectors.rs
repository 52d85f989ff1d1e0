use tile_runtime::prelude::*;

#[tile_kernel]
fn transpose<M: Dim, N: Dim>(x: In<f16, (M, N)>, y: Out<f16, (N, M)>) {
    #[pipeline(BatchedTransposePipeline, tile = (64, 20), vector = 8)]
    y.store(x.t());
}

fn main() {}
