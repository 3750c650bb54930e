//! Which version of an object a reply is from.

use std::time::{Instant, SystemTime};

/// What a store says of an object with each piece of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) size: u64,
    pub(crate) tag: Option<String>,
    pub(crate) modified: SystemTime,
    /// When it was written, by this machine's clock and at the earliest. A web server's word for
    /// that may be when it filled its cache.
    pub(crate) written: Option<Instant>,
}
