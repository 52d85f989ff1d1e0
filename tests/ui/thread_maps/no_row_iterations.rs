use tile_runtime::iterator::{Levels, ThreadMap, Threads};
use tile_runtime::prelude::*;

const THREADS: Threads = Threads { count: 128, lanes: 32, elements_per_access: 8, element_bytes: 2 };
const MAP: ThreadMap = ThreadMap::standard(Levels::new(256, 2, 1, 1, 1), Levels::new(1, 1, 1, 1, 1), THREADS);

#[tile_kernel]
fn copy<M: Dim, N: Dim>(x: In<f16, (M, N)>, y: Out<f16, (M, N)>) {
    #[pipeline(Sm90, iterator = MAP)]
    y.store(x);
}

fn main() {}
