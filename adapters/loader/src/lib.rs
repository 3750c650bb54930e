//! Runs a feedline pipeline: reading, maps and collation on a pool of threads, with batches that
//! arrive in order and depend only on the pipeline, the data and the seed.
//!
//! ```
//! use feedline_loader::{Memory, Pipeline, World};
//!
//! let batches = Pipeline::new(Memory::new((0..1000u64).collect()))
//!     .seed(7)
//!     .filter(|number| number % 10 != 0)
//!     .map(|number, rng| number as f64 + rng.unit())
//!     .batch(32)
//!     .steps(100);
//!
//! // Rank 0 of 1 takes 40 steps...
//! let mut loader = batches.start(World::single())?;
//! loader.by_ref().take(40).try_for_each(|batch| batch.map(drop))?;
//! let state = loader.state();
//!
//! // ...and rank 1 of 2 goes on with the second half of each batch.
//! let mut resumed = batches.resume(state).start(World::new(1, 2))?;
//! assert_eq!(resumed.next().unwrap()?[..], loader.next().unwrap()?[16..]);
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! A [`Source`] gives samples by index. A [`Pipeline`] adds the stages that each sample goes
//! through, and a [`Mix`] joins pipelines. [`Batches`] holds the settings of a run, and starts a
//! [`Loader`]. [`Checkpoints`] keeps the loader's state in a folder.

// Each module imports only from its own layer and those before it:
// 1. `stop`, `stats`, `panics`, `pool`, `world`, `footprint`, `batch`, `array`: plain types.
// 2. `source`, `node`: reading samples, and running their stages.
// 3. `plan`, then `engine`, then `loader`: what to do, the threads that do it, and the iterator.
// 4. `batches`, `pipeline`, `mix`, `pack`, `locate`, `evaluation`, `checkpoint`: the builders.
mod array;
mod batch;
mod batches;
mod checkpoint;
mod engine;
mod evaluation;
mod footprint;
mod loader;
mod locate;
mod mix;
mod node;
mod pack;
mod panics;
mod pipeline;
mod plan;
mod pool;
mod source;
mod stats;
mod stop;
mod world;

pub use array::{Array, Arrays, Collate, Column, DType, Element, Example, Ragged, Value};
pub use batch::{Batch, Rows};
pub use batches::Batches;
pub use checkpoint::Checkpoints;
pub use evaluation::Evaluation;
pub use feedline_core::lane::{PackLong, PackMode, Weigh};
pub use feedline_storage::{set_warning_handler, warn};
pub use footprint::Footprint;
pub use loader::Loader;
pub use locate::Sighting;
pub use mix::Mix;
pub use node::Stream;
pub use pack::Packable;
pub use panics::{catch_panic, catch_parser_panic};
pub use pipeline::Pipeline;
pub use plan::{Description, Forecast, Packing, Phase, PhaseDescription, SourceDescription};
pub use pool::{Lease, Recycler, parallel_map};
pub use source::{Cached, Info, Memory, Request, Source};
pub use stats::{Probe, Stats};
pub use stop::Stop;
pub use world::World;
