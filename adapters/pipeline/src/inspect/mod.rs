//! A quick look at a pipeline's data, for a terminal or as a page.

mod cell;
mod fields;
mod histogram;
mod inspection;
mod numbers;
mod page;
mod picture;
mod source;
mod text;
mod words;

pub use self::inspection::Inspection;
pub(crate) use self::inspection::inspect;
