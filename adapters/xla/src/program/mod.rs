//! SPMD programs, run on global arrays whose types, shapes and shardings are checked first.

mod signature;

use std::path::Path;
use std::sync::Arc;

use feedline_core::mesh::Mesh;
use feedline_core::{Error, Result};
use feedline_loader::Array;

use self::signature::{Signature, Slot};
use crate::pjrt::Executable;
use crate::{Client, GlobalArray};

/// A StableHLO program, compiled for the devices of a mesh.
#[derive(Debug)]
pub struct Program {
    executable: Executable,
    arguments: Vec<Slot>,
    results: Vec<Slot>,
}

impl Program {
    /// Compiles the text in a file. See [`Program::compile`].
    pub fn open(client: &Client, path: impl AsRef<Path>, mesh: &Mesh) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::at(path.display(), error))?;
        let not_text = |_| Error::new("not StableHLO as UTF-8 text").cure(signature::HOW_TO_EXPORT);
        str::from_utf8(&bytes)
            .map_err(not_text)
            .and_then(|text| Self::compile(client, text, mesh))
            .map_err(|error| error.context(path.display()))
    }

    /// Compiles StableHLO text, such as JAX's `export(..).mlir_module()` or `lower(..).as_text()`.
    ///
    /// The devices of `mesh`, in row-major order, fill the mesh that the program declares. An
    /// argument or a result with no sharding must be replicated: a run fails if XLA has split it.
    pub fn compile(client: &Client, text: &str, mesh: &Mesh) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let known = client.devices();
        if let Some(&device) = mesh.devices().iter().find(|device| !known.contains(device)) {
            return Err(crate::runtime::no_such_device(device));
        }
        let Signature { arguments, results } = Signature::read(text, mesh, client.host())?;
        let executable = Executable::compile(client, text, mesh.devices())?;
        if executable.outputs != results.len() {
            let (declared, made) = (results.len(), executable.outputs);
            return Err(Error::new(format!("main declares {declared} results, but gives {made}")));
        }
        Ok(Self { executable, arguments, results })
    }

    /// Places an array, of which every host has the whole, as the argument at `index` must be.
    /// For `bf16` or an 8-bit float, the array holds the values' bits.
    pub fn argument(&self, index: usize, array: Array) -> Result<GlobalArray> {
        let (title, form) = self.arguments.get(index).ok_or_else(|| {
            Error::new(format!("the program's {} arguments have no {index}", self.arguments.len()))
        })?;
        GlobalArray::upload_whole(&self.executable.client, Arc::clone(form), array)
            .map_err(|error| error.context(title))
    }

    /// Starts a run, and gives its results before they are computed. It waits only when the
    /// client has as many runs in flight as it allows. Every host must start the same runs.
    ///
    /// An argument that the program donates cannot be used again. A run that fails on the devices
    /// shows as an error from its results, and from a later run or [`Client::wait`].
    pub fn run<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a GlobalArray>,
    ) -> Result<Vec<GlobalArray>> {
        let _span = tracing::info_span!("launch").entered();
        let arguments: Vec<&GlobalArray> = arguments.into_iter().collect();
        self.check(&arguments)?;
        let outputs = self.executable.execute(|device| {
            let buffer = |array: &&'a GlobalArray| Some(&array.buffers[array.form.place(device)?]);
            let buffers: Option<_> = arguments.iter().map(buffer).collect();
            buffers.ok_or_else(|| crate::runtime::no_such_device(device))
        })?;
        let mut outputs: Vec<_> =
            outputs.into_iter().map(|(device, buffers)| (device, buffers.into_iter())).collect();
        let result = |(title, form): &Slot| {
            let next =
                |(device, _): &(_, _)| outputs.iter_mut().find(|own| own.0 == *device)?.1.next();
            let buffers: Option<Vec<_>> = form.local.iter().map(next).collect();
            let buffers = buffers.ok_or_else(|| Error::new(format!("a device lacks {title}")))?;
            let (pjrt, shape) = buffers[0].form()?;
            if (pjrt, &shape) != (form.element.pjrt, &form.shard_shape) {
                return Err(Error::new(format!(
                    "{title} is declared {form}, but came in pieces of {shape:?}"
                ))
                .cure("give jit its out_shardings"));
            }
            let runtime = self.executable.client.clone();
            Ok(GlobalArray { form: Arc::clone(form), buffers, runtime })
        };
        self.results.iter().map(result).collect()
    }

    /// PJRT compares only sizes in bytes, and would compute on anything of the right size.
    fn check(&self, arguments: &[&GlobalArray]) -> Result<()> {
        let (wanted, given) = (self.arguments.len(), arguments.len());
        if wanted != given {
            return Err(Error::new(format!("the program takes {wanted} arguments, not {given}"))
                .cure("JAX flattens trees, and drops unused arguments unless keep_unused is set"));
        }
        for ((title, form), array) in self.arguments.iter().zip(arguments) {
            let problem = if !array.runtime.is(&self.executable.client) {
                "belongs to another client".into()
            } else if array.buffers[0].is_donated()? {
                "was donated to an earlier run".into()
            } else if array.form.serves_as(form) {
                continue;
            } else if array.sharding().mesh().devices() != form.sharding.mesh().devices() {
                "is on a mesh whose devices differ, or are in another order".into()
            } else {
                format!("must be {form}, but is {}", array.form)
            };
            return Err(Error::new(format!("{title} {problem}")));
        }
        Ok(())
    }
}
