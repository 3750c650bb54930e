//! An array whose pieces are on the devices of a mesh.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::mesh::{Device, Sharding, Slice};
use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

use crate::convert::convert;
use crate::dtype::Element;
use crate::form::{self, Form, UploadPlan};
use crate::{Buffer, Client, Piece, Runtime};

/// An array that is sharded over a mesh. Each host has the buffers of its own devices.
#[derive(derive_more::Debug)]
#[debug("GlobalArray({form})")]
pub struct GlobalArray<R: Runtime = Client> {
    pub(crate) form: Arc<Form>,
    /// One for each of [`Form::local`].
    pub(crate) buffers: Vec<R::Buffer>,
    pub(crate) runtime: R,
}

impl<R: Runtime> GlobalArray<R> {
    /// Places an array of which every host has the whole, such as a model's weights.
    pub fn new(runtime: &R, array: Array, sharding: &Sharding) -> Result<Self> {
        let element = Element::from_host(array.dtype())?;
        let form = Form::new(element, array.shape().to_vec(), sharding.clone(), runtime.host())?;
        Self::upload_whole(runtime, form, array)
    }

    /// For a host that has the whole of the global array.
    pub(crate) fn upload_whole(runtime: &R, form: Arc<Form>, array: Array) -> Result<Self> {
        let plan = UploadPlan::new(Arc::clone(&form), &form.shape, &form.local);
        Self::upload(runtime, &plan, &Arc::new(array), |array| Ok(array))
    }

    /// Transfers the array that `part` finds in `owner` to the devices.
    pub(crate) fn upload<O: Send + Sync + 'static>(
        runtime: &R,
        plan: &UploadPlan,
        owner: &Arc<O>,
        part: impl FnOnce(&O) -> Result<&Array>,
    ) -> Result<Self> {
        let array = part(owner)?;
        if !plan.fits(array) {
            let (dtype, shape) = (array.dtype(), array.shape());
            return Err(Error::new(format!("{dtype} {shape:?} is given for {}", plan.form)));
        }
        let owner = Arc::clone(owner) as Arc<dyn Send + Sync>;
        let put = |((device, _), span): (&(Device, Slice), &Range<usize>)| {
            runtime.put(&Piece {
                device: *device,
                element: plan.form.element,
                shape: &plan.form.shard_shape,
                strides: plan.strides.as_deref(),
                bytes: &array.bytes()[span.clone()],
                owner: &owner,
            })
        };
        let buffers = plan.form.local.iter().zip(&plan.spans).map(put).collect::<Result<_>>()?;
        Ok(Self { form: Arc::clone(&plan.form), buffers, runtime: runtime.clone() })
    }

    /// A copy of another type, which is made on the host.
    pub(crate) fn to(&self, element: Element) -> Result<Self> {
        let put = |shard: Shard<'_, R>| {
            let array = Arc::new(convert(&shard.to_host()?, element)?);
            self.runtime.put(&Piece {
                device: shard.device(),
                element,
                shape: array.shape(),
                strides: None,
                bytes: array.bytes(),
                owner: &(Arc::clone(&array) as _),
            })
        };
        let buffers = self.shards().map(put).collect::<Result<_>>()?;
        let form = Arc::new(Form { element, ..Form::clone(&self.form) });
        Ok(Self { form, buffers, runtime: self.runtime.clone() })
    }

    /// The type of its values on the host, where `bf16` and the 8-bit floats are their bits.
    pub fn dtype(&self) -> DType {
        self.form.element.host
    }

    /// The shape of the whole.
    pub fn shape(&self) -> &[usize] {
        &self.form.shape
    }

    /// How it is cut.
    pub fn sharding(&self) -> &Sharding {
        &self.form.sharding
    }

    /// The pieces on this host's devices, in the mesh's order.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = Shard<'_, R>> {
        (0..self.buffers.len()).map(|place| Shard { array: self, place })
    }

    /// Waits for the values and copies them back. This host's devices must hold all of them.
    pub fn to_host(&self) -> Result<Array> {
        let mut seen = HashSet::new();
        let distinct: Vec<_> = self.shards().filter(|shard| seen.insert(shard.slice())).collect();
        let Form { shape, shard_shape, sharding, .. } = &*self.form;
        let parts: usize = (0..shape.len()).map(|dimension| sharding.parts(dimension)).product();
        if parts == 1 {
            return distinct[0].to_host();
        }
        if distinct.len() < parts && !shape.contains(&0) {
            return Err(Error::new(format!("other hosts hold part of {}", self.form))
                .cure("have the program return it replicated, or read this host's shards"));
        }
        let mut whole = Array::zeros(self.dtype(), shape);
        let strides = form::strides(self.dtype(), shape);
        for shard in distinct {
            let (piece, start) = (shard.to_host()?, form::offset(shard.slice(), &strides));
            for (number, run) in form::runs(self.dtype(), shard_shape, &strides).enumerate() {
                let values = &piece.bytes()[number * run.len()..][..run.len()];
                whole.bytes_mut()[start..][run].copy_from_slice(values);
            }
        }
        Ok(whole)
    }
}

impl GlobalArray {
    /// Whether this host's devices hold the values already, so that reading them stalls nothing.
    pub fn is_ready(&self) -> Result<bool> {
        self.buffers.iter().try_fold(true, |ready, buffer| Ok(ready && buffer.is_ready()?))
    }

    /// Waits until this host's devices hold the values.
    pub fn wait(&self) -> Result<()> {
        self.buffers.iter().try_for_each(Buffer::wait)
    }
}

/// One device's piece of a [`GlobalArray`].
#[derive(derive_more::Debug)]
#[debug("Shard({:?} on device {})", self.slice(), self.device().id)]
pub struct Shard<'a, R: Runtime = Client> {
    array: &'a GlobalArray<R>,
    place: usize,
}

impl<'a, R: Runtime> Shard<'a, R> {
    /// The device.
    pub fn device(&self) -> Device {
        self.array.form.local[self.place].0
    }

    /// Its range in each dimension of the global array.
    pub fn slice(&self) -> &'a [Range<usize>] {
        &self.array.form.local[self.place].1
    }

    /// The runtime's own buffer.
    pub fn buffer(&self) -> &'a R::Buffer {
        &self.array.buffers[self.place]
    }

    /// Waits for its values and copies them back.
    pub fn to_host(&self) -> Result<Array> {
        let mut piece = Array::zeros(self.array.dtype(), &self.array.form.shard_shape);
        self.array.runtime.get(self.buffer(), &mut piece)?;
        Ok(piece)
    }
}
