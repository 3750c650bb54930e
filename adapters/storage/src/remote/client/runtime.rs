//! Runs requests on a small runtime of this crate's own, and waits for them.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use feedline_core::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::PerProcess;

/// They only move bytes, and TLS takes a core for about a GB a second.
const MAX_THREADS: usize = 4;
const POLL: Duration = Duration::from_millis(20);

static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS));
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("feedline-net")
        .enable_all()
        .build()
});

/// Runs `jobs` at once, and gives their results in order, or the first error.
pub(super) fn wait<R: Send + 'static>(
    jobs: impl IntoIterator<Item: Future<Output = Result<R>> + Send + 'static>,
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<R>> {
    let runtime =
        RUNTIME.as_ref().map_err(|error| Error::new(format!("starting a thread: {error}")))?;
    // A channel, because `block_on` panics within a user's own runtime. Dropping the set ends its jobs.
    let ((sender, receiver), mut running) = (channel(), JoinSet::new());
    for (at, job) in jobs.into_iter().enumerate() {
        let sender = sender.clone();
        running.spawn_on(async move { drop(sender.send((at, job.await))) }, runtime.handle());
    }
    drop(sender);
    let mut results = Vec::with_capacity(running.len());
    while results.len() < running.len() {
        match receiver.recv_timeout(POLL) {
            Ok((at, result)) => results.push((at, result?)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new("a request panicked")),
        }
        still_wanted()?;
    }
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

pub(super) fn wait_for<R: Send + 'static>(
    job: impl Future<Output = Result<R>> + Send + 'static,
) -> Result<R> {
    Ok(wait([job], &|| Ok(()))?.remove(0))
}
