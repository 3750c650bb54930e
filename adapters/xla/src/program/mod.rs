//! SPMD programs, run on global arrays whose types, shapes and shardings are checked first.

mod exported;
mod flatbuffer;
mod signature;

use std::path::Path;
use std::sync::Arc;

use feedline_core::mesh::Mesh;
use feedline_core::{Error, Result};
use feedline_loader::Array;

use self::exported::Exported;
use self::signature::{Signature, Slot};
use crate::convert::convert;
use crate::dtype::Element;
use crate::pjrt::Executable;
use crate::{Client, GlobalArray};

/// A StableHLO program, compiled for the devices of a mesh.
///
/// PJRT compares only the sizes of arguments, so a wrong type or sharding would give wrong numbers.
/// A program reads the signature of `main`, and refuses an argument whose type, shape, slices or
/// client differ, or that was donated.
///
/// | Accepted | Refused, with the cause |
/// | --- | --- |
/// | `export(..).serialize()` from JAX 0.10 or later; text from `export(..).mlir_module()` or `lower(..).as_text()` | Bare bytecode; an export for another platform, or for several; a step that calls jaxlib's own kernels, as `qr` and `eigh` do |
/// | Shardy shardings, JAX's default. A value with none is taken to be replicated. | A result with no sharding that XLA splits (at the run), GSPMD shardings, sub-axes, unreduced axes, several replicas |
/// | Booleans, integers and floats, in fixed shapes | Symbolic shapes, complex numbers, tokens |
///
/// `bf16`, `f8E5M2` and `f8E4M3FN` pass between runs as they are. On the host they are their bits,
/// in `u16` or `u8`. A random key is its `u32` words.
#[derive(Debug)]
pub struct Program {
    executable: Executable,
    arguments: Vec<Slot>,
    results: Vec<Slot>,
}

impl Program {
    /// Compiles a file: a serialized export, or text. See [`Program::compile`].
    pub fn open(client: &Client, path: impl AsRef<Path>, mesh: &Mesh) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::at(path.display(), error))?;
        match str::from_utf8(&bytes) {
            Ok(text) => Self::compile(client, text, mesh),
            Err(_) => Self::from_export(client, &bytes, mesh),
        }
        .map_err(|error| error.context(path.display()))
    }

    /// Compiles what JAX's `export(..).serialize()` gives. See [`Program::compile`].
    pub fn from_export(client: &Client, bytes: &[u8], mesh: &Mesh) -> Result<Self> {
        let export = Exported::new(bytes).ok_or_else(|| {
            Error::new("neither a serialized export nor StableHLO as UTF-8 text")
                .cure(signature::HOW_TO_EXPORT)
        })?;
        let signature = || export.signature(client.platform(), mesh, client.host());
        Self::new(client, export.module, mesh, signature)
    }

    /// Compiles StableHLO text, such as JAX's `export(..).mlir_module()` or `lower(..).as_text()`.
    ///
    /// The devices of `mesh`, in row-major order, fill the mesh that the program declares. An
    /// argument or a result with no sharding must be replicated: a run fails if XLA has split it.
    pub fn compile(client: &Client, text: &str, mesh: &Mesh) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Self::new(client, text.as_bytes(), mesh, || Signature::read(text, mesh, client.host()))
    }

    fn new(
        client: &Client,
        code: &[u8],
        mesh: &Mesh,
        signature: impl FnOnce() -> Result<Signature>,
    ) -> Result<Self> {
        let known = client.devices();
        if let Some(&device) = mesh.devices().iter().find(|device| !known.contains(device)) {
            return Err(crate::runtime::no_such_device(device));
        }
        let Signature { arguments, results } = signature()?;
        let executable = Executable::compile(client, code, mesh.devices())
            .map_err(|error| explain(error, client))?;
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
        let is_wide = Element::from_host(array.dtype())?.narrows_to(form.element);
        (if is_wide { convert(&array, form.element) } else { Ok(array) })
            .and_then(|it| GlobalArray::upload_whole(&self.executable.client, Arc::clone(form), it))
            .map_err(|error| error.context(title))
    }

    /// Starts a run, and gives its results before they are computed. It waits only when the
    /// client has as many runs in flight as it allows. Every host must start the same runs.
    ///
    /// A 64-bit array is narrowed for a 32-bit argument, as by `device_put`, and a value that does
    /// not fit is an error. That takes a trip to the host, which [`Placement::convert`](crate::Placement::convert) spares.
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
        let narrow = |((title, form), array): (&Slot, &&GlobalArray)| {
            let narrowed = (array.form.element != form.element).then(|| array.to(form.element));
            narrowed.transpose().map_err(|error| error.context(title))
        };
        let narrowed =
            self.arguments.iter().zip(&arguments).map(narrow).collect::<Result<Vec<_>>>()?;
        let outputs = self.executable.execute(|device| {
            let arrays =
                narrowed.iter().zip(&arguments).map(|(new, old)| new.as_ref().unwrap_or(old));
            let buffers: Option<_> =
                arrays.map(|it| Some(&it.buffers[it.form.place(device)?])).collect();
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

/// Adds the cure to the two refusals of the compiler that come of a plugin's limits.
fn explain(error: Error, client: &Client) -> Error {
    let message = error.to_string();
    if let Some((_, rest)) = message.split_once("No FFI handler registered for ") {
        let name = rest.split_whitespace().next().unwrap_or_default();
        return Error::new(format!(
            "the step calls {name}, which is in jaxlib and not in the plugin"
        ))
        .cure("do without what calls it, such as qr, eigh or svd, or a Python callback");
    }
    let is_too_new =
        ["Failed to parse using StableHLO", "'vhlo."].iter().any(|it| message.contains(it));
    match client.stablehlo_version().filter(|_| is_too_new) {
        Some(version) => error.cure(format!(
            "the plugin reads StableHLO {version}; if JAX is newer, serialize the export for that version, as the manual shows"
        )),
        None => error,
    }
}
