//! A cache of remote data on a local disk, which processes share.
//!
//! | Case | Result |
//! | --- | --- |
//! | A run starts | Each process fetches one byte of each object that it reads, to learn its version. Listings and manifests are never cached. |
//! | An object was replaced, or a checksum fails | The block is fetched again |
//! | The cache is full | Least recently used objects are evicted, but none read since this run began. Further ranges bypass the cache. |
//! | A write fails | A warning, and the run stops adding to it |
//! | A process is suspended in a fetch | After 5 s the others bypass it |
//! | No ETag or modification time, or a changed query | A later run fetches the data again |

pub(crate) mod block;
pub(crate) mod lock;
pub(crate) mod space;

use std::fmt;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result};
use quick_cache::sync::Cache;

use self::lock::BlockLocks;
use self::space::Space;
use crate::remote::version::Version;

/// The folder within the user's. A release with another layout takes another name.
const LAYOUT: &str = "feedline-cache-1";
/// The objects whose versions are remembered, at about 300 bytes each.
const MAX_VERSIONS: usize = 2 << 20;

/// Keeps what is read from stores and web servers in a folder, for later epochs, runs and ranks.
///
/// It never changes what a read gives. Each run asks once for each object's version, and bytes of
/// another version, or with a wrong checksum, are fetched again. To make room it evicts only objects
/// that have not been read since it was opened, and once there are none, it keeps what it has.
#[derive(Clone)]
pub struct DiskCache(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    folder: PathBuf,
    pub(crate) locks: BlockLocks,
    pub(crate) space: Space,
    /// By the hash of the URL.
    pub(crate) versions: Cache<u128, Version>,
    /// Stands in for the version of an object that has neither an ETag nor a time.
    pub(crate) run: u64,
}

impl DiskCache {
    /// The cache in `folder`, of at most `bytes` bytes. The default is half of the disk's free space.
    pub fn open(folder: impl AsRef<Path>, bytes: Option<u64>) -> Result<Self> {
        let given = crate::file::local(folder.as_ref())?;
        let open = || {
            std::fs::create_dir_all(given)?;
            let folder = std::path::absolute(given)?.join(LAYOUT);
            // The data may be private.
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join("locks"))?;
            let locks = BlockLocks::new(folder.join("locks"));
            let space = Space::open(&folder, bytes)?;
            let versions =
                Cache::with_weighter(1024, MAX_VERSIONS as u64, quick_cache::UnitWeighter);
            Ok(Self(Arc::new(Shared { folder, locks, space, versions, run: fastrand::u64(..) })))
        };
        open().map_err(|error: std::io::Error| {
            Error::at(format_args!("the cache {}", given.display()), error)
        })
    }

    /// The most bytes that it holds.
    pub fn capacity(&self) -> u64 {
        self.0.space.capacity
    }
}

impl fmt::Debug for DiskCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DiskCache").field(&self.0.folder).finish()
    }
}
