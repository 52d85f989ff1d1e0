use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, gain: In<f16, (K,)>, y: Out<f16, (M, N)>) {
    mma(x, w.t()).then(epilogue_chain![Relu, Scale(2.0), Mul(gain), Silu, Store(y)]);
}

fn main() {}
