use tile_runtime::prelude::*;

pub fn halve<S: Shape>(x: Tile<f32, S>) -> Tile<f32, S> {
    x.elementwise(|x| x * 0.5)
}

fn main() {}
