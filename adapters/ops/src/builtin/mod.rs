//! The built-in ops: each reads its arguments, with big_vision's names and defaults.

pub(crate) mod absent;
pub(crate) mod arrays;
pub(crate) mod choice;
pub(crate) mod fields;
#[cfg(feature = "image")]
pub(crate) mod pictures;
pub(crate) mod text;
#[cfg(feature = "tokenize")]
pub(crate) mod tokenize;
