//! Lets threads use a value in the order of their work, whatever their timing.

use antidote::{Condvar, Mutex};

/// A value that pieces of work use one after another, in the order of their numbers.
pub(super) struct Turn<T> {
    /// Whose turn it is, or `None` once closed.
    state: Mutex<(Option<u64>, T)>,
    passed: Condvar,
}

impl<T> Turn<T> {
    pub(super) fn new(value: T) -> Self {
        Self { state: Mutex::new((Some(0), value)), passed: Condvar::new() }
    }

    /// Waits for every earlier piece, then runs `job`. Returns `None` if the turn is closed.
    pub(super) fn take<R>(&self, piece: u64, job: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut state = self.state.lock();
        while state.0.is_some_and(|next| next != piece) {
            state = self.passed.wait(state);
        }
        // It stays closed if the job panics.
        state.0.take()?;
        let result = job(&mut state.1);
        state.0 = Some(piece + 1);
        drop(state);
        self.passed.notify_all();
        Some(result)
    }

    /// Sends away every piece that waits, and all that come later.
    pub(super) fn close(&self) {
        self.state.lock().0 = None;
        self.passed.notify_all();
    }
}
