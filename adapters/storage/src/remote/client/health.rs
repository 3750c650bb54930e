//! What the requests to one host have learnt of it.

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use antidote::Mutex;
use tokio::time::sleep;

/// A pause is up to this much longer, so that ranks do not come back together.
const MAX_JITTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Health {
    pub(super) has_answered: AtomicBool,
    pub(super) has_warned: AtomicBool,
    paused_until: Mutex<Option<Instant>>,
}

impl Health {
    /// Holds back all requests to the host. Says whether that starts a pause.
    pub(super) fn pause_for(&self, pause: Duration) -> bool {
        let (now, mut until) = (Instant::now(), self.paused_until.lock());
        let is_new = until.is_none_or(|until| until <= now);
        *until = (*until).max(Some(now + pause));
        is_new
    }

    /// Waits until no pause is asked for, and gives the time that it took.
    pub(super) async fn wait_out_pause(&self) -> Duration {
        let started = Instant::now();
        let left =
            || self.paused_until.lock().and_then(|it| it.checked_duration_since(Instant::now()));
        while let Some(left) = left() {
            sleep(left + MAX_JITTER.min(left / 10).mul_f64(fastrand::f64())).await;
        }
        started.elapsed()
    }
}
