//! What transforms a sample once it is read: the decoders of fields, images, and the ops of `pp`.
//!
//! ```
//! use feedline_core::{Fingerprint, SampleRng};
//! use feedline_loader::Example;
//! use feedline_ops::Ops;
//!
//! let pp = Ops::default().compile(r#"drop("note")"#)?;
//! let mut example = Example::new().with("label", 3i64).with("note", "a cat");
//! pp.apply(&mut example, &mut SampleRng::keyed(Fingerprint::new()))?;
//! assert_eq!(example, Example::new().with("label", 3i64));
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! The ops are also plain functions, in [`array`](mod@array) and `vision`. The feature `image` adds the modules
//! `image` and `vision`, and the ops on images. The feature `tokenize` adds the op of that name.

mod args;
pub mod array;
mod builtin;
mod call;
pub mod decode;
mod fingerprint;
#[cfg(feature = "image")]
pub mod image;
mod keys;
mod op;
mod paths;
mod pp;
mod registry;
mod simd;
mod spelling;
#[cfg(feature = "tokenize")]
mod tokenizer;
#[cfg(feature = "image")]
pub mod vision;

pub use args::{Args, FromLiteral};
pub use call::{Call, Literal};
pub use keys::Keys;
pub use op::{Access, Op};
pub use paths::map_paths;
pub use pp::Pp;
pub use registry::Ops;
