//! WebDataset tar shards as a feedline source, with any sample at hand in one read.
//!
//! ```
//! use feedline_loader::{Pipeline, World};
//! use feedline_formats::WebDataset;
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let digits = WebDataset::open("data/digits/train/digits-{00..05}.tar")?;
//! let mut loader = Pipeline::new(digits).seed(7).batch(32).start(World::single())?;
//! for sample in loader.next().unwrap()?.iter() {
//!     assert!(sample.field("png")?.starts_with(b"\x89PNG"));
//! }
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! Opening a shard means reading its headers, unless [`Shards::index`] has stored an index beside it.

mod dataset;
mod energon;
mod first_dot;
mod folder;
#[doc(hidden)]
pub mod fuzzing;
mod grouping;
mod gzip;
mod handles;
mod index;
mod info;
mod links;
mod listing;
mod local;
mod manifest;
mod named;
mod names;
pub mod npy;
mod padding;
mod pages;
mod read;
mod remote;
mod renew;
mod repeats;
mod report;
mod sample;
mod scan;
mod shard;
mod shards;
mod tar;
mod tenbin;

pub use dataset::WebDataset;
#[doc(hidden)]
pub use gzip::Inflater;
pub use report::IndexReport;
pub use sample::Sample;
pub use shards::Shards;
#[doc(hidden)]
pub use tenbin::tenbin_arrays;
