//! Kernels as Python functions on any DLPack tensors, and as PyTorch operators.
//!
//! ```no_run
//! use pyo3::prelude::*;
//! use tile_runtime::{element::bf16, kernels::softmax, python::export};
//!
//! #[pymodule]
//! fn my_kernels(module: &Bound<'_, PyModule>) -> PyResult<()> {
//!     export(module, [softmax::python::<f32>(), softmax::python::<bf16>()])
//! }
//! ```

mod call;
mod signature;
mod tensor;
mod torch;

use std::sync::Arc;

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use signature::Signature;
use tensor::Imported;

use crate::{Error, Kernel, Result};

/// One instance of a kernel's generics, from `name::python()`.
#[derive(Clone)]
pub struct Export {
    name: String,
    doc: &'static [&'static str],
    /// Each parameter's name, and whether it is a `bool` or an `Option`.
    parameters: &'static [(&'static str, bool)],
    variant: Variant,
}

/// Gives a variant, from a bit for each `bool` and `Option`.
type Variant = fn(u64) -> Result<&'static Kernel>;

impl Export {
    #[doc(hidden)]
    pub fn new(
        name: &str,
        doc: &'static [&'static str],
        parameters: &'static [(&'static str, bool)],
        variant: Variant,
    ) -> Self {
        Self { name: name.into(), doc, parameters, variant }
    }

    /// The same under another name, for instances that their tensors' types do not tell apart.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }
}

/// Adds a function to `module` for each name among `kernels`. It takes the kernel's parameters, outputs included, and
/// calls the instance that has the types of its tensors. The module also gets these:
///
/// | Function | Does |
/// |---|---|
/// | `register_torch(namespace)` | Makes each kernel the operator `torch.ops.namespace.name` |
/// | `synchronize(tensor)` | Waits for the current stream of the tensor's card, and raises any bad index |
/// | `stubs()` | Gives the text of the module's `.pyi` file |
pub fn export(module: &Bound<'_, PyModule>, kernels: impl IntoIterator<Item = Export>) -> PyResult<()> {
    let mut signatures: Vec<Signature> = Vec::new();
    for kernel in kernels {
        let new = Signature::of(module.py(), &kernel)?;
        match signatures.iter_mut().find(|known| known.name == new.name) {
            Some(known) => known.overload(new)?,
            None => signatures.push(new),
        }
    }
    let signatures: Vec<_> = signatures.into_iter().map(Arc::new).collect();
    let shared = Bound::new(module.py(), Shared(signatures.clone()))?;
    let functions = signatures.into_iter().map(|signature| {
        PyResult::Ok((signature.name.clone(), Bound::new(module.py(), Function(signature))?.into_any()))
    });
    let helpers = ["register_torch", "synchronize", "stubs"].map(|name| Ok((name.into(), shared.getattr(name)?)));
    for named in functions.chain(helpers) {
        let (name, function) = named?;
        if module.hasattr(&name)? {
            return Err(PyValueError::new_err(format!("the module already has a `{name}`")));
        }
        module.add(name, function)?;
    }
    Ok(())
}

#[pyclass(frozen, name = "Kernel", module = "tile_runtime")]
struct Function(Arc<Signature>);

#[pymethods]
impl Function {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__(&self, arguments: &Bound<'_, PyTuple>, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        call::call(arguments.py(), &self.0, &self.0.bind(arguments, keywords)?)
    }

    #[getter]
    fn __name__(&self) -> &str {
        &self.0.name
    }

    fn __repr__(&self) -> String {
        self.0.stub()
    }
}

/// The functions that serve all of a module's kernels.
#[pyclass(frozen, module = "tile_runtime")]
struct Shared(Vec<Arc<Signature>>);

#[pymethods]
impl Shared {
    /// Makes each kernel the operator `torch.ops.<namespace>.<name>`.
    fn register_torch(&self, py: Python<'_>, namespace: &str) -> PyResult<()> {
        torch::register(py, namespace, &self.0)
    }

    /// Waits for the current stream of the tensor's card, and raises any bad index that this thread's calls met there.
    fn synchronize(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        let place = Imported::exchanged(tensor)?.map_or_else(|| Imported::exported(tensor, None), Ok)?.place;
        Ok(tensor.py().detach(|| place.with_device(|device| device.synchronize()))?)
    }

    /// The text of the module's `.pyi` file.
    fn stubs(&self) -> String {
        self.0.iter().fold(include_str!("module.pyi").into(), |text, signature| text + "\n" + &signature.stub())
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Plan(_) | Error::InvalidArgument { .. } | Error::TooLarge { .. } => PyValueError::new_err(message),
            Error::IndexOutOfRange { .. } => PyIndexError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        }
    }
}
