//! Open files, few enough that any number of shards fits under `ulimit -n`.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Weak};

use feedline_core::Result;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

const MOST_OPEN: u64 = 16_384;

type Slot = Mutex<Option<Arc<File>>>;

static OPEN: Mutex<VecDeque<Weak<Slot>>> = Mutex::new(VecDeque::new());

/// For all data sets of the process together, and leaving most of its limit to the rest of it.
fn most_open() -> usize {
    getrlimit(Resource::Nofile).current.map_or(MOST_OPEN, |limit| MOST_OPEN.min(limit / 4)) as usize
}

/// A file that is opened when needed, and closed when it has been open the longest of too many.
#[derive(Debug, Default)]
pub(crate) struct Handle(Arc<Slot>);

impl Handle {
    pub(crate) fn if_open<R>(&self, work: impl FnOnce(&File) -> R) -> Option<R> {
        let file = self.0.lock().clone();
        file.map(|file| work(&file))
    }

    pub(crate) fn get(&self, open: impl FnOnce() -> Result<File>) -> Result<Arc<File>> {
        let mut slot = self.0.lock();
        if let Some(file) = &*slot {
            return Ok(Arc::clone(file));
        }
        let file = Arc::clone(slot.insert(Arc::new(open()?)));
        drop(slot);

        let (most, mut all) = (most_open(), OPEN.lock());
        all.push_back(Arc::downgrade(&self.0));
        let oldest = if all.len() > most { all.pop_front() } else { None };
        drop(all);
        if let Some(oldest) = oldest.and_then(|oldest| oldest.upgrade()) {
            oldest.lock().take();
        }
        Ok(file)
    }

    /// Leaves its place to another file.
    pub(crate) fn close(&self) {
        OPEN.lock().retain(|slot| slot.as_ptr() != Arc::as_ptr(&self.0));
        self.0.lock().take();
    }
}
