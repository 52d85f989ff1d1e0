use tile_runtime::iterator::{ThreadMap, Threads};
use tile_runtime::prelude::*;

const THREADS: Threads = Threads { count: 128, lanes: 32, elements_per_access: 8, element_bytes: 2 };
const MAP: ThreadMap = ThreadMap::tensor_op([128, 128], [48, 64], THREADS);

#[tile_kernel]
fn copy<M: Dim, N: Dim>(x: In<f16, (M, N)>, y: Out<f16, (M, N)>) {
    #[pipeline(Sm90, iterator = MAP)]
    y.store(x);
}

fn main() {}
