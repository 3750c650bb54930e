//! A feedline loader's batches as sharded global arrays on XLA devices, and SPMD programs that run
//! on them. It loads the PJRT plugin that you name: `libtpu`, CUDA's or the CPU's.
//!
//! ```
//! use feedline::{Example, Memory, Pipeline};
//! use feedline_xla::{Client, Mesh, Placement};
//!
//! # if std::env::var_os("PJRT_PLUGIN").is_none() {
//! #     eprintln!("SKIPPED: PJRT_PLUGIN is not set");
//! #     return Ok(());
//! # }
//! let client = Client::builder().cpu_devices(8).build()?;
//! let mesh = Mesh::line("data", client.devices())?;
//! let batches = Pipeline::new(Memory::new((0..1000).collect()))
//!     .map(|number: i32, _| Example::new().with("number", number))
//!     .batch_arrays(64)
//!     .steps(10);
//!
//! for batch in Placement::new(&client, &mesh, ["data"])?.start_global(&batches)? {
//!     let batch = batch?;
//!     let numbers = batch.array("number")?;
//!     assert_eq!(numbers.shards().len(), mesh.devices().len());
//!     assert_eq!(&numbers.to_host()?, batch.host().array("number")?);
//! }
//! # Ok::<(), feedline::Error>(())
//! ```
//!
//! | To do this | Start at |
//! | --- | --- |
//! | Load a plugin, and join other processes | [`Client`], [`Rendezvous`] |
//! | Put batches on a mesh | [`Placement`], [`GlobalLoader`], [`GlobalBatch`] |
//! | Run a step that JAX exported | [`Program`], [`GlobalArray`] |
//! | Time and profile the devices | [`Client`], [`DeviceProfiler`] |
//!
//! With the feature `xla`, that crate's `PjRtClient` is a [`Runtime`] too.

mod array;
mod convert;
mod dtype;
mod form;
mod loader;
mod pjrt;
mod placement;
mod program;
mod rendezvous;
mod runtime;
#[cfg(feature = "xla")]
mod xla_crate;

#[cfg(test)]
#[path = "../tests/xla/plugin_files.rs"]
mod plugin_files;

pub use array::{GlobalArray, Shard};
pub use feedline_core::mesh::{Device, Mesh, PartitionSpec, Sharding};
pub use loader::GlobalLoader;
pub use pjrt::{Buffer, Client, ClientBuilder, DeviceProfiler, OptionValue};
pub use placement::{GlobalBatch, Placement};
pub use program::Program;
pub use rendezvous::Rendezvous;
pub use runtime::{Piece, Runtime};

/// The examples in the manual are compiled and run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/xla.md")]
struct Manual;
