//! A batch's arrays as tensors.

use std::sync::Arc;

use burn::tensor::kind::Basic;
use burn::tensor::{AllocationProperty, Bool, Bytes, Device, Int, Tensor, TensorData};
use feedline_core::{Error, Result};
use feedline_loader::{Array, Arrays, Batch};

use crate::Mask;
use crate::dtype::{self, Kind};

/// A batch of named arrays, on its way to a device. Only the arrays asked for are uploaded.
///
/// Floats are rounded to the device's float type, which its models compute in. Integers keep their
/// type if the device supports it, and are otherwise converted without loss, or refused by name. With
/// no conversion the host makes no copy, except into pinned memory where the device has it. On the
/// CPU the tensor is then the batch's own buffer. A float that would become infinite is an error.
///
/// | The device lacks | It becomes |
/// | --- | --- |
/// | `u8`, `i8`, `u16`, `i16` | `i32` |
/// | `u32`, `u64`, `i64` | `i64` if the device has that, and otherwise `i32` |
///
/// ```
/// use burn::prelude::*;
/// use feedline_burn::Feed;
/// use feedline_loader::{Array, Example, Memory, Pipeline};
///
/// let batches = Pipeline::new(Memory::new((0..100).collect()))
///     .map(|n: i32, _| Example::new().with("x", Array::list(&[n as f32; 3])).with("y", n % 10))
///     .batch_arrays(16);
/// let feed = Feed::arrays(batches, |batch| Ok((batch.float::<2>("x")?, batch.int::<1>("y")?)));
/// let (x, y) = feed.on(&feedline_burn::device("flex")?).steps().next().unwrap()?;
/// assert_eq!((x.dims(), y.dims()), ([16, 3], [16]));
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Upload {
    batch: Arc<Batch<Arrays>>,
    device: Device,
}

/// An array that keeps its batch from being recycled for as long as burn holds it.
struct Lent {
    batch: Arc<Batch<Arrays>>,
    name: String,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        self.batch.array(&self.name).map_or(&[], Array::bytes)
    }
}

impl Upload {
    pub(crate) fn new(batch: Batch<Arrays>, device: &Device) -> Self {
        Self { batch: Arc::new(batch), device: device.clone() }
    }

    /// The array `name`, which must hold floats in `D` dimensions.
    pub fn float<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        self.tensor(name, Kind::Float)
    }

    /// The array `name`, which must hold integers in `D` dimensions.
    pub fn int<const D: usize>(&self, name: &str) -> Result<Tensor<D, Int>> {
        self.tensor(name, Kind::Int)
    }

    /// The array `name`, which must hold booleans in `D` dimensions.
    pub fn bool<const D: usize>(&self, name: &str) -> Result<Tensor<D, Bool>> {
        self.tensor(name, Kind::Bool)
    }

    /// Which rows count: not padding, nor the rows of samples that were filtered or masked out.
    pub fn mask(&self) -> Mask {
        Mask::new(self.counted(), &self.device)
    }

    /// The batch on the host, with its text and ragged columns, keys and ids. Clone it to keep it.
    pub fn host(&self) -> &Arc<Batch<Arrays>> {
        &self.batch
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn counted(&self) -> impl ExactSizeIterator<Item = bool> {
        let mask = self.batch.array("_mask").map_or(&[][..], Array::bytes);
        (0..self.batch.rows()).map(|row| mask.get(row) != Some(&0))
    }

    fn tensor<const D: usize, K: Basic>(&self, name: &str, kind: Kind) -> Result<Tensor<D, K>> {
        let array = self.batch.array(name)?;
        let (shape, device) = (array.shape(), &self.device);
        let own = dtype::of(array, kind).map_err(|error| error.context(name))?;
        if shape.len() != D {
            let problem = format!("{name} has the shape {shape:?}, not {D} dimensions");
            return Err(Error::new(problem));
        }
        let lent = || {
            let lent = Lent { batch: Arc::clone(&self.batch), name: name.into() };
            let bytes = bytes::Bytes::from_owner(lent);
            Bytes::from_shared(bytes, AllocationProperty::Native)
        };
        let float = device.settings().float_dtype.into();
        let mut data = match kind {
            Kind::Bool => TensorData::from_bytes(lent(), shape, own)
                .convert_dtype(device.settings().bool_dtype.into()),
            Kind::Float if own != float => {
                dtype::round(TensorData::from_bytes(lent(), shape, own), float)
                    .map_err(|error| error.context(name))?
            }
            _ if device.supports_dtype(own) => TensorData::from_bytes(lent(), shape, own),
            _ => dtype::convert(array, |dtype| device.supports_dtype(dtype))
                .map_err(|error| error.context(name))?,
        };
        device.staging(std::iter::once(&mut data));
        let dtype = data.dtype();
        Ok(Tensor::from_data(data, (device, dtype)))
    }
}
