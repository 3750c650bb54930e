//! What placement needs of a way to reach XLA.

use std::sync::Arc;

use feedline_core::mesh::Device;
use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use crate::dtype::Element;

/// Devices that take pieces of arrays. A [`Client`](crate::Client) is one, and with the feature
/// `xla` so is that crate's `PjRtClient`.
pub trait Runtime: Clone + Send + Sync + 'static {
    /// An array on one device.
    type Buffer: Send + Sync + 'static;

    /// The devices of every process of the job.
    fn devices(&self) -> Vec<Device>;

    /// This process's index.
    fn host(&self) -> usize;

    /// Starts to put a piece on its device. If its bytes are read after this returns, a clone of
    /// [`Piece::owner`] must be held until they no longer are.
    fn put(&self, piece: &Piece<'_>) -> Result<Self::Buffer>;

    /// Copies a buffer into `array`, which has its type and shape.
    fn get(&self, buffer: &Self::Buffer, array: &mut Array) -> Result<()>;
}

pub(crate) fn no_such_device(device: Device) -> Error {
    Error::new(format!("this process has no device {} of host {}", device.id, device.host))
        .cure("make the mesh from the client's own devices")
}

/// The part of an array on the host that goes to one device.
#[derive(derive_more::Debug)]
#[debug("Piece({} {shape:?} for device {})", element.host, device.id)]
pub struct Piece<'a> {
    pub(crate) device: Device,
    pub(crate) element: Element,
    pub(crate) shape: &'a [usize],
    pub(crate) strides: Option<&'a [usize]>,
    /// They belong to `owner`, and reach to the last value.
    pub(crate) bytes: &'a [u8],
    pub(crate) owner: &'a Arc<dyn Send + Sync>,
}

impl Piece<'_> {
    /// Where it goes.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The type of its values.
    pub fn dtype(&self) -> DType {
        self.element.host
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        self.shape
    }

    /// The bytes from one value to the next in each dimension; or none, if the values lie end to
    /// end in row-major order.
    pub fn strides(&self) -> Option<&[usize]> {
        self.strides
    }

    /// The host's memory, from the piece's first value to its last.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// While a clone of this lives, the bytes are neither changed nor freed.
    pub fn owner(&self) -> &Arc<dyn Send + Sync> {
        self.owner
    }
}
