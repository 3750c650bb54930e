//! Threads for the two writing jobs.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use feedline_core::{Error, Result};

/// An error, and the number of the piece of work that met it.
pub(crate) type Failure = (u64, Error);

/// Runs `work` on `threads` threads (0: one a core), calling `stop` when one fails or panics.
///
/// Of several errors it returns that of the earliest piece, so that timing does not choose.
pub(crate) fn run(
    threads: usize,
    work: impl Fn() -> Result<(), Failure> + Sync,
    stop: impl Fn() + Sync,
) -> Result<()> {
    let threads = NonZero::new(threads).or(thread::available_parallelism().ok());
    let failures = Mutex::new(Vec::new());
    let fail = |failure| {
        stop();
        failures.lock().unwrap_or_else(PoisonError::into_inner).push(failure);
    };
    let worker = || {
        let panicked = |_| Err((u64::MAX, Error::new("a worker thread panicked")));
        catch_unwind(AssertUnwindSafe(&work)).unwrap_or_else(panicked).unwrap_or_else(fail);
    };
    thread::scope(|scope| {
        for _ in 1..threads.map_or(1, NonZero::get) {
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, worker) {
                return fail((0, Error::at("starting a thread", error)));
            }
        }
        worker();
    });
    let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
    failures.into_iter().min_by_key(|(piece, _)| *piece).map_or(Ok(()), |(_, error)| Err(error))
}

/// A value that pieces of work use one after another, in the order of their numbers.
pub(crate) struct Turn<T> {
    /// Whose turn it is, or `None` once closed.
    state: Mutex<(Option<u64>, T)>,
    passed: Condvar,
}

impl<T> Turn<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { state: Mutex::new((Some(0), value)), passed: Condvar::new() }
    }

    /// Waits for every earlier piece, then runs `job`. Returns `None` if the turn is closed.
    pub(crate) fn take<R>(&self, piece: u64, job: impl FnOnce(&mut T) -> R) -> Option<R> {
        let waiting = |state: &mut (Option<u64>, T)| state.0.is_some_and(|next| next != piece);
        let mut state = self.passed.wait_while(self.state.lock().ok()?, waiting).ok()?;
        state.0 = Some(state.0? + 1);
        let result = job(&mut state.1);
        drop(state);
        self.passed.notify_all();
        Some(result)
    }

    /// Sends away every piece that waits, and all that come later.
    pub(crate) fn close(&self) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).0 = None;
        self.passed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn a_panic_is_an_error_and_leaves_no_thread_waiting() {
        let (turn, next) = (Turn::new(()), AtomicU64::new(0));
        let work = || loop {
            let piece = next.fetch_add(1, Ordering::Relaxed);
            if turn.take(piece, |()| assert!(piece < 20, "on purpose")).is_none() {
                return Ok(());
            }
        };
        let error = run(4, work, || turn.close()).unwrap_err();
        assert_eq!(error.to_string(), "a worker thread panicked");
    }
}
