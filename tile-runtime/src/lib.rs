//! Fused GPU kernels declared in Rust.
