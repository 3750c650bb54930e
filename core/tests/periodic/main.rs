//! Periodic actions, in virtual time.

mod behaviour;
mod diagnosis;
mod vectors;

use core::time::Duration;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
