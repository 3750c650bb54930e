//! Objects at `s3://`, `gs://`, `az://` and `http(s)://`, for sources to read by byte range.
//!
//! feedline's own sources take URLs as they take paths, so only a source of your own needs this
//! crate. Its calls block, and work inside an async runtime or without one.
//!
//! ```
//! use feedline_storage::{Location, Object, fetch};
//!
//! /// The first and the last KiB of an object, in two requests at once.
//! fn ends(object: &Object) -> feedline_core::Result<Vec<u8>> {
//!     let size = object.size()?;
//!     let fetched = fetch(&[(object, 0..1024), (object, size - 1024..size)], || Ok(()))?;
//!     Ok([fetched.get(0), fetched.get(1)].concat())
//! }
//!
//! let shards = Location::expand("https://example.org/set/{08..10}.tar?token=secret")?;
//! assert_eq!(shards[2].to_string(), "https://example.org/set/10.tar");
//! assert_eq!(shards[0].name_in(Location::common_folder(&shards)?.as_ref())?, "08.tar");
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! The feature `client` makes the requests. Without it the crate brings in no async runtime, and
//! each request is an error that names the feature.

#[cfg_attr(not(feature = "client"), path = "client/absent.rs")]
mod client;
mod expand;
mod fetch;
pub mod file;
mod location;
mod object;
mod spelling;
mod url;
mod warning;

pub use expand::{Expanded, Glob};
pub use fetch::{Fetched, fetch};
pub use location::Location;
pub use object::Object;
pub use url::{Url, redact};
pub use warning::{set_warning_handler, warn};
