//! Tests that run the real device compilers, with no GPU. [`tile_suite::harness`] describes their options.

mod cache;
mod examples;
mod hopper;
mod reports;

fn main() {
    tile_suite::harness::main(&[], hopper::trials())
}
