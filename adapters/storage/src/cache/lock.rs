//! Locks between the threads and the processes that share a cache. A killed process releases its own.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

pub(super) const FOLDER: &str = "locks";
/// Blocks share this many locks, which bounds a process's open files.
const BLOCK_LOCKS: u128 = 128;

pub(super) struct Lock(pub(super) File);

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

impl Lock {
    /// The lock on `path`, unless another has it.
    pub(super) fn try_new(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The right to fetch this block, unless another has it.
    pub(super) fn of_block(folder: &Path, key: u128, block: u64) -> io::Result<Option<Self>> {
        let number = key.wrapping_add(block.into()) % BLOCK_LOCKS;
        Self::try_new(&folder.join(FOLDER).join(number.to_string()))
    }
}

impl Drop for Lock {
    /// Closing would not release it if a forked process has the descriptor too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
