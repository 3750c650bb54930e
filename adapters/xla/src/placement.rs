//! Where each field of a batch goes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::mesh::{Mesh, PartitionSpec, Sharding};
use feedline_core::{Error, Result};
use feedline_loader::{Array, Arrays, Batch, Column, World};

use crate::convert::convert;
use crate::dtype::Element;
use crate::form::{Form, UploadPlan};
use crate::{Client, GlobalArray, Runtime};

#[derive(Clone, Debug, Default)]
struct Field {
    on_host: bool,
    /// The dimension that counts the rows.
    rows: usize,
    spec: Option<PartitionSpec>,
    /// The name of the type to convert it to.
    convert: Option<String>,
}

/// How a host's batches become global arrays on a mesh.
///
/// By default each dense field is split by its rows, and replicated along the mesh's other axes.
/// Text and ragged fields stay on the host.
///
/// A field whose rows happen to have one shape is dense in that batch, so name ragged fields in
/// [`Placement::keep_on_host`] if they must never be transferred. Name Criteo's `offsets` there too:
/// they count within each host's rows. A name that the batch lacks is an error.
///
/// For batches from elsewhere, such as an `Evaluation`'s cache, start the loader with
/// [`Placement::world`] and pass each to [`Placement::place`].
///
/// # Rows
///
/// Devices fill a mesh in the order in which they are listed, and a host loads the union of its
/// devices' rows. Hosts that differ only along a model axis load the same rows, and a host whose
/// devices lie far apart loads several ranges. A host does all the work of each lane that it has a
/// row in, so set the pipeline's `lanes` on a pod that loads more than 64 distinct parts.
///
/// | JAX | feedline |
/// | --- | --- |
/// | `Mesh(devices.reshape(4, 2), ("data", "model"))` | `Mesh::new([("data", 4), ("model", 2)], devices)` |
/// | `P(("replica", "fsdp"), None, "model")` | `PartitionSpec::new().split(["replica", "fsdp"]).whole().split(["model"])` |
/// | `sharding.devices_indices_map(shape)` | `sharding.slices(&shape)` |
/// | `jax.device_put(array, sharding)` | `GlobalArray::new(&client, array, &sharding)` |
///
/// Without `std`, the mesh's types are in `feedline_core::mesh`.
///
/// # Copies
///
/// The plugin is given the loader's own buffer, with strides where a piece is not contiguous. A CPU
/// device computes on that memory in place if its piece is contiguous and starts at a multiple of 64
/// bytes. Any other piece is copied once into the device's own memory, as it is to a GPU or a TPU.
/// For a CPU device's pieces of 128 KiB or more, feedline does that copy, into recycled memory.
#[derive(Clone, derive_more::Debug)]
#[must_use]
#[debug("Placement({rows})")]
pub struct Placement<R: Runtime = Client> {
    runtime: R,
    /// How the batch's rows are split over the mesh.
    rows: Sharding,
    fields: BTreeMap<String, Field>,
    device_axis: bool,
    pub(crate) prefetch: usize,
    /// For each field, the plan for the type and shape that it last had.
    uploads: BTreeMap<String, UploadPlan>,
}

impl<R: Runtime> Placement<R> {
    /// Splits the rows of each batch over these axes of `mesh`.
    pub fn new(
        runtime: &R,
        mesh: &Mesh,
        axes: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let rows = Sharding::new(mesh, PartitionSpec::new().split(axes))?;
        Ok(Self {
            runtime: runtime.clone(),
            rows,
            fields: BTreeMap::new(),
            device_axis: false,
            prefetch: 2,
            uploads: BTreeMap::new(),
        })
    }

    fn set(mut self, name: impl Into<String>, change: impl FnOnce(&mut Field)) -> Self {
        change(self.fields.entry(name.into()).or_default());
        self.uploads.clear();
        self
    }

    /// Gives a field its own spec, such as one that splits a sequence too. The rows that it gives
    /// a device must be ones that the device's host loads.
    pub fn field(self, name: &str, spec: PartitionSpec) -> Self {
        self.set(name, |field| field.spec = Some(spec))
    }

    /// Says that a field has its rows along `dimension`, as Criteo's `sparse` has along 1.
    pub fn rows_along(self, name: &str, dimension: usize) -> Self {
        self.set(name, |field| field.rows = dimension)
    }

    /// Converts a field before its transfer: integers to `"i32"`, `"ui32"` or `"i64"`, and floats
    /// to `"bf16"`, `"f16"` or `"f32"`. A value outside that type's range is an error.
    pub fn convert(self, name: &str, dtype: &str) -> Self {
        self.set(name, |field| field.convert = Some(dtype.into()))
    }

    /// Leaves these fields on the host.
    pub fn keep_on_host(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        names.into_iter().fold(self, |this, name| this.set(name, |field| field.on_host = true))
    }

    /// Gives each array the shape that `pmap` takes: `[devices, rows per device, ...]`.
    pub fn leading_device_axis(self) -> Self {
        Self { device_axis: true, uploads: BTreeMap::new(), ..self }
    }

    /// How many batches a thread puts on the devices ahead of the loop. The default is 2. With 0
    /// there is no thread, and each batch is transferred when it is asked for.
    pub fn prefetch(self, batches: usize) -> Self {
        Self { prefetch: batches, ..self }
    }

    /// This host's rank among the mesh's hosts, and the rows that it must load of a global batch.
    pub fn world(&self, batch: usize) -> Result<World> {
        let (host, hosts) = (self.runtime.host(), self.rows.mesh().hosts());
        let rows = self.held(batch).map_err(|error| error.context("the batch"))?;
        Ok(World::new(hosts.partition_point(|&other| other < host), hosts.len()).with_rows(rows))
    }

