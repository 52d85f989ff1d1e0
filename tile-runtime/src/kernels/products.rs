//! Matrix products with little or no epilogue.

use crate::prelude::*;

/// `c = a · b`.
#[tile_kernel]
pub fn matmul<T: Float, M: Dim, N: Dim, K: Dim>(a: In<T, (M, K)>, b: In<T, (K, N)>, c: Out<T, (M, N)>) {
    c.store(mma(a, b).cast());
}

/// `c[i] = a[i] · b[i]`.
#[tile_kernel]
pub fn batched_matmul<T: Float, B: Dim, M: Dim, N: Dim, K: Dim>(
    a: In<T, (B, M, K)>,
    b: In<T, (B, K, N)>,
    c: Out<T, (B, M, N)>,
) {
    c.store(mma(a, b).cast());
}

/// `y = x · wᵀ`.
#[tile_kernel]
pub fn gemm<T: Float, M: Dim, N: Dim, K: Dim>(x: In<T, (M, K)>, w: In<T, (N, K)>, y: Out<T, (M, N)>) {
    y.store(mma(x, w.t()).cast());
}

/// `y = x · wᵀ + bias`.
#[tile_kernel]
pub fn linear<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: Option<In<T, (N,)>>,
    y: Out<T, (M, N)>,
) {
    mma(x, w.t()).then(epilogue_chain![bias.map(Add), Store(y)]);
}

/// `y = gelu(x · wᵀ + bias)`, with the exact GELU. [`bias_gelu`](super::bias_gelu()) has its tanh form.
#[tile_kernel]
pub fn linear_gelu<T: Float, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: In<T, (N,)>,
    y: Out<T, (M, N)>,
) {
    mma(x, w.t()).then(epilogue_chain![Add(bias), Gelu, Store(y)]);
}

/// `y = x · wᵀ`, for 2:4 sparse weights.
#[tile_kernel]
pub fn sparse_gemm<T: Float, M: Dim, N: Dim, K: Dim>(x: In<T, (M, K)>, w: Sparse<T, (N, K)>, y: Out<T, (M, N)>) {
    y.store(mma(x.tiles(), w.tiles().t()).cast());
}
