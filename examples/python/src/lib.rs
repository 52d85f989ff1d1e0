//! Kernels as a Python module.

use pyo3::prelude::*;
use tile_runtime::kernels::{attention_backward, attention_forward, embedding, softmax};
use tile_runtime::prelude::*;
use tile_runtime::python::{Export, export};

/// `y = scale · x · wᵀ + bias`, and then its GELU if `activate` is set.
#[tile_kernel]
fn linear<T: Float<Compute = f32>, M: Dim, N: Dim, K: Dim>(
    x: In<T, (M, K)>,
    w: In<T, (N, K)>,
    bias: Option<In<T, (N,)>>,
    scale: f32,
    activate: bool,
    y: Out<T, (M, N)>,
) {
    mma(x, w.t()).then(epilogue_chain![Scale(scale), bias.map(Add), activate.then_some(Gelu), Store(y)]);
}

/// Moves `average` towards `x` by one part in `lambda`.
#[tile_kernel]
fn blend<N: Dim>(x: In<f32, (N,)>, lambda: i32, average: InOut<f32, (N,)>) {
    average.store(average + (x - average) / lambda.cast::<f32>());
}

fn instances<T: Float<Compute = f32>>() -> [Export; 5] {
    [
        linear::python::<T>(),
        softmax::python::<T>(),
        embedding::python::<T>(),
        attention_forward::python::<T, true>().named("causal_forward"),
        attention_backward::python::<T, true>().named("causal_backward"),
    ]
}

#[pymodule]
fn _kernels(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let typed = [instances::<f32>(), instances::<f16>(), instances::<bf16>()];
    export(module, typed.into_iter().flatten().chain([blend::python()]))
}
