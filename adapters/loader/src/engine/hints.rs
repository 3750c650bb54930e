//! Tells the disk what comes next, while reads miss the page cache.
//!
//! The order is known ahead, so a few steps' reads can be in flight however few workers there are.
//! Hints cost a system call each, so data in the page cache gets none.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedline_storage::file::disk_reads;

use crate::pool::Queue;

/// Hints stop once this many in a row have found everything in the page cache.
const WARM_HINTS: u32 = 16;
/// With this many waiting, a hint would come too late.
const MAX_WAITING: u32 = 256;
/// A job that is quicker than this has not waited for a disk.
const DISK_TIME: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Hints {
    pub(super) queue: Arc<Queue>,
    /// The hints that are still to be given, unless a read goes to the disk again.
    left: AtomicU32,
    waiting: AtomicU32,
}

impl Hints {
    /// Notes whether the job that this thread has just done, in `time`, read from a disk.
    pub(super) fn after_job(&self, time: Duration) {
        if time >= DISK_TIME {
            self.check_disk();
        }
    }

    /// Runs `hint` on a thread of the queue, if the data is not in the page cache.
    pub(super) fn give(self: &Arc<Self>, hint: impl FnOnce() + Send + 'static) {
        if self.left.load(Relaxed) == 0 || self.waiting.load(Relaxed) >= MAX_WAITING {
            return;
        }
        let hints = Arc::clone(self);
        hints.waiting.fetch_add(1, Relaxed);
        self.queue.spawn(move || {
            hints.waiting.fetch_sub(1, Relaxed);
            if hints.left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
                hint();
                hints.check_disk();
            }
        });
    }

    fn check_disk(&self) {
        thread_local!(static READS: Cell<u64> = const { Cell::new(0) });
        let reads = disk_reads();
        if READS.replace(reads) != reads {
            self.left.store(WARM_HINTS, Relaxed);
        }
    }
}
