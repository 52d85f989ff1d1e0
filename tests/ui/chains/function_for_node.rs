use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, y: Out<f16, (M, N)>) {
    mma(x, w.t()).then(epilogue_chain![gelu::<f32>, Store(y)]);
}

fn main() {}
