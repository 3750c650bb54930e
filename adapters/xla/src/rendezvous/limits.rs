//! How large a value may be, and how a process waits for one.

use std::time::{Duration, Instant};

use feedline_core::{Error, Result};

pub(super) const MAX_BYTES: usize = 1 << 26;

pub(super) fn too_long() -> Error {
    Error::new(format!("a key or a value has more than {MAX_BYTES} bytes"))
}

/// Calls `attempt` with the time left, with backoff, until it gives a value or `timeout` passes.
pub(super) fn poll<T>(
    timeout: Duration,
    mut attempt: impl FnMut(Duration) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        let left = timeout.saturating_sub(started.elapsed());
        let found = attempt(left)?;
        if found.is_some() || left.is_zero() {
            return Ok(found);
        }
        let pause = (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
        std::thread::sleep(pause.min(left));
    }
}