    /// Starts the transfer of one batch, from a loader that was given [`Placement::world`].
    pub fn place(&mut self, batch: impl Into<Arc<Batch<Arrays>>>) -> Result<GlobalBatch<R>> {
        let (_span, batch) = (tracing::info_span!("transfer").entered(), batch.into());
        // `_mask` exists only in some kinds of run, so naming it is never an error.
        let mut named = self.fields.keys().filter(|name| *name != "_mask");
        if let Some(name) = named.find(|name| batch.get(name).is_none()) {
            batch.array(name)?;
        }
        let mut place = |name: &str, column: &Column| {
            let Column::Dense(array) = column else { return Ok(None) };
            if self.fields.get(name).is_some_and(|field| field.on_host) {
                return Ok(None);
            }
            let own = Element::from_host(array.dtype())?;
            let element = match self.fields.get(name).and_then(|field| field.convert.as_ref()) {
                Some(dtype) => Element::from_name(dtype)
                    .ok_or_else(|| Error::new(format!("XLA has no type {dtype}")))?,
                None => own,
            };
            let converted = (element != own).then(|| convert(array, element)).transpose()?;
            let array = converted.as_ref().unwrap_or(array);
            if !self.uploads.get(name).is_some_and(|upload| upload.fits(array)) {
                self.uploads.insert(name.into(), self.plan(name, array, element, batch.rows())?);
            }
            let plan = &self.uploads[name];
            match converted {
                Some(array) => {
                    GlobalArray::upload(&self.runtime, plan, &Arc::new(array), |it| Ok(it))
                }
                None => GlobalArray::upload(&self.runtime, plan, &batch, |it| it.array(name)),
            }
            .map(Some)
        };
        let in_field = |(name, column)| {
            let place_of =
                |error: Error| error.context(format!("step {}, field {name}", batch.step()));
            place(name, column).map_err(place_of)
        };
        let arrays = batch.iter().map(in_field).collect::<Result<_>>()?;
        Ok(GlobalBatch { arrays, batch })
    }

    fn held(&self, batch: usize) -> Result<Vec<Range<usize>>> {
        self.rows.host_ranges(self.runtime.host(), 0, batch)
    }

    fn plan(
        &self,
        name: &str,
        array: &Array,
        element: Element,
        own_rows: usize,
    ) -> Result<UploadPlan> {
        let Field { rows: along, spec, .. } = self.fields.get(name).cloned().unwrap_or_default();
        if array.shape().get(along) != Some(&own_rows) {
            return Err(Error::new(format!(
                "dimension {along} of its shape {:?} is not the batch's {own_rows} rows",
                array.shape()
            ))
            .cure("say which dimension is with rows_along, or keep the field on the host"));
        }
        let parts = self.rows.parts(0);
        let own_parts: usize = self.held(parts)?.iter().map(Range::len).sum();
        if !own_rows.is_multiple_of(own_parts) {
            return Err(Error::new(format!(
                "{own_rows} rows do not divide into this host's {own_parts} parts"
            ))
            .cure("pad or drop the last batch"));
        }
        let mut shape = array.shape().to_vec();
        shape[along] = own_rows / own_parts * parts;

        let (host, mesh) = (self.runtime.host(), self.rows.mesh());
        let spec = spec.unwrap_or_else(|| {
            let before = (0..along).fold(PartitionSpec::new(), |spec, _| spec.whole());
            before.split(self.rows.spec().axes(0))
        });
        let mut sharding = Sharding::new(mesh, spec)?;
        let slices = sharding.host_slices(host, &shape, along, &self.held(shape[along])?)?;
        if self.device_axis {
            let (old, devices) = (sharding.spec(), sharding.parts(along));
            let add = |spec: PartitionSpec, dimension| match dimension == along {
                true => spec.whole(),
                false => spec.split(old.axes(dimension)),
            };
            let spec = (0..shape.len()).fold(PartitionSpec::new().split(old.axes(along)), add);
            sharding = Sharding::new(mesh, spec)?;
            shape[along] /= devices;
            shape.insert(0, devices);
        }
        let form = Form::new(element, shape, sharding, host)?;
        Ok(UploadPlan::new(form, array.shape(), &slices))
    }
}

/// A step's fields as global arrays, and this host's rows of it.
///
/// The rows' buffers go back to the loader when this is dropped and no device reads them any more.
pub struct GlobalBatch<R: Runtime = Client> {
    /// One for each of the batch's columns.
    arrays: Vec<Option<GlobalArray<R>>>,
    batch: Arc<Batch<Arrays>>,
}

impl<R: Runtime> GlobalBatch<R> {
    /// The step, from 0.
    pub fn step(&self) -> u64 {
        self.batch.step()
    }

    /// The field `name`, which must be on the devices.
    pub fn array(&self, name: &str) -> Result<&GlobalArray<R>> {
        if let Some((_, array)) = self.iter().find(|field| field.0 == name) {
            return Ok(array);
        }
        self.batch.array(name)?;
        Err(Error::new(format!("{name} is kept on the host")))
    }

    /// The name and the array of each field that is on the devices.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &GlobalArray<R>)> {
        let fields = self.batch.iter().zip(&self.arrays);
        fields.filter_map(|((name, _), array)| Some((name, array.as_ref()?)))
    }

    /// This host's rows of every field, with their ids and keys.
    pub fn host(&self) -> &Batch<Arrays> {
        &self.batch
    }
}

impl<R: Runtime> fmt::Debug for GlobalBatch<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GlobalBatch(step {}) ", self.step())?;
        f.debug_map().entries(self.iter()).finish()
    }
}
