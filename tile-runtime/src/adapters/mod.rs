//! Calls on the tensors of other frameworks, which no borrow keeps apart.

#[cfg(feature = "candle")]
pub mod candle;
#[cfg(feature = "python")]
pub mod python;

use std::fmt::Display;

use tile_core::graph::{Parameter, Role};

use crate::driver::ALIGNMENT;
use crate::region::Region;
use crate::{Argument, Device, Error, Kernel, Result, Target};

/// Why `parameter` cannot take what it was given.
fn refusal(kernel: &Kernel, parameter: &Parameter, reason: impl Display) -> Error {
    let (kernel, parameter) = (kernel.graph().name.clone(), parameter.name.clone());
    Error::InvalidArgument { kernel, parameter, reason: reason.to_string() }
}

fn is_written(parameter: &Parameter) -> bool {
    matches!(parameter.role, Role::Out | Role::InOut)
}

/// A parameter's argument.
enum Value<'a> {
    /// Someone else's elements, of the parameter's type.
    Foreign {
        address: u64,
        shape: &'a [usize],
        strides: &'a [usize],
    },
    Own(Argument<'a>),
}

/// Queues `kernel` with a value for each parameter, unless an output may share memory with another tensor.
///
/// # Safety
/// Each foreign tensor is as [`Device::view_raw`] requires, or `view_raw_mut` if it is written, but for such sharing.
unsafe fn launch(kernel: &Kernel, device: &Device, values: Vec<Value<'_>>) -> Result<()> {
    let parameters = &kernel.graph().parameters;
    let mut regions: Vec<(&Parameter, Region)> = Vec::with_capacity(values.len());
    for (parameter, value) in parameters.iter().zip(&values) {
        let Value::Foreign { address, shape, strides } = *value else { continue };
        // An empty tensor's address may be null.
        let address = if shape.contains(&0) { ALIGNMENT as u64 } else { address };
        let region = device.raw(parameter.element, address, shape, strides);
        let region = region.map_err(|error| refusal(kernel, parameter, error))?;
        let conflicts = |(other, theirs): &&(&Parameter, Region)| {
            (is_written(parameter) || is_written(other)) && region.footprint.overlaps(&theirs.footprint)
        };
        if let Some(&(other, _)) = regions.iter().find(conflicts) {
            let (output, other) = if is_written(parameter) { (parameter, other) } else { (other, parameter) };
            return Err(refusal(kernel, output, format!("it is written, and may share memory with `{}`", other.name)));
        }
        regions.push((parameter, region));
    }
    let mut foreign = regions
        .iter()
        .map(|(parameter, region)| Argument::tensor(region, if is_written(parameter) { Role::Out } else { Role::In }));
    let argument = |value| if let Value::Own(own) = value { Some(own) } else { foreign.next() };
    kernel.launch(device, &mut values.into_iter().filter_map(argument).collect::<Vec<_>>())?;
    // The framework reads the outputs, and cannot report a bad index. On the CPU it is known by now.
    if device.target() == Target::Cpu { device.synchronize() } else { Ok(()) }
}
