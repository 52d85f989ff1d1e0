use tile_runtime::iterator::{ThreadMap, Threads};
use tile_runtime::prelude::*;

const THREADS: Threads = Threads { count: 96, lanes: 64, elements_per_access: 8, element_bytes: 2 };
const MAP: ThreadMap = ThreadMap::tensor_op([64, 64], [32, 32], THREADS);

#[tile_kernel]
fn copy<M: Dim, N: Dim>(x: In<f16, (M, N)>, y: Out<f16, (M, N)>) {
    #[pipeline(Gfx942, iterator = MAP)]
    y.store(x);
}

fn main() {}
