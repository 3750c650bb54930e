use alloc::string::String;

use super::{Header, KeyList};

/// One thing that a log says.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A feedline process began. Batches of [`Origin::Feedline`] belong to the latest one.
    Header(Header),
    /// An Energon loader was made.
    Loader(EnergonLoader),
    /// Samples were delivered.
    Batch(Batch<'a>),
    /// Something was dropped from the log. The text names the file and the place.
    Warning(String),
}

/// What one rank delivered in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// What wrote it.
    pub origin: Origin,
    /// The rank that the process believed it had.
    pub rank: u32,
    /// The step, as logged.
    pub step: u64,
    /// The samples, in order. Energon leaves them out for some kinds of batch.
    pub keys: &'a KeyList,
}

/// The kind of line or frame that a [`Batch`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// feedline, in either of its formats.
    Feedline,
    /// The plain log.
    #[non_exhaustive]
    Plain {
        /// The line's `epoch`.
        epoch: Option<u64>,
    },
    /// An Energon loader.
    #[non_exhaustive]
    Energon {
        /// The loader's id.
        loader: u64,
        /// The worker that made the batch.
        worker: u64,
        /// How many batches that worker had made before, in earlier runs too.
        worker_step: u64,
    },
    /// One sample that an Energon worker read from disk, before any buffer or batch.
    #[non_exhaustive]
    Disk {
        /// The worker.
        worker: u64,
    },
}

/// What the first line of an Energon loader says of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnergonLoader {
    /// Its id, which its batches carry.
    pub id: u64,
    /// The process's rank.
    pub rank: u32,
    /// Whether it is for training, if its configuration says.
    pub training: Option<bool>,
    /// The path of its first dataset.
    pub path: String,
    /// How many datasets it blends or joins end to end.
    pub datasets: u64,
    /// The samples in those datasets.
    pub samples: u64,
    /// The samples in the largest of their shards.
    pub largest_shard: u64,
    /// The samples in each worker's shuffle buffers.
    pub buffer: u64,
}
