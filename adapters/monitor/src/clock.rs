use std::time::{Duration, Instant, SystemTime};

use feedline_core::periodic::Time;

/// The run's time: monotonic, and carried over from a saved state.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    started: Instant,
    started_ticks: Duration,
    carried: Duration,
}

impl Clock {
    pub(crate) fn starting_at(carried: Duration) -> Self {
        // In this order, so that the coarse time is never ahead of the exact time.
        let started = Instant::now();
        Self { started, started_ticks: ticks::exact(), carried }
    }

    #[inline]
    pub(crate) fn now(&self) -> Now<'_> {
        let coarse = ticks::coarse().saturating_sub(self.started_ticks);
        Now { clock: self, coarse: coarse.saturating_add(self.carried) }
    }
}

/// One coarse reading of the clock. The exact time is read only by those who ask for it.
#[derive(Clone, Copy)]
pub(crate) struct Now<'a> {
    clock: &'a Clock,
    coarse: Duration,
}

impl Time for Now<'_> {
    fn exact(self) -> Duration {
        self.clock.started.elapsed().saturating_add(self.clock.carried)
    }

    #[inline]
    fn is_past(self, deadline: Duration) -> bool {
        self.coarse > deadline
    }
}

/// The time since 1970.
pub(crate) fn unix_time(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Linux's coarse clock, the time of its last tick, costs a third as much to read as the exact one.
#[cfg(target_os = "linux")]
mod ticks {
    use std::time::Duration;

    use rustix::time::{ClockId, clock_gettime};

    #[inline]
    fn read(clock: ClockId) -> Duration {
        clock_gettime(clock).try_into().unwrap_or_default()
    }

    pub(super) fn exact() -> Duration {
        read(ClockId::Monotonic)
    }

    #[inline]
    pub(super) fn coarse() -> Duration {
        read(ClockId::MonotonicCoarse)
    }
}

#[cfg(not(target_os = "linux"))]
mod ticks {
    use std::sync::LazyLock;
    use std::time::{Duration, Instant};

    pub(super) use exact as coarse;

    pub(crate) fn exact() -> Duration {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed()
    }
}
