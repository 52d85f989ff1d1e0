//! Support that the tests and benchmarks share: a harness, seeded inputs, `f64` references and comparisons.

mod allocator;
mod array;
mod compare;
pub mod formats;
pub mod gradients;
pub mod graphs;
mod guarded;
pub mod harness;
pub mod instructions;
mod loan;
pub mod philox;
mod random;
pub mod timings;
mod trials;
pub mod workloads;

pub use allocator::CountingAllocator;
pub use array::Array;
pub use compare::{Tolerance, assert_close, first_difference};
pub use guarded::{Guarded, Placement, poison};
pub use loan::Loan;
pub use random::Random;
pub use trials::launch_named;

/// The middle one of `values`, which it sorts.
pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Makes a doctest of each Rust snippet in these pages of the manual.
macro_rules! manual {
    ($($page:ident = $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../", $path))]
        mod $page {}
    )*};
}

manual! {
    attention = "docs/attention.md",
    emulator = "docs/emulator.md",
    deployment = "docs/deployment.md",
    fusion = "docs/fusion.md",
    hopper = "docs/hopper.md",
    language = "docs/language.md",
    memory_kernels = "docs/memory-kernels.md",
    multistage = "docs/multistage.md",
    numerics = "docs/numerics.md",
    quantized_and_grouped = "docs/quantized-and-grouped.md",
    readme = "README.md",
    selection = "docs/selection.md",
    sparse = "docs/sparse.md",
    training = "docs/training.md",
    tutorial = "docs/tutorial.md",
    upstream_names = "docs/upstream-names.md",
    weights = "docs/weights.md",
}
