//! Waiting without the GIL, and with an ear for Ctrl-C.

use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use antidote::Mutex;
use feedline::{Error, Result};
use pyo3::prelude::*;

use crate::errors::{OrRaise, give_warnings, keep_warnings};

/// The longest time for which a signal goes unhandled.
pub(crate) const POLL: Duration = Duration::from_millis(20);

/// Calls `attempt`, which may wait for [`POLL`], until it gives a value. A signal's handler runs
/// between two attempts, when no lock is held, so it may ask the loader for its state.
pub(crate) fn poll<T: Send>(py: Python<'_>, attempt: impl Fn() -> Option<T> + Sync) -> PyResult<T> {
    loop {
        if let Some(value) = py.detach(&attempt) {
            return Ok(value);
        }
        give_warnings(py)?;
        py.check_signals()?;
    }
}

/// Does `work` on a thread of its own, which is left behind if a signal's handler raises.
pub(crate) fn wait_for<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    keep_warnings();
    let (sender, receiver) = sync_channel(1);
    let started = thread::Builder::new().spawn(move || drop(sender.send(work())));
    started.map_err(|error| Error::at("starting a thread", error)).or_raise(py)?;
    let receiver = Mutex::new(receiver);
    let result = poll(py, || match receiver.lock().recv_timeout(POLL) {
        Err(RecvTimeoutError::Timeout) => None,
        received => Some(received.unwrap_or_else(|_| Err(Error::new("a thread has panicked")))),
    });
    result?.or_raise(py)
}
