//! How long a request is tried again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::warn;
use feedline_core::{Error, Result};
use tokio::sync::Semaphore;

use super::failure::Failure;
use super::stores::Target;

/// For the whole process. With blocks of a MiB, that is 2 GB a second at a latency of 30 ms.
const MAX_REQUESTS: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A host that has never answered is more likely misspelt than down.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(10);

static REQUESTS: Semaphore = Semaphore::const_new(MAX_REQUESTS);

/// How long to wait, as the environment sets it.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    /// For the next byte of a reply.
    pub(super) stall: Duration,
    /// For a request to succeed, from its first failure.
    retry: Duration,
}

impl RetryPolicy {
    pub(super) fn from_env() -> Result<Self> {
        let seconds = |name: &str, default: u64| {
            let Ok(text) = std::env::var(name) else { return Ok(Duration::from_secs(default)) };
            let time = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            time.filter(|time| !time.is_zero())
                .ok_or_else(|| Error::new(format!("{name} is {text:?}, not a number above 0")))
        };
        let (stall, retry) = ("FEEDLINE_STALL_SECONDS", "FEEDLINE_RETRY_SECONDS");
        Ok(Self { stall: seconds(stall, 15)?, retry: seconds(retry, 180)? })
    }
}

/// Makes `attempt`s until one succeeds, one fails for good, or the time for retries is over.
pub(super) async fn retry<R, F: Future<Output = Result<R, Failure>>>(
    target: &Target,
    attempt: impl Fn() -> F,
) -> Result<R> {
    let host = &target.host;
    // The permit is kept through the pauses, so that a store that throttles is sent less.
    let _permit = REQUESTS.acquire().await;
    let (mut pause, mut failing_since) = (FIRST_PAUSE, None);
    loop {
        let result = attempt().await;
        if matches!(result, Ok(_) | Err(Failure::Status(..))) {
            host.has_answered.store(true, Relaxed);
        }
        let failure = match result {
            Ok(reply) => return Ok(reply),
            Err(failure) if failure.is_retryable() => failure,
            Err(failure) => return Err(failure.at(&target.url)),
        };
        let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
        let limit = match host.has_answered.load(Relaxed) {
            true => host.policy.retry,
            false => host.policy.retry.min(FIRST_CONTACT),
        };
        if waited >= limit {
            return Err(failure.at(format_args!("{}, tried for {waited:.0?}", target.url)));
        }
        if waited >= WARN_AFTER && !host.has_warned.swap(true, Relaxed) {
            warn(format_args!("{}: {failure}; trying again for up to {limit:?}", target.url));
        }
        // At random, so that ranks that failed together do not come back together.
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(limit - waited)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
