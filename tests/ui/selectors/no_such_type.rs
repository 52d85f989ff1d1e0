use tile_runtime::prelude::*;

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(x: In<f32, (M, K)>, w: Sparse<f32, (N, K)>, y: Out<f32, (M, N)>) {
    #[pipeline(Gfx942, mma = SmfmacSelector<f32, 32, 32>)]
    let acc = mma(x.tiles(), w.tiles().t());
    y.store(acc.cast());
}

fn main() {}
