//! Kernels that run at the speed of memory.

use crate::prelude::*;

/// `y[b][n][m] = x[b][m][n]`, bit for bit.
#[tile_kernel]
pub fn transpose<T: Element, B: Dim, M: Dim, N: Dim>(x: In<T, (B, M, N)>, y: Out<T, (B, N, M)>) {
    y.store(x.t());
}

/// Moves the channels of a batch of images from the second axis to the last, bit for bit.
pub fn nchw_to_nhwc<T: Element>(device: &Device, x: &TensorSlice<T>, y: &mut TensorSlice<T>) -> crate::Result<()> {
    permuted_copy::<T>(device, &x.view().permute([0, 2, 3, 1])?, y)
}

/// Moves the channels of a batch of images from the last axis to the second, bit for bit.
pub fn nhwc_to_nchw<T: Element>(device: &Device, x: &TensorSlice<T>, y: &mut TensorSlice<T>) -> crate::Result<()> {
    permuted_copy::<T>(device, &x.view().permute([0, 3, 1, 2])?, y)
}

#[tile_kernel]
fn permuted_copy<T: Element, N: Dim, A: Dim, B: Dim, C: Dim>(x: In<T, (N, A, B, C)>, y: Out<T, (N, A, B, C)>) {
    y.store(x);
}

/// `y = x0 + x1`, summed in the inputs' compute type and then rounded to nearest even. Integers wrap.
#[tile_kernel]
pub fn add<Y: Element, X0: Element<Compute: Arithmetic>, X1: Element<Compute = X0::Compute>, N: Dim>(
    x0: In<X0, (N,)>,
    x1: In<X1, (N,)>,
    y: Out<Y, (N,)>,
) {
    x0.then(epilogue_chain![Add(x1), Store(y)]);
}
