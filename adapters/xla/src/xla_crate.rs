//! Placement through the `xla` crate's client.

use std::borrow::Cow;

use feedline_core::mesh::Device;
use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};
use xla::{ElementType, PjRtBuffer, PjRtClient, PjRtDevice};

use crate::{Piece, Runtime, form, runtime};

fn describe(device: &PjRtDevice<'_>) -> Device {
    Device::new(device.id()).on_host(device.process_index())
}

fn element_type(dtype: DType) -> Result<ElementType> {
    Ok(match dtype {
        DType::Bool => ElementType::Pred,
        DType::U8 => ElementType::U8,
        DType::U16 => ElementType::U16,
        DType::U32 => ElementType::U32,
        DType::U64 => ElementType::U64,
        DType::I8 => ElementType::S8,
        DType::I16 => ElementType::S16,
        DType::I32 => ElementType::S32,
        DType::I64 => ElementType::S64,
        DType::F16 => ElementType::F16,
        DType::F32 => ElementType::F32,
        DType::F64 => ElementType::F64,
        other => return Err(Error::new(format!("the xla crate has no type for {other}"))),
    })
}

/// That crate copies the bytes before its call returns, and takes no strides.
impl Runtime for PjRtClient {
    type Buffer = PjRtBuffer;

    fn devices(&self) -> Vec<Device> {
        Self::devices(self).iter().map(describe).collect()
    }

    fn host(&self) -> usize {
        self.addressable_devices().first().map_or(0, PjRtDevice::process_index)
    }

    fn put(&self, piece: &Piece<'_>) -> Result<PjRtBuffer> {
        let devices = self.addressable_devices();
        let device = devices.iter().find(|device| device.id() == piece.device().id);
        let device = device.ok_or_else(|| runtime::no_such_device(piece.device()))?;
        let (dtype, shape) = (piece.dtype(), piece.shape());
        let gather = |strides| {
            let runs = form::runs(dtype, shape, strides).map(|run| &piece.bytes()[run]);
            Cow::Owned(runs.collect::<Vec<_>>().concat())
        };
        let bytes = piece.strides().map_or(Cow::Borrowed(piece.bytes()), gather);
        let element = match piece.element.name {
            "bf16" => ElementType::Bf16,
            _ => element_type(dtype)?,
        };
        self.buffer_from_host_raw_bytes(element, &bytes, shape, Some(device)).map_err(Error::other)
    }

    fn get(&self, buffer: &PjRtBuffer, array: &mut Array) -> Result<()> {
        let literal = buffer.to_literal_sync().map_err(Error::other)?;
        literal.copy_untyped_to(array.bytes_mut()).map_err(Error::other)
    }
}
