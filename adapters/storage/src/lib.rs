//! Where bytes lie: in files, in memory maps, or in objects at `s3://`, `gs://`, `az://`, `hf://`
//! and `http(s)://`. A [`Location`] names them, and a [`Blob`] reads them alike wherever they are.
//!
//! ```
//! use feedline_storage::{Blob, Location, copy_ranges};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let location = Location::new(folder.path())?.join("letters");
//! location.write(b"abcdefgh".to_vec())?;
//!
//! let (blob, mut ends) = (Blob::new(&location), [0; 4]);
//! copy_ranges(&[(&blob, 0..2), (&blob, 6..8)], &mut ends, &|| Ok(()))?;
//! assert_eq!(&ends, b"abgh");
//!
//! let shards = Location::expand("https://example.org/set/{08..10}.tar?token=secret")?;
//! assert_eq!(shards[2].to_string(), "https://example.org/set/10.tar");
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! Calls block, and work inside an async runtime or without one. The feature `client` makes the
//! requests. Without it the crate brings in no async runtime, and a request is an error that names it.

mod blob;
mod cache;
mod expand;
pub mod file;
mod location;
mod memory;
mod pages;
mod process;
mod range;
mod reader;
pub mod remote;
mod spelling;
mod warning;

pub use blob::{Blob, copy_ranges, will_read};
pub use cache::DiskCache;
pub use expand::{Expanded, Glob};
pub use location::Location;
pub use memory::large_buffer;
pub use pages::PageCache;
pub use process::PerProcess;
pub use reader::{Reader, StillWanted};
pub use remote::{Url, redact};
pub use warning::{set_warning_handler, warn};
