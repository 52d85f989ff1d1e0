//! Kernels as PyTorch operators.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

use super::call::call;
use super::signature::Signature;

pub fn register(py: Python<'_>, namespace: &str, signatures: &[Arc<Signature>]) -> PyResult<()> {
    let library = py.import("torch.library")?.call_method1("Library", (namespace, "FRAGMENT"))?;
    let increment_version = py.import("torch.autograd.graph")?.getattr("increment_version")?;
    // An operator returns nothing, so tracing it has nothing to do.
    let traced = PyCFunction::new_closure(py, None, None, |_, _| None::<bool>)?;
    for signature in signatures {
        let operator = Operator { signature: signature.clone(), increment_version: increment_version.clone().unbind() };
        library.call_method1("define", (signature.schema(),))?;
        library.call_method1("impl", (&signature.name, operator, "CompositeExplicitAutograd"))?;
        library.call_method1("impl", (&signature.name, &traced, "Meta"))?;
    }
    // The operators go when their library does.
    std::mem::forget(library);
    Ok(())
}

#[pyclass(frozen, module = "tile_runtime")]
struct Operator {
    signature: Arc<Signature>,
    increment_version: Py<PyAny>,
}

#[pymethods]
impl Operator {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__(&self, arguments: &Bound<'_, PyTuple>, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let (py, bound) = (arguments.py(), self.signature.bind(arguments, keywords)?);
        call(py, &self.signature, &bound)?;
        // Autograd can then tell that a tensor which it saved has changed.
        let written = bound.iter().zip(&self.signature.parameters).filter(|(_, declared)| declared.is_written());
        self.increment_version.call1(py, (written.filter_map(|(tensor, _)| tensor.as_ref()).collect::<Vec<_>>(),))?;
        Ok(())
    }
}
