//! MosaicML Streaming's MDS shards, with their `index.json`.

mod encoding;
mod format;
mod hash;
mod index;
mod pil;
mod record;
mod scan;

pub use format::Mds;
