//! An array on one device, and its transfers to and from the host.

use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::Array;

use super::Client;
use super::api::Event;
use super::ffi::{self, Call, Handle};
use crate::dtype::Element;
use crate::{Device, Piece, Runtime};

/// One device's piece of a [`GlobalArray`](crate::GlobalArray) of a [`Client`].
#[derive(Debug)]
pub struct Buffer {
    client: Client,
    pub(super) buffer: Handle,
}

fn wide(numbers: &[usize]) -> Vec<i64> {
    numbers.iter().map(|&number| number as i64).collect()
}

impl Runtime for Client {
    type Buffer = Buffer;

    fn devices(&self) -> Vec<Device> {
        Self::devices(self)
    }

    fn host(&self) -> usize {
        Self::host(self)
    }

    fn put(&self, piece: &Piece<'_>) -> Result<Buffer> {
        let dims = wide(piece.shape());
        let staged = self.0.staging.as_ref().map_or(Ok(None), |staging| staging.stage(piece))?;
        let (data, strides, owner): (_, _, Arc<dyn Send + Sync>) = match staged {
            Some(staged) => (staged.data(), None, staged),
            None => (piece.bytes().as_ptr(), piece.strides(), Arc::clone(piece.owner())),
        };
        let strides = strides.map_or_else(Vec::new, wide);
        let args = ffi::BufferFromHost {
            client: self.0.client,
            data,
            r#type: piece.element.pjrt,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            byte_strides: if strides.is_empty() { std::ptr::null() } else { strides.as_ptr() },
            num_byte_strides: strides.len(),
            host_buffer_semantics: ffi::IMMUTABLE_ZERO_COPY,
            device: self.local(piece.device())?,
            ..Default::default()
        };
        // SAFETY: the bytes cover the shape and the strides. Nothing can change or free them while
        // their owner is shared, and a share is held until the plugin is done with them.
        let (buffer, done) = unsafe {
            let made = self.0.api.call(args)?;
            (Buffer::new(self, made.buffer), Event::new(self.0.api, made.done_with_host_buffer))
        };
        done.hold(owner)?;
        Ok(buffer)
    }

    fn get(&self, buffer: &Buffer, array: &mut Array) -> Result<()> {
        let (pjrt, shape) = buffer.form()?;
        let dtype = Element::from_pjrt(pjrt).map(|element| element.host);
        if (dtype, &shape[..]) != (Some(array.dtype()), array.shape()) {
            return Err(Error::new(format!("a buffer of shape {shape:?} is not an {array:?}")));
        }
        if array.bytes().is_empty() {
            return buffer.wait();
        }
        // Without a layout the bytes would come in the device's, which need not be row-major.
        let order: Vec<i64> = (0..shape.len() as i64).rev().collect();
        let (minor_to_major, minor_to_major_size) = (order.as_ptr(), order.len());
        let tiled = ffi::Tiled { minor_to_major, minor_to_major_size, ..Default::default() };
        let layout = ffi::MemoryLayout { tiled, ..Default::default() };
        let bytes = array.bytes_mut();
        let args = ffi::BufferToHost {
            src: buffer.buffer,
            host_layout: &raw const layout,
            dst: bytes.as_mut_ptr(),
            dst_size: bytes.len(),
            ..Default::default()
        };
        let api = buffer.client.0.api;
        // SAFETY: the array has the buffer's size, and stays borrowed until the copy has ended.
        unsafe { Event::new(api, api.call(args)?.event) }.wait()
    }
}

impl Buffer {
    /// # Safety
    ///
    /// `buffer` must be a live buffer of `client` that nothing else owns.
    pub(super) unsafe fn new(client: &Client, buffer: Handle) -> Self {
        Self { client: client.clone(), buffer }
    }

    /// Calls a function whose only input is this buffer.
    fn ask<A: Call + Default>(&self, input: fn(&mut A) -> &mut Handle) -> Result<A> {
        let mut args = A::default();
        *input(&mut args) = self.buffer;
        // SAFETY: the buffer is live, and the other fields are results.
        unsafe { self.client.0.api.call(args) }
    }

    /// PJRT's number for the type, and the shape.
    pub(crate) fn form(&self) -> Result<(i32, Vec<usize>)> {
        let pjrt = self.ask::<ffi::BufferType>(|args| &mut args.buffer)?.r#type;
        let shape = self.ask::<ffi::BufferDimensions>(|args| &mut args.buffer)?;
        // SAFETY: the list lives as long as the buffer.
        let shape = unsafe { ffi::list(shape.dims, shape.num_dims) };
        Ok((pjrt, shape.iter().map(|&len| len as usize).collect()))
    }

    pub(crate) fn is_donated(&self) -> Result<bool> {
        Ok(self.ask::<ffi::BufferIsDeleted>(|args| &mut args.buffer)?.is_deleted)
    }

    pub(crate) fn is_ready(&self) -> Result<bool> {
        self.ready()?.is_ready()
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.ready()?.wait()
    }

    fn ready(&self) -> Result<Event> {
        let event = self.ask::<ffi::BufferReadyEvent>(|args| &mut args.buffer)?.event;
        // SAFETY: the event was just made for us.
        Ok(unsafe { Event::new(self.client.0.api, event) })
    }

    /// Where the values are in the device's memory. On the CPU, it shows whether a piece was copied.
    pub fn address(&self) -> Result<usize> {
        Ok(self.ask::<ffi::BufferAddress>(|args| &mut args.buffer)?.buffer_pointer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // The plugin keeps the memory for any run that still uses it.
        _ = self.ask::<ffi::BufferDestroy>(|args| &mut args.buffer);
    }
}
