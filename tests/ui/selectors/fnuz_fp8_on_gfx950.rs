use tile_runtime::prelude::*;

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(x: In<F8E4M3Fnuz, (M, K)>, w: In<F8E4M3Fnuz, (N, K)>, y: Out<f32, (M, N)>) {
    #[pipeline(Gfx950, mma = MfmaSelector<F8E4M3Fnuz, 32, 32>)]
    let acc = mma(x.tiles(), w.tiles().t());
    y.store(acc.cast());
}

fn main() {}
