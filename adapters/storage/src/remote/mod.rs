//! Objects in stores and on web servers, read by byte range. A [`Blob`](crate::Blob) does that too,
//! and also reads files.

mod cached;
#[cfg_attr(not(feature = "client"), path = "client/absent.rs")]
pub(crate) mod client;
mod fetch;
mod object;
mod url;
pub(crate) mod version;

pub use self::fetch::{Fetched, fetch};
pub use self::object::Object;
pub use self::url::{Url, redact};
