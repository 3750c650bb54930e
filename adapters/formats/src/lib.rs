//! Sets of files as feedline sources.
//!
//! A [`Format`] finds the records in one file. A [`FileSet`] does the rest for every format: names
//! and patterns, stores, indexes and their checksums, the manifest, splits and open files.
//! [`Shards`] opens or indexes one. [`WebDataset`] is the set of tar shards.
//!
//! ```
//! use feedline_formats::WebDataset;
//! use feedline_loader::{Pipeline, World};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let digits = WebDataset::open("data/digits/train/digits-{00..05}.tar")?;
//! let mut loader = Pipeline::new(digits).seed(7).batch(32).start(World::single())?;
//! for sample in loader.next().unwrap()?.iter() {
//!     assert!(sample.field("png")?.starts_with(b"\x89PNG"));
//! }
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod access;
mod chunks;
mod columnar;
mod columns;
mod file_set;
mod format;
#[doc(hidden)]
pub mod fuzzing;
mod groups;
mod images;
mod index;
mod indexing;
mod jsonl;
mod listing;
#[cfg(feature = "mds")]
mod mds;
mod megatron;
mod metadata;
pub mod npy;
mod opening;
mod padding;
mod preview;
mod read;
#[doc(hidden)]
pub mod record_fuzzing;
mod record_values;
mod renew;
mod report;
mod sample;
mod scanner;
mod schema;
mod shard;
mod shards;
mod slice;
mod stream;
mod table;
mod tfrecord;
mod tokens;
mod warnings;
mod webdataset;

pub use chunks::settings::Chunks;
pub use columnar::{Arrow, Parquet};
pub use columns::Columns;
pub use file_set::FileSet;
pub use format::{Columnar, Format, Listed, Part, Splits};
pub use groups::{FileBytes, GroupRead, GroupReader, Groups, RecordBuffer};
pub use images::Images;
pub use jsonl::JsonLines;
#[cfg(feature = "mds")]
pub use mds::Mds;
pub use megatron::Megatron;
pub use preview::{Count, Picked, Preview, SplitSize};
pub use report::IndexReport;
pub use sample::{Fields, Sample};
pub use scanner::Scanner;
pub use shards::Shards;
pub use stream::{Inflater, Input};
pub use table::{StoredRows, Table, TableColumn};
pub use tfrecord::{TfRecord, Tfds};
pub use tokens::Tokens;
pub use webdataset::{Tar, WebDataset, tenbin_arrays};
