//! From Python's arguments to a launch.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use tile_core::element::{ElementType, Number};

use super::signature::{Instance, Signature};
use super::tensor::{Imported, Place};
use crate::Error;
use crate::adapters::{Value, launch};

/// Launches the instance that suits `arguments`, which are those that [`Signature::bind`] gives.
pub fn call(py: Python<'_>, signature: &Signature, arguments: &[Option<Bound<'_, PyAny>>]) -> PyResult<()> {
    let (tensors, place) = import(py, signature, arguments)?;
    let instance = choose(py, signature, &tensors)?;
    let (mut selectors, mut count, mut values) = (0_u64, 0, Vec::with_capacity(arguments.len()));
    for (position, (declared, argument)) in signature.parameters.iter().zip(arguments).enumerate() {
        let blame = |error| blame(py, signature, position, error);
        let selects = match (argument, &tensors[position]) {
            (None, _) => false,
            (Some(flag), _) if declared.role.is_none() => flag.extract().map_err(blame)?,
            (Some(_), Some(Imported { address, shape, strides, .. })) => {
                values.push(Value::Foreign { address: *address, shape, strides });
                true
            }
            (Some(value), None) => {
                values.push(Value::Own(number(value, instance.elements[position]).map_err(blame)?.into()));
                true
            }
        };
        if declared.is_optional || declared.role.is_none() {
            (selectors, count) = (selectors | u64::from(selects) << count, count + 1);
        }
    }
    let kernel = (instance.variant)(selectors)?;
    // A library that does not tell its stream cannot be made to wait for ours.
    let must_wait = place != Place::Cpu && tensors.iter().flatten().any(|tensor| tensor.export.is_some());
    let launched = py.detach(|| {
        place.with_device(|device| {
            // SAFETY: the arguments keep their elements during the call, and are freed in the order of this stream.
            unsafe { launch(kernel, device, values)? };
            if must_wait { device.synchronize() } else { Ok(()) }
        })
    });
    Ok(launched?)
}

/// `error`, saying which parameter it is about.
fn blame(py: Python<'_>, signature: &Signature, position: usize, error: PyErr) -> PyErr {
    let (kernel, parameter) = (signature.name.clone(), signature.parameters[position].name.clone());
    let message = Error::InvalidArgument { kernel, parameter, reason: error.value(py).to_string() }.to_string();
    if error.is_instance_of::<PyTypeError>(py) { PyTypeError::new_err(message) } else { PyValueError::new_err(message) }
}

/// The tensor of each parameter that has one, and the one place where they all are.
fn import(
    py: Python<'_>,
    signature: &Signature,
    arguments: &[Option<Bound<'_, PyAny>>],
) -> PyResult<(Vec<Option<Imported>>, Place)> {
    let given = arguments.iter().enumerate().filter(|&(position, _)| signature.parameters[position].is_tensor());
    let given = given.filter_map(|(position, argument)| Some((position, argument.as_ref()?)));
    let mut tensors: Vec<_> = arguments.iter().map(|_| None).collect();
    // Those that tell their stream come first, so that the others can be made ready on it.
    for (position, object) in given.clone() {
        tensors[position] = Imported::exchanged(object).map_err(|error| blame(py, signature, position, error))?;
    }
    let mut first = tensors.iter().enumerate().find_map(|(position, tensor)| Some((position, tensor.as_ref()?.place)));
    for (position, object) in given {
        let blame = |error| blame(py, signature, position, error);
        let tensor = match tensors[position].take() {
            Some(tensor) => tensor,
            None => Imported::exported(object, first.map(|(_, place)| place)).map_err(blame)?,
        };
        let (other, place) = *first.get_or_insert((position, tensor.place));
        if tensor.place != place {
            let reason = format!("it is on {}, and `{}` is on {place}", tensor.place, signature.parameters[other].name);
            return Err(blame(PyValueError::new_err(reason)));
        }
        if signature.parameters[position].is_written() && tensor.is_read_only() {
            return Err(blame(PyValueError::new_err("it is read-only")));
        }
        tensors[position] = Some(tensor);
    }
    Ok((tensors, first.map_or(Place::Cpu, |(_, place)| place)))
}

/// The instance with the types of `tensors`. If there is none, the first tensor that rules out the last is at fault.
fn choose<'a>(py: Python<'_>, signature: &'a Signature, tensors: &[Option<Imported>]) -> PyResult<&'a Instance> {
    let mismatch = |instance: &Instance| {
        let differs =
            |(tensor, &element): (&Option<Imported>, _)| tensor.as_ref().is_some_and(|t| t.element != element);
        tensors.iter().zip(&instance.elements).position(differs)
    };
    if let Some(instance) = signature.instances.iter().find(|instance| mismatch(instance).is_none()) {
        return Ok(instance);
    }
    let position = signature.instances.iter().filter_map(mismatch).max().expect("a signature has an instance");
    let last = signature.instances.iter().filter(|instance| mismatch(instance) == Some(position));
    let mut expected: Vec<_> = last.map(|instance| instance.elements[position].name()).collect();
    expected.dedup();
    let found = tensors[position].as_ref().expect("it did not match").element;
    let reason = format!("it is {found}, and must be {}", expected.join(" or "));
    Err(blame(py, signature, position, PyTypeError::new_err(reason)))
}

fn number(value: &Bound<'_, PyAny>, element: ElementType) -> PyResult<Number> {
    if element.is_float() {
        return Ok(Number::from_f64(element, value.extract()?));
    }
    let whole = value.extract()?;
    let number = Some(Number::from_i64(element, whole)).filter(|number| number.to_i64() == whole);
    number.ok_or_else(|| PyValueError::new_err(format!("{whole} does not fit in {element}")))
}
