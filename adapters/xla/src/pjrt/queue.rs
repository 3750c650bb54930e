//! The runs that a client has started, and that may not have ended.

use std::collections::VecDeque;
use std::sync::Arc;

use feedline_core::{Error, Result};
use parking_lot::Mutex;

use super::api::Event;

/// The CPU plugin's collectives deadlock with 33 runs in flight.
pub(super) const MAX_IN_FLIGHT: usize = 16;

/// One run: an event for each of this host's devices, and the first error among those awaited.
struct Execution(Mutex<(Vec<Event>, Option<String>)>);

impl Execution {
    fn wait(&self) -> Result<()> {
        let (events, failure) = &mut *self.0.lock();
        for error in events.drain(..).filter_map(|event| event.wait().err()) {
            failure.get_or_insert(error.to_string());
        }
        failure.as_ref().map_or(Ok(()), |why| Err(Error::new(why).context("an earlier run failed")))
    }
}

/// The runs that had been started at some moment.
pub(super) struct Marker(Vec<Arc<Execution>>);

impl Marker {
    /// Waits for all of them, even after one has failed.
    pub(super) fn wait(&self) -> Result<()> {
        let outcomes: Vec<_> = self.0.iter().map(|run| run.wait()).collect();
        outcomes.into_iter().collect()
    }
}

pub(super) struct Queue {
    runs: Mutex<VecDeque<Arc<Execution>>>,
    max_in_flight: usize,
}

impl Queue {
    pub(super) fn new(max_in_flight: usize) -> Self {
        Self { runs: Mutex::default(), max_in_flight }
    }

    /// Calls `start` when there is room. One thread starts a run at a time, because collectives
    /// hang unless all devices get the runs in one order.
    pub(super) fn launch(&self, start: impl FnOnce() -> Result<Vec<Event>>) -> Result<()> {
        let mut runs = self.runs.lock();
        if runs.len() == self.max_in_flight
            && let Some(oldest) = runs.pop_front()
        {
            let _span = tracing::info_span!("wait for devices").entered();
            oldest.wait()?;
        }
        runs.push_back(Arc::new(Execution(Mutex::new((start()?, None)))));
        Ok(())
    }

    pub(super) fn marker(&self) -> Marker {
        Marker(self.runs.lock().iter().cloned().collect())
    }

    /// Waits for all runs and forgets them, so that a failure is reported once.
    pub(super) fn drain(&self) -> Result<()> {
        let mut runs = self.runs.lock();
        Marker(runs.drain(..).collect()).wait()
    }
}
