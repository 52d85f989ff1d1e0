use tile_runtime::prelude::*;

#[epilogue_node]
fn repeated(x: f32, count: i32) -> f32 {
    let mut sum = 0.0;
    for _ in 0..count {
        sum += x;
    }
    sum
}

fn main() {}
