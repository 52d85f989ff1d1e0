//! Mixtures of experts: rows `ends[e - 1]..ends[e]` use expert `e`, and rows past the last end have a product of zero.

use crate::prelude::*;

/// `y[i] = tokens[rows[i]] · w[e]ᵀ`, for the expert `e` of each row `i`.
#[tile_kernel]
pub fn experts<T: Float, Tokens: Dim, M: Dim, E: Dim, N: Dim, K: Dim>(
    tokens: In<T, (Tokens, K)>,
    rows: In<i32, (M,)>,
    ends: In<i32, (E,)>,
    w: In<T, (E, N, K)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(tokens.gather(rows), w.by_group(ends).t()).cast());
}

/// `y = silu(x · gate[e]ᵀ) * (x · up[e]ᵀ)`, for rows that are already sorted by expert.
#[tile_kernel]
pub fn moe_swiglu<T: Float, M: Dim, E: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    gate: In<T, (E, N, K)>,
    up: In<T, (E, N, K)>,
    ends: In<i32, (E,)>,
    y: Out<T, (M, N)>,
) {
    y.store((mma(x, gate.by_group(ends).t()).then(Silu) * mma(x, up.by_group(ends).t())).cast());
}

/// `y = x · w[e]ᵀ`, for rows that are already sorted by expert.
#[tile_kernel]
pub fn grouped_gemm<T: Float, M: Dim, E: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (E, N, K)>,
    ends: In<i32, (E,)>,
    y: Out<T, (M, N)>,
) {
    y.store(mma(x, w.by_group(ends).t()).cast());
}
