//! Feeds a training run, and proves what it fed: the batch at step s depends only on the pipeline,
//! the data and the seed, on any number of ranks and threads and across any restart.
//!
//! ```
//! use feedline::{Checkpoints, Example, Pipeline, WebDataset, World, decode};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! # let folder = tempfile::tempdir().unwrap();
//! let checkpoints = Checkpoints::new(folder.path());
//! let mut batches = Pipeline::new(WebDataset::open("data/digits/train")?)
//!     .seed(7)
//!     .try_map(|sample, _rng| {
//!         decode::class(sample.field("cls")?).map(|label| Example::new().with("label", label))
//!     })
//!     .batch_arrays(64)
//!     .steps(100);
//! if let Some(state) = checkpoints.latest()? {
//!     batches = batches.resume(state);
//! }
//! let mut loader = batches.start(World::from_env()?)?;
//! while let Some(batch) = loader.next() {
//!     assert!(batch?.array("label")?.values::<i64>()?.iter().all(|&label| label < 10));
//!     if loader.step() % 50 == 0 {
//!         checkpoints.save(&loader.state())?;
//!     }
//! }
//! # Ok::<(), feedline::Error>(())
//! ```
//!
//! | To do this | Start at |
//! | --- | --- |
//! | Read shards, click logs, or data of your own | [`WebDataset`], [`criteo`], [`Source`], [`Stream`] |
//! | Filter, map, mix and pack | [`Pipeline`], [`decode`], [`Mix`], [`Packing`] |
//! | Change the batch or the weights at some step | [`Phase`] |
//! | Set up, end and resume a run | [`Batches`], [`Loader`], [`Checkpoints`], [`Stop`], [`Evaluation`] |
//! | Open data by its path, a pipeline file or a value | [`Config`], [`Spec`] |
//! | Look at data before a run | [`Config::inspect`] |
//! | Add a format or an op | [`Registry`], [`formats::Format`], [`ops::Op`] |
//! | Do what `feedline run` does | [`Run`] |
//! | Record and audit the order | [`recorder`], [`logs`] |
//! | Report progress and take profiles | [`monitor`] |
//!
//! The feature `image` adds the module `image`, and `tokenize` the op of that name. With `remote`,
//! a name of data may be a URL.

mod config;
mod dataset;
mod decoder;
mod inspect;
mod log;
mod open;
mod own;
mod record;
mod registry;
mod run;
mod spec;

pub use config::Config;
pub use dataset::Dataset;
pub use feedline_core::{
    Error, Fingerprint, Layout, Order, Place, Remainder, Result, SampleId, SampleRng, Shuffle,
    State, Timeline, nemo,
};
pub use feedline_criteo as criteo;
pub use feedline_formats as formats;
pub use feedline_formats::{Chunks, FileSet, IndexReport, Sample, Shards, WebDataset};
pub use feedline_loader::{
    Array, Arrays, Batch, Batches, Cached, Checkpoints, Collate, Column, DType, Description,
    Element, Evaluation, Example, Footprint, Forecast, Info, Loader, Memory, Mix, PackLong,
    PackMode, Packable, Packing, Phase, PhaseDescription, Pipeline, Probe, Ragged, Request, Rows,
    Sighting, Source, SourceDescription, Stats, Stop, Stream, Value, Weigh, World,
    set_warning_handler, warn,
};
pub use feedline_logs as logs;
pub use feedline_monitor as monitor;
pub use feedline_ops as ops;
pub use feedline_ops::decode;
#[cfg(feature = "image")]
pub use feedline_ops::image;
pub use feedline_storage as storage;
pub use feedline_storage::{DiskCache, file, remote};
pub use inspect::Inspection;
pub use log::recorder;
pub use registry::Registry;
pub use run::{Run, Summary};
pub use spec::phase::PhaseSpec;
pub use spec::value::{SourceSpec, Spec};

/// The examples in the README and the manual are compiled and run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/pipelines.md")]
    struct Pipelines;
    #[doc = include_str!("../../../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../../../docs/switching.md")]
    struct Switching;
    #[doc = include_str!("../../../docs/criteo.md")]
    struct Criteo;
    #[doc = include_str!("../../../docs/architecture.md")]
    struct Architecture;
}
