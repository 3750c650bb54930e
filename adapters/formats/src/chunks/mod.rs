//! Stored tokens as rows of one length, whose places follow from their numbers alone.

mod convert;
pub(crate) mod file;
pub(crate) mod format;
pub(crate) mod rows;
pub(crate) mod settings;
