//! Kernels on candle's tensors: `let y = linear_gelu::candle(&x, &w, &bias)?;`
//!
//! A call reads its inputs in place, with any strides, and runs on their device and stream. It allocates and returns
//! each `Out`, and updates each `InOut`. It records nothing for candle's backward pass.

mod storage;

use std::borrow::Cow;
use std::cell::RefCell;

use candle_core::DType;
#[doc(no_inline)]
pub use candle_core::Tensor;
use tile_core::element::ElementType;
use tile_core::graph::{Parameter, Role};
use tile_core::plan::TensorLayout;

use super::{Value, is_written, launch, refusal};
use crate::{Argument, Device, Error, Kernel, Result};

/// The streams whose devices each thread keeps, with their workspaces.
const KEPT_STREAMS: usize = 16;

/// The device that this thread's calls use for tensors on `candle`. Its [`synchronize`](Device::synchronize) reports a
/// bad index on a GPU, and it can compress sparse weights and warm kernels.
pub fn device(candle: &candle_core::Device) -> Result<Device> {
    thread_local! {
        // candle's default stream is another stream on each thread.
        static DEVICES: RefCell<Vec<Device>> = const { RefCell::new(Vec::new()) };
    }
    let stream = storage::stream(candle)?;
    DEVICES.with_borrow_mut(|devices| {
        if let Some(known) = devices.iter().find(|device| device.cuda_stream() == stream.as_ref()) {
            return Ok(known.clone());
        }
        let device = stream.map_or_else(|| Ok(Device::cpu()), Device::from_cudarc)?;
        devices.truncate(KEPT_STREAMS - 1);
        devices.insert(0, device.clone());
        Ok(device)
    })
}

/// What a parameter other than an `Out` is given.
#[doc(hidden)]
pub enum Operand<'a> {
    Tensor(&'a Tensor),
    /// A number, or a sparse tensor.
    Own(Argument<'a>),
}

/// Launches a variant on the `operands` that are present, and returns its outputs.
#[doc(hidden)]
pub fn call(kernel: &Kernel, operands: &mut [Option<Operand<'_>>], extents: &[(&str, usize)]) -> Result<Vec<Tensor>> {
    let graph = kernel.graph();
    let (mut tensors, mut own) = (vec![None; graph.parameters.len()], Vec::new());
    let given = graph.parameters.iter().enumerate().filter(|(_, parameter)| parameter.role != Role::Out);
    let (mut first, mut layouts) = (None, Vec::new());
    let (expected, found) = (given.clone().count(), operands.iter().flatten().count());
    if expected != found {
        return Err(Error::WrongArgumentCount { kernel: graph.name.clone(), expected, found });
    }
    for ((position, parameter), operand) in given.zip(operands.iter_mut().filter_map(Option::take)) {
        match operand {
            Operand::Tensor(tensor) => {
                let (other, home) = *first.get_or_insert((&parameter.name, tensor.device()));
                if !tensor.device().same_device(home) {
                    let reason = format!("it is on {:?}, and `{other}` is on {home:?}", tensor.device());
                    return Err(refusal(kernel, parameter, reason));
                }
                let (shape, strides) = (tensor.dims().into(), tensor.stride().into());
                layouts.push((parameter, TensorLayout { shape, strides, alignment: 0 }));
                tensors[position] = Some(checked(kernel, parameter, tensor)?);
            }
            Operand::Own(argument) => {
                layouts.extend(argument.layout().map(|layout| (parameter, layout.clone())));
                own.push(argument);
            }
        }
    }
    let nowhere = || Error::unsupported(format!("calling `{}` from candle", graph.name), "no input gives a device");
    let home = first.ok_or_else(nowhere)?.1;
    let extents = graph.extents(layouts.iter().map(|(parameter, layout)| (*parameter, layout)), extents)?;

    let mut outputs = Vec::new();
    for (position, parameter) in graph.parameters.iter().enumerate().filter(|(_, known)| known.role == Role::Out) {
        let shape: Vec<usize> = parameter.shape.iter().map(|axis| axis.extent(&extents)).collect();
        TensorLayout::dense(&shape).ok_or_else(|| Error::TooLarge { shape: shape.clone() })?;
        let is_scattered = graph.stores.iter().any(|store| store.parameter == position && store.scatter.is_some());
        let output = match is_scattered || home.is_cpu() {
            true => Tensor::zeros(shape, dtype(parameter.element), home)?,
            // SAFETY: the launch writes every element, and nobody sees the tensor if it fails.
            false => unsafe { Tensor::empty(shape, dtype(parameter.element), home)? },
        };
        tensors[position] = Some(Cow::Owned(output.clone()));
        outputs.push(output);
    }

    let device = device(home)?;
    let uses = tensors.iter().zip(&graph.parameters);
    let uses: Vec<_> = uses.filter_map(|(tensor, known)| Some((&**tensor.as_ref()?, is_written(known)))).collect();
    storage::with_addresses(&device, &uses, &mut |addresses| {
        let (mut own, mut addresses) = (own.drain(..), addresses.iter());
        let values = tensors.iter().filter_map(|tensor| match tensor {
            Some(tensor) => {
                Some(Value::Foreign { address: *addresses.next()?, shape: tensor.dims(), strides: tensor.stride() })
            }
            None => own.next().map(Value::Own),
        });
        // SAFETY: the storages are locked, hold their tensors' elements, and are freed in the order of this stream.
        unsafe { launch(kernel, &device, values.collect()) }
    })?;
    Ok(outputs)
}

/// The type that holds `element`. The one-byte types that candle lacks are held as their bits.
fn dtype(element: ElementType) -> DType {
    match element {
        ElementType::F64 => DType::F64,
        ElementType::F32 => DType::F32,
        ElementType::F16 => DType::F16,
        ElementType::Bf16 => DType::BF16,
        ElementType::F8E4M3 => DType::F8E4M3,
        ElementType::I32 => DType::I32,
        ElementType::U32 => DType::U32,
        ElementType::I64 => DType::I64,
        _ => DType::U8,
    }
}

/// A tensor whose elements are valid values of the parameter's type.
fn checked<'a>(kernel: &Kernel, parameter: &Parameter, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    let (expected, found) = (dtype(parameter.element), tensor.dtype());
    match parameter.element {
        _ if found != expected => Err(refusal(kernel, parameter, format!("it is {found:?}, and must be {expected:?}"))),
        _ if is_written(parameter) && TensorLayout::overlaps(tensor.dims(), tensor.stride()) => {
            Err(refusal(kernel, parameter, "it is written, and overlaps itself"))
        }
        ElementType::Bool if is_written(parameter) => Err(refusal(kernel, parameter, "candle has no `bool` to update")),
        // To candle, every byte but 0 is true.
        ElementType::Bool => Ok(Cow::Owned(tensor.ne(0_u8)?)),
        _ => Ok(Cow::Borrowed(tensor)),
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Candle { message: error.to_string() }
    }
}

impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error)
    }
}
