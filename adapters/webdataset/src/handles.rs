//! Open files, few enough that any number of shards fits under `ulimit -n 1024`.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use feedline_core::Result;

/// For all data sets of the process together.
const MOST_OPEN: usize = 256;

type Slot = Mutex<Option<Arc<File>>>;

static OPEN: Mutex<VecDeque<Weak<Slot>>> = Mutex::new(VecDeque::new());

/// Nothing here can panic while it holds a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file that is opened when needed, and closed when it has been open the longest of too many.
#[derive(Debug, Default)]
pub(crate) struct Handle(Arc<Slot>);

impl Handle {
    pub(crate) fn get(&self, open: impl FnOnce() -> Result<File>) -> Result<Arc<File>> {
        let mut slot = lock(&self.0);
        if let Some(file) = &*slot {
            return Ok(Arc::clone(file));
        }
        let file = Arc::clone(slot.insert(Arc::new(open()?)));
        drop(slot);

        let mut all = lock(&OPEN);
        all.push_back(Arc::downgrade(&self.0));
        let oldest = if all.len() > MOST_OPEN { all.pop_front() } else { None };
        drop(all);
        if let Some(oldest) = oldest.and_then(|oldest| oldest.upgrade()) {
            lock(&oldest).take();
        }
        Ok(file)
    }
}
