use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<i8, (M, N)>, y: Out<f32, (M, M)>) {
    mma(x, x.t()).then(epilogue_chain![Gelu, Store(y)]);
}

fn main() {}
