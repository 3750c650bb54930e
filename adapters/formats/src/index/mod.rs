//! The index of a file, and the manifest of a folder. docs/formats.md specifies both.

pub(crate) mod entry;
pub(crate) mod manifest;
pub(crate) mod summary;
