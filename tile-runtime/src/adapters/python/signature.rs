//! A kernel's parameters, as Python and PyTorch see them.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tile_core::element::ElementType;
use tile_core::graph::Role;

use super::{Export, Variant};

pub struct Signature {
    pub name: String,
    doc: &'static [&'static str],
    pub parameters: Vec<Declared>,
    pub instances: Vec<Instance>,
}

#[derive(PartialEq)]
pub struct Declared {
    pub name: String,
    /// None for a `bool`.
    pub role: Option<Role>,
    pub is_optional: bool,
}

pub struct Instance {
    pub variant: Variant,
    /// The type of each parameter.
    pub elements: Vec<ElementType>,
}

impl Declared {
    pub fn is_tensor(&self) -> bool {
        self.role.is_some_and(|role| role != Role::Number)
    }

    pub fn is_written(&self) -> bool {
        matches!(self.role, Some(Role::Out | Role::InOut))
    }
}

/// A Rust name, with an underscore after it if Python reserves it.
fn python_name(py: Python<'_>, name: &str) -> PyResult<String> {
    let is_keyword = py.import("keyword")?.call_method1("iskeyword", (name,))?.is_truthy()?;
    Ok(if is_keyword { format!("{name}_") } else { name.into() })
}

impl Signature {
    pub fn of(py: Python<'_>, &Export { ref name, doc, parameters, variant }: &Export) -> PyResult<Self> {
        let (fullest, mut declared, mut elements) = (variant(u64::MAX)?.graph(), Vec::new(), Vec::new());
        for &(parameter, selects) in parameters {
            let known = fullest.parameters.iter().find(|known| known.name == parameter);
            let role = known.map(|known| known.role);
            if role == Some(Role::Sparse) {
                return Err(PyValueError::new_err(format!("`{parameter}` of `{name}` is sparse, which DLPack lacks")));
            }
            declared.push(Declared { name: python_name(py, parameter)?, role, is_optional: selects && role.is_some() });
            elements.push(known.map_or(ElementType::Bool, |known| known.element));
        }
        Ok(Self {
            name: python_name(py, name)?,
            doc,
            parameters: declared,
            instances: vec![Instance { variant, elements }],
        })
    }

    /// Adds the instance of `other`, if a call could tell it from those that are here.
    pub fn overload(&mut self, other: Self) -> PyResult<()> {
        let differs = |known: &Instance| {
            let pairs = known.elements.iter().zip(&other.instances[0].elements);
            pairs.zip(&self.parameters).any(|((old, new), declared)| declared.is_tensor() && old != new)
        };
        if self.parameters != other.parameters || !self.instances.iter().all(differs) {
            let fault = "must differ in their tensors' types and in no other way; give one another name with `named`";
            return Err(PyValueError::new_err(format!("the kernels that are exported as `{}` {fault}", self.name)));
        }
        self.instances.extend(other.instances);
        Ok(())
    }

    /// The argument of each parameter. An optional one that is left out or is `None` has none.
    pub fn bind<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
        let refuse = |fault: String| Err(PyTypeError::new_err(format!("kernel `{}` {fault}", self.name)));
        if arguments.len() > self.parameters.len() {
            return refuse(format!("takes {} arguments, but {} were given", self.parameters.len(), arguments.len()));
        }
        let mut bound: Vec<_> = arguments.iter().map(Some).collect();
        bound.resize(self.parameters.len(), None);
        for (keyword, argument) in keywords.into_iter().flatten() {
            let keyword: String = keyword.extract()?;
            match self.parameters.iter().position(|declared| declared.name == keyword) {
                Some(position) if bound[position].is_none() => bound[position] = Some(argument),
                Some(_) => return refuse(format!("was given `{keyword}` twice")),
                None => return refuse(format!("has no parameter `{keyword}`")),
            }
        }
        for (declared, argument) in self.parameters.iter().zip(&mut bound) {
            argument.take_if(|argument| argument.is_none());
            if argument.is_none() && !declared.is_optional {
                return refuse(format!("needs `{}`", declared.name));
            }
        }
        Ok(bound)
    }

    /// Its definition in a `.pyi` file.
    pub fn stub(&self) -> String {
        let parameters = self.parameters.iter().enumerate().map(|(position, declared)| {
            let annotation = match declared.role {
                None => "bool",
                Some(Role::Number) if self.instances.iter().any(|known| known.elements[position].is_float()) => "float",
                Some(Role::Number) => "int",
                Some(_) => "Tensor",
            };
            format!("    {}: {annotation}{},\n", declared.name, if declared.is_optional { " | None" } else { "" })
        });
        let lines = self.doc.iter().map(|line| line.trim().replace('\\', "\\\\").replace('"', "\\\""));
        let doc = lines.map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") });
        let body = match doc.collect::<String>() {
            doc if doc.trim().is_empty() => " ...".into(),
            doc => format!("\n    \"\"\"\n{doc}    \"\"\""),
        };
        format!("def {}(\n{}) -> None:{body}\n", self.name, parameters.collect::<String>())
    }

    /// Its schema as a PyTorch operator.
    pub fn schema(&self) -> String {
        let parameters = self.parameters.iter().enumerate().map(|(position, declared)| {
            let kind = match declared.role {
                None => "bool".into(),
                Some(Role::Number) => "Scalar".into(),
                _ if declared.is_written() => format!("Tensor(a{position}!)"),
                _ => "Tensor".into(),
            };
            format!("{kind}{} {}", if declared.is_optional { "?" } else { "" }, declared.name)
        });
        format!("{}({}) -> ()", self.name, parameters.collect::<Vec<_>>().join(", "))
    }
}
