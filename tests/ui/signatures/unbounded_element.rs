use tile_runtime::prelude::*;

#[tile_kernel]
fn kernel<T, M: Dim, N: Dim>(x: InOut<T, (M, N)>) {
    x.store(x);
}

fn main() {}
