//! The ops of `pp` that take any array, as functions.
//!
//! ```
//! use feedline_loader::Array;
//! use feedline_ops::array;
//!
//! let labels = array::onehot(&Array::scalar(2i64), 4, 1.0, 0.0)?;
//! assert_eq!(labels.values::<f32>()?, [0.0, 0.0, 1.0, 0.0]);
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! A result of over 1 GiB is an error.

pub(crate) mod cast;
mod labels;
pub(crate) mod limit;
mod range;
mod shape;

pub use self::labels::{multihot, onehot};
pub use self::range::{ValueRange, normalize};
pub use self::shape::{Padding, concat, gather, pad_to_shape, reshape, squeeze_last_dim};
