//! The whole pipeline as data.

mod chunks;
pub(crate) mod file;
pub(crate) mod phase;
pub(crate) mod value;
