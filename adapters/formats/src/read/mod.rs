//! Reading many records in one call, each checked against its index.

pub(crate) mod chunks;
pub(crate) mod files;
pub(crate) mod groups;
pub(crate) mod members;
mod pages;
pub(crate) mod ranges;
pub(crate) mod rows;
