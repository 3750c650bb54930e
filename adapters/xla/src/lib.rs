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
//! # With the `xla` crate
//!
//! The feature `xla` makes that crate's `PjRtClient` a [`Runtime`], so [`Placement`] and
//! [`GlobalArray`] work with it. Each [`Shard::buffer`] is a `PjRtBuffer`, ready for
//! `execute_replicated_b` when the mesh lists the devices in the client's order. That crate copies
//! each piece during the call, and feedline first gathers a piece that is not contiguous.
//! [`Program`], the barrier and the profiler need feedline's own [`Client`].
//!
//! # Running the tests
//!
//! Without `PJRT_PLUGIN`, each test that needs it prints `SKIPPED`, as do those that need 8 devices
//! on fewer.
//!
//! ```sh
//! # With a plugin other than the CPU's:
//! cargo test -p feedline-xla --tests -- --test-threads 1
//! # With the `xla` crate:
//! export XLA_EXTENSION_DIR=/path/to/xla_extension XLA_FLAGS=--xla_force_host_platform_device_count=8
//! LD_LIBRARY_PATH=$XLA_EXTENSION_DIR/lib cargo test -p feedline-xla --features xla --test xla_crate
//! ```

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
