//! DLPack's tensors, and the devices that they are on.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt;

use cudarc::driver::result::ctx;
use dlpark::ffi::{DLDataType, DLDataTypeCode as Code, DLDevice, DLDeviceType};
use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportedDlpack, StreamArg, from_dlpack};
use dlpark::{DlpackFlags, TensorRef};
use parking_lot::Mutex;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use tile_core::element::ElementType;

use crate::driver::cuda::During;
use crate::library::cuda::driver_version;
use crate::{Device, Result};

/// Where a tensor's elements are ready.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Cpu,
    Cuda { ordinal: usize, stream: usize },
}

pub struct Imported {
    pub place: Place,
    pub element: ElementType,
    pub address: u64,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// Keeps the elements of a library that has no exchange API, and so does not tell its current stream.
    pub export: Option<ImportedDlpack>,
}

impl Imported {
    /// Imports `object` through DLPack's C exchange API, if its library has that.
    pub fn exchanged(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let Some(api) = ExchangeApi::from_object(object.as_borrowed())? else { return Ok(None) };
        let imported = api.with_tensor_view_no_sync(object.as_borrowed(), |tensor, stream| {
            // SAFETY: the library keeps the description until this closure returns.
            Self::described(unsafe { TensorRef::from_raw(tensor) }, stream.expose_provenance())
        });
        imported?.map(Some)
    }

    /// Imports `object` from a library that cannot tell its current stream, and makes it ready on that of `place`.
    pub fn exported(object: &Bound<'_, PyAny>, place: Option<Place>) -> PyResult<Self> {
        if !object.hasattr(pyo3::intern!(object.py(), "__dlpack__"))? {
            return Err(PyTypeError::new_err(format!("{} is no DLPack tensor", object.get_type().name()?)));
        }
        let stream = if let Some(Place::Cuda { stream, .. }) = place { stream } else { 0 };
        let export = from_dlpack(object.as_borrowed(), Some(&Consumer(stream)), None)?;
        let described = Self::described(export.validate(), stream)?;
        Ok(Self { export: Some(export), ..described })
    }

    fn described(tensor: Result<TensorRef<'_>, dlpark::tensor::Error>, stream: usize) -> PyResult<Self> {
        let malformed = |error: dlpark::tensor::Error| PyValueError::new_err(error.to_string());
        let tensor = tensor.map_err(malformed)?;
        let place = match tensor.device() {
            DLDevice { device_type: DLDeviceType::CPU | DLDeviceType::CUDAHOST, .. } => Place::Cpu,
            DLDevice { device_type: DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, device_id } => {
                Place::Cuda { ordinal: device_id as usize, stream }
            }
            other => return Err(PyValueError::new_err(format!("it is on {other:?}, not on the CPU or a CUDA card"))),
        };
        let shape: Vec<_> = tensor.shape().iter().map(|&extent| extent as usize).collect();
        let signed = tensor.strides_or_compact().map_err(malformed)?;
        let is_followed = |extent: usize| extent > 1 && tensor.num_elements() > 0;
        let stride = |(&stride, &extent)| usize::try_from(stride).ok().or((!is_followed(extent)).then_some(0));
        let strides = signed.iter().zip(&shape).map(stride).collect::<Option<_>>();
        let strides = strides.ok_or_else(|| PyValueError::new_err(format!("its strides {signed:?} go backwards")))?;
        let address = (tensor.data_ptr().expose_provenance() as u64).wrapping_add(tensor.byte_offset());
        Ok(Self { place, element: element(tensor.dtype())?, address, shape, strides, export: None })
    }

    /// Whether a write would be forbidden, or would go to a copy.
    pub fn is_read_only(&self) -> bool {
        let barred = DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED;
        self.export.as_ref().is_some_and(|export| export.flags().intersects(barred))
    }
}

fn element(dtype: DLDataType) -> PyResult<ElementType> {
    Ok(match (dtype.code, dtype.bits, dtype.lanes) {
        (Code::FLOAT, 64, 1) => ElementType::F64,
        (Code::FLOAT, 32, 1) => ElementType::F32,
        (Code::FLOAT, 16, 1) => ElementType::F16,
        (Code::BFLOAT, 16, 1) => ElementType::Bf16,
        (Code::FLOAT8_E4M3FN, 8, 1) => ElementType::F8E4M3,
        (Code::FLOAT8_E5M2, 8, 1) => ElementType::F8E5M2,
        (Code::FLOAT8_E4M3FNUZ, 8, 1) => ElementType::F8E4M3Fnuz,
        (Code::FLOAT8_E5M2FNUZ, 8, 1) => ElementType::F8E5M2Fnuz,
        (Code::INT, 8, 1) => ElementType::I8,
        (Code::INT, 32, 1) => ElementType::I32,
        (Code::INT, 64, 1) => ElementType::I64,
        (Code::UINT, 8, 1) => ElementType::U8,
        (Code::UINT, 32, 1) => ElementType::U32,
        (Code::BOOL, 8, 1) => ElementType::Bool,
        _ => return Err(PyTypeError::new_err(format!("kernels have no element type for {dtype:?}"))),
    })
}

/// The CUDA stream on which a kernel will read.
struct Consumer(usize);

// SAFETY: the stream is the default one, or a library's current one.
unsafe impl DlpackStream for Consumer {
    fn as_python_arg(&self, _: Python<'_>, device: DLDevice) -> PyResult<StreamArg> {
        let is_cuda = matches!(device.device_type, DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED);
        Ok(if is_cuda { stream::cuda(self.0 as *mut c_void) } else { stream::none() })
    }
}

impl Place {
    /// Lends `work` the device, and then restores the thread's CUDA context, which is also PyTorch's current card.
    pub fn with_device(self, work: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
        let before = match self {
            Self::Cpu => None,
            Self::Cuda { .. } => driver_version().and_then(|_| ctx::get_current().during("cuCtxGetCurrent"))?,
        };
        let outcome = self.device().and_then(|device| work(&device));
        // SAFETY: the context was this thread's a moment ago.
        outcome.and(before.map_or(Ok(()), |context| unsafe { ctx::set_current(context) }.during("cuCtxSetCurrent")))
    }

    fn device(self) -> Result<Device> {
        // None is ever dropped, since that would queue work on a stream that its owner may have destroyed.
        static DEVICES: Mutex<BTreeMap<Place, Device>> = Mutex::new(BTreeMap::new());
        let mut devices = DEVICES.lock();
        if let Some(known) = devices.get(&self) {
            return Ok(known.clone());
        }
        let device = match self {
            Self::Cpu => Device::cpu(),
            // SAFETY: the device is used only during calls for which a library has named this stream.
            Self::Cuda { ordinal, stream } => unsafe { Device::from_raw_cuda_stream(ordinal, stream as *mut c_void)? },
        };
        Ok(devices.entry(self).or_insert(device).clone())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(formatter, "the CPU"),
            Self::Cuda { ordinal, stream } => write!(formatter, "stream {stream:#x} of CUDA device {ordinal}"),
        }
    }
}
