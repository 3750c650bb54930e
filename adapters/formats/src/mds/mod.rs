//! MosaicML Streaming's MDS shards, with their `index.json`.

mod encoding;
mod format;
mod hash;
pub(crate) mod index;
mod pil;
pub(crate) mod record;
mod scan;

pub use format::Mds;
