//! The whole pipeline as data.

pub(crate) mod file;
pub(crate) mod value;
