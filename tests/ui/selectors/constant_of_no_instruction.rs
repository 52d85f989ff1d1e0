use tile_runtime::prelude::*;

const DEPTH: u32 = MfmaSelector::<f64, 32, 32>::K_PER_XDLOPS;

fn main() {
    println!("{DEPTH}");
}
