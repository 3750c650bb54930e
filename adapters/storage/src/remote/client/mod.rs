//! Blocking calls to stores, which run on a small runtime of this crate's own.

mod aws;
mod body;
mod connection;
mod failure;
mod hub;
mod listing;
mod pages;
mod policy;
mod process;
mod redirect;
mod reply;
mod retry;
mod stores;
mod transport;
mod web;

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use feedline_core::{Error, Result};
use object_store::PutPayload;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use self::failure::Failure;
use self::process::PerProcess;
use self::retry::retry;
use self::stores::Target;
use crate::Url;
use crate::remote::version::Piece;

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
fn wait<R: Send + 'static>(
    jobs: impl IntoIterator<Item: Future<Output = Result<R>> + Send + 'static>,
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<R>> {
    let runtime = RUNTIME
        .get()
        .as_ref()
        .map_err(|error| Error::new(format!("starting a thread: {error}")))?;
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

fn wait_for<R: Send + 'static>(job: impl Future<Output = Result<R>> + Send + 'static) -> Result<R> {
    Ok(wait([job], &|| Ok(()))?.remove(0))
}

/// The bytes of each range, which stop short where the object does. A server may send them in
/// several replies.
pub(crate) fn get(
    ranges: &[(&Url, Range<u64>)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Vec<Piece>>> {
    let job = |(url, range): &(&Url, Range<u64>)| Ok(get_range(Target::new(url)?, range.clone()));
    wait(ranges.iter().map(job).collect::<Result<Vec<_>>>()?, still_wanted)
}

async fn get_range(target: Target, mut range: Range<u64>) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    while !range.is_empty() {
        let attempt = || async {
            match target.get(range.clone()).await {
                // The object is empty.
                Err(Failure::Status { status: 416, .. }) if range.start == 0 => {
                    Ok(Piece::default())
                }
                piece => piece,
            }
        };
        let piece = retry(&target, attempt).await?;
        range = piece.end()..range.end.min(piece.version.size);
        pieces.push(piece);
    }
    Ok(pieces)
}

/// The paths and sizes of the objects under `prefix`, in name order.
pub(crate) fn list(prefix: &Url) -> Result<Vec<(String, u64)>> {
    wait_for(listing::list(Target::new(prefix)?))
}

pub(crate) fn put(url: &Url, bytes: Vec<u8>) -> Result<()> {
    let (target, payload) = (Target::new(url)?, PutPayload::from(bytes));
    wait_for(async move { retry(&target, || target.put(payload.clone())).await })
        .map_err(|error| error.context("writing"))
}
