use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, bias: In<f16, (M,)>, y: Out<f16, (M, N)>) {
    mma(x.tiles(), w.tiles().t()).then(epilogue_chain![Add(bias), Gelu, Store(y)]);
}

fn main() {}
