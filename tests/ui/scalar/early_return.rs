use tile_runtime::prelude::*;

#[epilogue_node]
fn positive(x: f32) -> f32 {
    if x < 0.0 {
        return 0.0;
    }
    x
}

fn main() {}
