//! Retries, with exponential backoff or the pause that a server asks for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use feedline_core::Result;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::failure::Failure;
use super::stores::Target;
use crate::PerProcess;
use crate::warn;

/// For the whole process. With blocks of a MiB, that is 2 GB a second at a latency of 30 ms.
const MAX_REQUESTS: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A server that asks for more is treated as down.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// A host that has never answered is more likely misspelt than down.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(10);

static REQUESTS: PerProcess<Semaphore> = PerProcess::new(|| Semaphore::new(MAX_REQUESTS));

/// Makes `attempt`s until one succeeds, one fails for good, or the time for retries is over.
pub(super) async fn retry<R, F: Future<Output = Result<R, Failure>>>(
    target: &Target,
    attempt: impl Fn() -> F,
) -> Result<R> {
    let (url, host, health) = (&target.url, &target.host, &target.host.health);
    // The permit is kept through the pauses, so that a store that throttles is sent less.
    let _permit = REQUESTS.acquire().await;
    let (mut pause, mut failing_since, mut renewals) = (FIRST_PAUSE, None, 0);
    // A pause that was asked for counts for no more than one of our own, so that a quota's window
    // may be longer than the time for retries.
    let mut excused = Duration::ZERO;
    loop {
        let paused = health.wait_out_pause().await;
        excused += failing_since.map_or(Duration::ZERO, |_| paused.saturating_sub(LONGEST_PAUSE));
        let (sent, result) = (Instant::now(), attempt().await);
        if matches!(result, Ok(_) | Err(Failure::Status { .. })) {
            health.has_answered.store(true, Relaxed);
        }
        let failure = match result {
            Ok(reply) => return Ok(reply),
            Err(failure) if failure.is_retryable() => failure,
            // Keys that have worked may come again, as when a token service was out of reach.
            Err(failure @ Failure::NoKeys(_)) if health.has_answered.load(Relaxed) => failure,
            // The first attempt may itself have loaded the keys, which are then kept for the second.
            Err(failure) if failure.is_expiry() && renewals < 2 && host.renew_keys(sent).await => {
                renewals += 1;
                continue;
            }
            Err(failure @ (Failure::NoKeys(_) | Failure::Repository(..))) => {
                return Err(failure.at(url.origin()));
            }
            Err(failure) => return Err(failure.at(url)),
        };
        let elapsed = failing_since.get_or_insert_with(Instant::now).elapsed();
        let limit = match health.has_answered.load(Relaxed) {
            true => host.policy.retry,
            false => host.policy.retry.min(FIRST_CONTACT),
        };
        let Some(left) = (limit + excused).checked_sub(elapsed) else {
            return Err(failure.at(format_args!("{url}, tried for {elapsed:.0?}")));
        };
        if let Failure::Status { pause: Some(asked), .. } = failure {
            if asked > LONGEST_ASKED_PAUSE {
                return Err(failure.at(format_args!("{url}, asked to wait for {asked:.0?}")));
            }
            if health.pause_for(asked) && asked >= WARN_AFTER {
                warn(format_args!("{url}: {failure}; waiting for {asked:.0?}, as it asks"));
            }
        } else if elapsed >= WARN_AFTER && !health.has_warned.swap(true, Relaxed) {
            warn(format_args!("{url}: {failure}; trying again for up to {limit:?}"));
        }
        // At random, so that ranks that failed together do not come back together.
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(left)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
