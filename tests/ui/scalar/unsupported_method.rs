use tile_runtime::prelude::*;

#[epilogue_node]
fn successor(x: f32) -> f32 {
    x.next_up()
}

fn main() {}
