use tile_runtime::prelude::*;

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: Sparse<f16, (N, K)>, y: Out<f32, (M, N)>) {
    #[pipeline(Gfx90a, mma = SmfmacSelector<f16, 32, 32>)]
    let acc = mma(x.tiles(), w.tiles().t());
    y.store(acc.cast());
}

fn main() {}
