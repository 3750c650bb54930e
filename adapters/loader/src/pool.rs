//! Job queues, and pools of reusable values.

use std::collections::VecDeque;
use std::fmt;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use antidote::{Condvar, Mutex};
use feedline_core::{Error, Result};

use crate::panics::catch_panic;

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Applies `work` to each item on up to `threads` threads, as sources do to open many files.
///
/// The results keep the items' order. It stops early at an error or a panic, and returns the one of
/// the first item that had any.
pub fn parallel_map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results: Vec<Mutex<Option<Result<R>>>> = items.iter().map(|_| Mutex::new(None)).collect();
    let drain = || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(at) else { return };
            let result = catch_panic(|| work(item)).flatten();
            if result.is_err() {
                next.fetch_max(items.len(), Ordering::Relaxed);
            }
            *results[at].lock() = Some(result);
        }
    };
    thread::scope(|scope| {
        // If the system has no thread to give, the caller's own does all of it.
        let _ = (1..threads.min(items.len()))
            .try_for_each(|_| thread::Builder::new().spawn_scoped(scope, drain).map(drop));
        drain();
    });
    results.iter().map_while(|result| result.lock().take()).collect()
}

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Job>,
    closed: bool,
    /// With none, adding a job spares the system call that wakes one.
    idle_threads: usize,
}

/// Jobs that start in the order given.
pub(crate) struct Queue {
    jobs: Mutex<Jobs>,
    arrived: Condvar,
}

impl Default for Queue {
    fn default() -> Self {
        Self { jobs: Mutex::default(), arrived: Condvar::new() }
    }
}

impl Queue {
    /// Adds a job. A closed queue drops it, which hangs up whatever channel it would answer on.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.add(Box::new(job), VecDeque::push_back);
    }

    /// Adds a job ahead of those that are waiting.
    pub(crate) fn spawn_first(&self, job: impl FnOnce() + Send + 'static) {
        self.add(Box::new(job), VecDeque::push_front);
    }

    fn add(&self, job: Job, push: fn(&mut VecDeque<Job>, Job)) {
        let mut jobs = self.jobs.lock();
        if !jobs.closed {
            push(&mut jobs.waiting, job);
            let must_wake = jobs.idle_threads > 0;
            drop(jobs);
            if must_wake {
                self.arrived.notify_one();
            }
        }
    }

    pub(crate) fn close(&self) {
        let mut jobs = self.jobs.lock();
        jobs.closed = true;
        let abandoned = std::mem::take(&mut jobs.waiting);
        drop((jobs, abandoned));
        self.arrived.notify_all();
    }

    /// Starts a thread that runs jobs until the queue is closed.
    pub(crate) fn serve(self: &Arc<Self>, name: String) -> Result<JoinHandle<()>> {
        let queue = Arc::clone(self);
        let run = move || {
            while let Some(job) = queue.next() {
                // The job's channel hangs up, and whoever waits on it reports the failure.
                let _ = catch_panic(job);
            }
        };
        let started = thread::Builder::new().name(name).spawn(run);
        started.map_err(|error| Error::at("starting a thread", error))
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        while jobs.waiting.is_empty() && !jobs.closed {
            jobs.idle_threads += 1;
            jobs = self.arrived.wait(jobs);
            jobs.idle_threads -= 1;
        }
        jobs.waiting.pop_front()
    }
}

/// Keeps used values, such as buffers, so that their memory is warm the next time.
///
/// Taking one never waits: if all are out, it makes another.
pub struct Recycler<T>(Arc<Pool<T>>);

struct Pool<T> {
    spare: Mutex<Vec<T>>,
    max_spare: usize,
}

impl<T: Default> Recycler<T> {
    /// Keeps at most `max_spare` spare values.
    pub fn new(max_spare: usize) -> Self {
        Self(Arc::new(Pool { spare: Mutex::new(Vec::new()), max_spare }))
    }

    /// The value that came back last, as it was left; or a new one.
    pub fn take(&self) -> Lease<T> {
        let value = self.0.spare.lock().pop();
        Lease { value: value.unwrap_or_default(), pool: Arc::downgrade(&self.0) }
    }
}

impl<T> fmt::Debug for Recycler<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recycler").field("max_spare", &self.0.max_spare).finish_non_exhaustive()
    }
}

/// A value that goes back to its [`Recycler`] when dropped. The default one belongs to none.
#[derive(Debug, Default)]
pub struct Lease<T: Default> {
    value: T,
    pool: Weak<Pool<T>>,
}

impl<T: Default> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Default> DerefMut for Lease<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Default> Drop for Lease<T> {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            let mut spare = pool.spare.lock();
            if spare.len() < pool.max_spare {
                spare.push(std::mem::take(&mut self.value));
            }
        }
    }
}
