use tile_runtime::prelude::*;

#[epilogue_node]
fn negate(x: bf16) -> f32 {
    -f32::from(x)
}

fn main() {}
