//! Retries, with exponential backoff.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use feedline_core::Result;
use tokio::sync::Semaphore;

use super::failure::Failure;
use super::process::PerProcess;
use super::stores::Target;
use crate::warn;

/// For the whole process. With blocks of a MiB, that is 2 GB a second at a latency of 30 ms.
const MAX_REQUESTS: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A host that has never answered is more likely misspelt than down.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(10);

static REQUESTS: PerProcess<Semaphore> = PerProcess::new(|| Semaphore::new(MAX_REQUESTS));

/// Makes `attempt`s until one succeeds, one fails for good, or the time for retries is over.
pub(super) async fn retry<R, F: Future<Output = Result<R, Failure>>>(
    target: &Target,
    attempt: impl Fn() -> F,
) -> Result<R> {
    let host = &target.host;
    // The permit is kept through the pauses, so that a store that throttles is sent less.
    let _permit = REQUESTS.get().acquire().await;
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
