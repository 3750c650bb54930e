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
//! The feature `image` adds the module `image`.

mod call;
pub mod decode;
mod general;
#[cfg(feature = "image")]
pub mod image;
mod op;
mod registry;

pub use call::{Call, Literal};
pub use op::Op;
pub use registry::{Ops, Pp};
