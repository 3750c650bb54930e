//! Typed arrays: one example's fields, and a batch's columns.

mod arrays;
mod buffer;
mod dense;
mod example;
mod stacking;

pub use self::arrays::{Arrays, Collate, Column, Ragged};
pub(crate) use self::arrays::{collate_arrays, collate_with_masks, write_mask};
pub use self::dense::{Array, DType, Element};
pub use self::example::{Example, Value};
pub(crate) use self::stacking::collate_examples;
