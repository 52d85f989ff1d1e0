use tile_runtime::prelude::*;

#[tile_kernel]
fn linear<M: Dim, N: Dim, K: Dim>(x: In<f16, (M, K)>, w: In<f16, (N, K)>, y: Out<f32, (M, N)>) {
    #[pipeline(Sm80, mma = MmaSelector<f16, 16, 8>, tile = (256, 128, 128), stages = 2)]
    let acc = mma(x.tiles(), w.tiles().t());
    y.store(acc.cast());
}

fn main() {}
