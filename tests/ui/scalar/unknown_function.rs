use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<M: Dim, N: Dim>(x: In<f32, (M, N)>, y: Out<f32, (M, N)>) {
    y.store(x.elementwise(|x| {
        let doubled = x * 2.0;
        let curved = mystery(doubled);
        curved + 1.0
    }));
}

fn main() {}
