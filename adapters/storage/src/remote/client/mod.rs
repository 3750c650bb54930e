//! Blocking calls on `object_store`, which runs on a small runtime of this crate's own.

mod connection;
mod failure;
mod listing;
mod pages;
mod policy;
mod process;
mod redirect;
mod retry;
mod stores;
mod transport;

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant, SystemTime};

use feedline_core::{Error, Result};
use futures_util::TryStreamExt;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use self::failure::Failure;
use self::process::PerProcess;
use self::retry::retry;
use self::stores::Target;
use self::transport::ServerTime;
use crate::Url;
use crate::remote::version::Version;

/// They only move bytes, and TLS takes a core for about a GB a second.
const MAX_THREADS: usize = 4;
const POLL: Duration = Duration::from_millis(20);
/// The most that is set aside for a body before it has come.
const MAX_RESERVED: u64 = 16 << 20;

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

/// The bytes of each range, which stop short where the object does.
pub(crate) fn get(
    ranges: &[(&Url, Range<u64>)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<(Vec<u8>, Version)>> {
    let job = |(url, range): &(&Url, Range<u64>)| {
        let (target, range) = (Target::new(url)?, range.clone());
        Ok(async move { retry(&target, || get_once(&target, range.clone())).await })
    };
    wait(ranges.iter().map(job).collect::<Result<Vec<_>>>()?, still_wanted)
}

async fn get_once(target: &Target, range: Range<u64>) -> Result<(Vec<u8>, Version), Failure> {
    let asked = Instant::now();
    let options = GetOptions::new().with_range(Some(range.clone()));
    let reply = match target.store.get_opts(&target.path, options).await.map_err(Failure::from) {
        Err(Failure::Status(416, _)) if range.start == 0 => {
            return Ok((
                Vec::new(),
                Version { size: 0, tag: None, modified: SystemTime::UNIX_EPOCH, written: None },
            ));
        }
        reply => reply?,
    };
    let (meta, len) = (reply.meta.clone(), reply.range.end - reply.range.start);
    let modified = meta.last_modified.into();
    let age = |ServerTime(now): &ServerTime| now.duration_since(modified).ok();
    let age = reply.extensions.get().and_then(age).filter(|_| target.url.can_list());
    let written = age.and_then(|age| asked.checked_sub(age));
    let mut body = Vec::with_capacity(len.min(MAX_RESERVED) as usize);
    let mut pieces = reply.into_stream();
    while body.len() as u64 <= len
        && let Some(piece) = pieces.try_next().await?
    {
        body.extend_from_slice(&piece);
    }
    if body.len() as u64 != len {
        return Err(Failure::Broken(format!("the reply has {} of its {len} bytes", body.len())));
    }
    Ok((body, Version { size: meta.size, tag: meta.e_tag, modified, written }))
}

/// The paths and sizes of the objects under `prefix`, in name order.
pub(crate) fn list(prefix: &Url) -> Result<Vec<(String, u64)>> {
    wait_for(listing::list(Target::new(prefix)?))
}

pub(crate) fn put(url: &Url, bytes: Vec<u8>) -> Result<()> {
    let (target, payload) = (Target::new(url)?, PutPayload::from(bytes));
    wait_for(async move {
        retry(&target, || async { Ok(target.store.put(&target.path, payload.clone()).await?) })
            .await
    })
    .map(drop)
    .map_err(|error| error.context("writing"))
}
