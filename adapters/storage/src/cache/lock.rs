//! Locks between the threads and the processes that share a cache. A killed process releases its own.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Blocks share this many locks, which bounds a process's open files.
const BLOCK_LOCKS: usize = 128;

pub(crate) struct Lock(pub(crate) File);

pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

impl Lock {
    /// The lock on `path`, unless another has it.
    pub(crate) fn try_new(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// The locks that give the right to fetch a block.
pub(crate) struct BlockLocks {
    folder: PathBuf,
    /// Those whose holder has been waited for in vain, as when it is stopped.
    stuck: [AtomicBool; BLOCK_LOCKS],
}

pub(crate) enum Claim {
    Won(Lock),
    Taken,
    Stuck,
}

impl BlockLocks {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, stuck: std::array::from_fn(|_| false.into()) }
    }

    /// With `is_late`, a lock that is taken counts as stuck, until it is next won.
    pub(crate) fn claim(&self, key: u128, block: u64, is_late: bool) -> io::Result<Claim> {
        let number = (key as u64).wrapping_add(block) as usize % BLOCK_LOCKS;
        let stuck = &self.stuck[number];
        Ok(match Lock::try_new(&self.folder.join(number.to_string()))? {
            Some(lock) => {
                stuck.store(false, Relaxed);
                Claim::Won(lock)
            }
            None if stuck.fetch_or(is_late, Relaxed) || is_late => Claim::Stuck,
            None => Claim::Taken,
        })
    }
}

impl Drop for Lock {
    /// Closing would not release it if a forked process has the descriptor too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
