//! Tests that need no GPU and no device compiler. [`tile_suite::harness`] describes their options.

mod amd_tables;
mod diagram;
mod drivers;
mod emulator;
mod iterator;
mod recording;
mod selectors;
mod sparse;
mod views;

fn main() {
    tile_suite::harness::main(&[], Vec::new())
}
