use tile_runtime::prelude::*;

#[epilogue_node]
fn curve(x: f32) -> f32 {
    let doubled = x * 2.0;
    let curved = mystery(doubled);
    curved + 1.0
}

fn main() {}
