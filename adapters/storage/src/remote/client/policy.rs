//! How long to wait for a store.

use std::time::Duration;

use feedline_core::{Error, Result};

/// How long to wait, as the environment sets it.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    /// For the next byte of a reply.
    pub(super) stall: Duration,
    /// For a request to succeed, from its first failure.
    pub(super) retry: Duration,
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
