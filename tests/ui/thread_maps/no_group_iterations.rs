use tile_runtime::iterator::{Levels, ThreadMap, Threads};
use tile_runtime::prelude::*;

const THREADS: Threads = Threads { count: 128, lanes: 32, elements_per_access: 8, element_bytes: 2 };
const STANDARD: ThreadMap = ThreadMap::tensor_op([64, 64], [32, 32], THREADS);
const MAP: ThreadMap = ThreadMap { iterations: Levels { group: 0, ..STANDARD.iterations }, ..STANDARD };

#[tile_kernel]
fn copy<M: Dim, N: Dim>(x: In<f16, (M, N)>, y: Out<f16, (M, N)>) {
    #[pipeline(Sm90, iterator = MAP)]
    y.store(x);
}

fn main() {}
