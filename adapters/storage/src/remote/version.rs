//! Which version of an object a reply is from.

use std::time::{Instant, SystemTime};

/// What a store says of an object with each piece of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Version {
    pub(crate) size: u64,
    pub(crate) tag: Option<Box<[u8]>>,
    pub(crate) modified: Option<SystemTime>,
    /// When it was written, by this machine's clock and at the earliest. Only a bucket says so: a
    /// web server's word for it may be when it filled its cache.
    pub(crate) written: Option<Instant>,
}

impl Version {
    /// Compares the sizes and the ETags, or with no ETag the times.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.size, &self.tag) == (other.size, &other.tag)
            && (self.tag.is_some() || self.modified == other.modified)
    }
}

/// Consecutive bytes of one version of an object.
#[derive(Debug, Default)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) bytes: Vec<u8>,
    pub(crate) version: Version,
}

impl Piece {
    pub(crate) fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}
