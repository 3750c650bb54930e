//! JSON Lines: one object a line.

mod cursor;
mod format;
mod lines;
mod list;
pub(crate) mod object;

pub use format::JsonLines;
