use tile_runtime::prelude::*;

#[epilogue_node]
fn one() -> f32 {
    1.0
}

fn main() {}
