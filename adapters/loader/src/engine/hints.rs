//! Tells the disk what comes next, while reads miss the page cache.
//!
//! The order is known ahead, so a few steps' reads can be in flight however few workers there are.
//! Hints cost a system call each, so data in the page cache gets none.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedline_core::SampleId;
use feedline_storage::file::disk_reads;

use super::sources::Sources;
use crate::plan::Plan;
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

    fn check_disk(&self) {
        thread_local!(static READS: Cell<u64> = const { Cell::new(0) });
        let reads = disk_reads();
        if READS.replace(reads) != reads {
            self.left.store(WARM_HINTS, Relaxed);
        }
    }
}

impl<T: Send + 'static> Sources<T> {
    /// Gives a hint of the samples that `list` appends, if the data is not in the page cache.
    pub(super) fn hint(
        self: &Arc<Self>,
        list: impl FnOnce(&Plan, &mut Vec<SampleId>) + Send + 'static,
    ) {
        let (hints, sources) = (&self.runtime.hints, Arc::clone(self));
        if hints.left.load(Relaxed) == 0 || hints.waiting.load(Relaxed) >= MAX_WAITING {
            return;
        }
        hints.waiting.fetch_add(1, Relaxed);
        hints.queue.spawn(move || {
            let (plan, hints, mut ids) =
                (&sources.runtime.plan, &sources.runtime.hints, Vec::new());
            hints.waiting.fetch_sub(1, Relaxed);
            if hints.left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
                return;
            }
            list(plan, &mut ids);
            ids.sort_by_key(|id| id.source);
            for ids in ids.chunk_by(|a, b| a.source == b.source) {
                let indices: Vec<u64> = ids.iter().map(|id| id.index).collect();
                sources.nodes[plan.slot(ids[0].source)].will_read(&indices);
            }
            hints.check_disk();
        });
    }
}
