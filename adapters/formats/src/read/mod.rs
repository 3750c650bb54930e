//! Reading many records in one call, each checked against its index.

pub(crate) mod files;
pub(crate) mod ranges;
pub(crate) mod rows;
