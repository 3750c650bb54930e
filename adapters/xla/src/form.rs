//! The type, shape and sharding of a global array, and where its pieces lie in the host's memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::mesh::{Device, Sharding, Slice};
use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use crate::dtype::Element;

/// Everything about a global array but its values.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    pub(crate) element: Element,
    pub(crate) shape: Vec<usize>,
    pub(crate) sharding: Sharding,
    pub(crate) shard_shape: Vec<usize>,
    /// This host's devices in the mesh's order, each with its slice of the global array.
    pub(crate) local: Vec<(Device, Slice)>,
}

impl Form {
    pub(crate) fn new(
        element: Element,
        shape: Vec<usize>,
        sharding: Sharding,
        host: usize,
    ) -> Result<Arc<Self>> {
        let mut local: Vec<_> =
            sharding.mesh().devices().iter().copied().zip(sharding.slices(&shape)?).collect();
        local.retain(|(device, _)| device.host == host);
        if local.is_empty() {
            return Err(Error::new(format!("host {host} has no device in the mesh")));
        }
        let shard_shape = sharding.shard_shape(&shape)?;
        Ok(Arc::new(Self { element, shape, sharding, shard_shape, local }))
    }

    /// The place of `device` in [`Form::local`].
    pub(crate) fn place(&self, device: Device) -> Option<usize> {
        self.local.iter().position(|local| local.0 == device)
    }

    /// Whether an array of this form has the pieces that `wanted` has, under whatever names of axes.
    /// Its type may be one that narrows to the one that is wanted.
    pub(crate) fn serves_as(&self, wanted: &Self) -> bool {
        (self.element == wanted.element || self.element.narrows_to(wanted.element))
            && self.shape == wanted.shape
            && wanted.local.iter().all(|piece| self.local.contains(piece))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} as {}", self.element.name, self.shape, self.sharding)
    }
}

/// The bytes from one value to the next in each dimension of a row-major array.
pub(crate) fn strides(dtype: DType, shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| dtype.size() * shape[next..].iter().product::<usize>()).collect()
}

/// Where the first value of `slice` is.
pub(crate) fn offset(slice: &[Range<usize>], strides: &[usize]) -> usize {
    slice.iter().zip(strides).map(|(range, stride)| range.start * stride).sum()
}

/// The runs of bytes, counted from its first value, that make up a box of `shape` in row-major order.
pub(crate) fn runs(
    dtype: DType,
    shape: &[usize],
    strides: &[usize],
) -> impl Iterator<Item = Range<usize>> {
    let (mut outer, mut run) = (shape.len(), dtype.size());
    while outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1) {
        outer -= 1;
        run *= shape[outer];
    }
    let count = if shape.contains(&0) { 0 } else { shape[..outer].iter().product() };
    (0..count).map(move |mut number| {
        let mut start = 0;
        for (len, stride) in shape[..outer].iter().zip(strides).rev() {
            start += number % len * stride;
            number /= len;
        }
        start..start + run
    })
}

/// How a host's array of one type and shape is cut for its devices. It is worked out once.
#[derive(Clone, Debug)]
pub(crate) struct UploadPlan {
    pub(crate) form: Arc<Form>,
    host_shape: Vec<usize>,
    pub(crate) strides: Option<Vec<usize>>,
    /// For each of the host's devices, the range of the host's bytes that encloses its piece.
    pub(crate) spans: Vec<Range<usize>>,
}

impl UploadPlan {
    /// `slices` are of the host's array, one for each of [`Form::local`]. The form's pieces have
    /// their shape, or that with a dimension of 1 before it.
    pub(crate) fn new(form: Arc<Form>, host_shape: &[usize], slices: &[(Device, Slice)]) -> Self {
        let (dtype, shape) = (form.element.host, &form.shard_shape);
        let mut strides = strides(dtype, host_shape);
        let starts: Vec<_> = slices.iter().map(|(_, slice)| offset(slice, &strides)).collect();
        if shape.len() > host_shape.len() {
            strides.insert(0, strides[0] * host_shape[0]);
        }
        let span = |start: usize| match shape.contains(&0) {
            true => 0..0,
            false => {
                let last = shape.iter().zip(&strides).map(|(len, stride)| (len - 1) * stride);
                start..start + last.sum::<usize>() + dtype.size()
            }
        };
        let spans = starts.into_iter().map(span).collect();
        let scattered = runs(dtype, shape, &strides).nth(1).is_some();
        Self { host_shape: host_shape.to_vec(), strides: scattered.then_some(strides), spans, form }
    }

    pub(crate) fn fits(&self, array: &Array) -> bool {
        (array.dtype(), array.shape()) == (self.form.element.host, &self.host_shape[..])
    }
}
