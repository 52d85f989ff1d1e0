use tile_runtime::prelude::*;

#[epilogue_node]
fn halve(x: f32) -> f32 {
    let mut x = x;
    while x > 1.0 {
        x /= 2.0;
    }
    x
}

fn main() {}
