//! A running loader.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{process, thread};

use antidote::Mutex;
use feedline::logs::Recorder;
use feedline::{Arrays, Batch, Error, Loader, Result, State};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::{Keys, export};
use crate::errors::OrRaise;
use crate::state::encode;
use crate::waiting::{POLL, poll};

/// The last batch that was taken has not been delivered, has been, or can no longer be.
const TAKEN: u8 = 0;
const DELIVERED: u8 = 1;
const STOPPED: u8 = 2;

/// A batch is first *taken*, and may then be made ready for a device, before it is *delivered*.
/// The state and the log follow what is delivered.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Run {
    /// None once it is stopped.
    running: Mutex<Option<Running>>,
    stopped: OnceLock<Stopped>,
    progress: AtomicU8,
    keys: Keys,
    /// A forked process has none of its threads, and its locks may be held.
    process: u32,
}

struct Running {
    loader: Loader<Arrays>,
    log: Option<Recorder>,
    /// The last batch that was taken, until it is logged, and the state before it.
    taken: Option<Arc<Batch<Arrays>>>,
    before: Option<State>,
}

struct Stopped {
    state: State,
    /// Hangs up once the threads have ended.
    threads: Mutex<Receiver<()>>,
}

fn closed() -> Error {
    Error::new("the loader is closed")
}

impl Run {
    pub(crate) fn new(loader: Loader<Arrays>, log: Option<Recorder>, keys: Keys) -> Self {
        let running = Running { loader, log, taken: None, before: None };
        Self {
            running: Mutex::new(Some(running)),
            stopped: OnceLock::new(),
            progress: DELIVERED.into(),
            keys,
            process: process::id(),
        }
    }

    /// It must be called without the GIL, which the loader's threads may need.
    fn with<T>(&self, work: impl FnOnce(&mut Running) -> Result<T>) -> Result<T> {
        if process::id() != self.process {
            return Err(Error::new("the loader was started before this process was forked")
                .cure("make a loader in this process"));
        }
        work(self.running.lock().as_mut().ok_or_else(closed)?)
    }

    fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Running) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| self.with(work)).or_raise(py)
    }

    /// As [`Run::call`], but a stopped run answers from its last state.
    fn ask<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Running) -> Result<T> + Send,
        of_state: impl FnOnce(&State) -> T,
    ) -> PyResult<T> {
        let answer = py.detach(|| self.with(work));
        self.stopped.get().map_or(answer, |it| Ok(of_state(&it.state))).or_raise(py)
    }

    /// Fixes the state, writes the log, and lets the threads end, each after its sample.
    fn halt(&self) {
        let mut guard = self.running.lock();
        let Some(running) = guard.take() else { return };
        let state = running.state(self.progress.swap(STOPPED, Relaxed));
        let (Running { loader, log, .. }, (done, is_done)) = (running, sync_channel::<()>(0));
        self.stopped.get_or_init(|| Stopped { state, threads: Mutex::new(is_done) });
        drop(log);
        let _ = thread::Builder::new().spawn(move || drop((loader, done)));
    }
}

impl Running {
    /// The state before a batch that is taken and not delivered.
    fn undelivered(&self, progress: u8) -> Option<&State> {
        self.before.as_ref().filter(|_| progress == TAKEN)
    }

    fn state(&self, progress: u8) -> State {
        self.undelivered(progress).cloned().unwrap_or_else(|| self.loader.state())
    }

    fn flush(&mut self) -> Result<()> {
        self.log.iter_mut().try_for_each(Recorder::flush)
    }
}

#[pymethods]
impl Run {
    /// Whether [`Run::take`] would return at once.
    fn is_ready(&self, py: Python<'_>) -> PyResult<bool> {
        self.call(py, |running| Ok(running.loader.wait(Duration::ZERO)))
    }

    /// The next batch, or none at the end.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let attempt = |running: &mut Running| {
            if !running.loader.wait(POLL) {
                return Ok(None);
            }
            let before = running.loader.state();
            let batch = running.loader.next().transpose()?;
            running.before = Some(before);
            self.progress.store(if batch.is_some() { TAKEN } else { DELIVERED }, Relaxed);
            if batch.is_none() {
                running.flush()?;
            }
            Ok(Some(batch))
        };
        let Some(batch) = poll(py, || self.with(attempt).transpose())?.or_raise(py)? else {
            return Ok(None);
        };
        let (dict, batch) = export(py, batch, self.keys)?;
        self.call(py, |running| Ok(running.taken.replace(batch)))?;
        Ok(Some(dict))
    }

    /// Counts the batch that was taken as delivered, unless a signal's handler raises or another
    /// thread stops the run.
    fn deliver(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, |Running { log, taken, .. }| {
            let record = |(log, batch): (&mut Recorder, Arc<Batch<Arrays>>)| {
                log.record(batch.step(), batch.ids(), batch.keys())
            };
            log.as_mut().zip(taken.take()).map_or(Ok(()), record)
        })?;
        // Ctrl-C during the wait would otherwise be raised between here and the loop.
        py.check_signals()?;
        match self.progress.compare_exchange(TAKEN, DELIVERED, Relaxed, Relaxed) {
            Err(STOPPED) => Err(closed()).or_raise(py),
            _ => Ok(()),
        }
    }

    fn step(&self, py: Python<'_>) -> PyResult<u64> {
        let step = |running: &mut Running| {
            let before = running.undelivered(self.progress.load(Relaxed));
            Ok(before.map_or(running.loader.step(), State::step))
        };
        self.ask(py, step, State::step)
    }

    /// The state, which is never ahead of the log.
    fn state(&self, py: Python<'_>) -> PyResult<String> {
        let state = |running: &mut Running| {
            // Another thread may deliver meanwhile, but it logs under this lock first.
            running.flush()?;
            Ok(encode(&running.state(self.progress.load(Relaxed))))
        };
        self.ask(py, state, encode)
    }

    /// The step before which the epoch of `step` ends.
    fn epoch_end(&self, py: Python<'_>, step: u64) -> PyResult<u64> {
        self.call(py, |running| running.loader.epoch_end(step))
    }

    /// Counts of what the loader has given since it started.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, dict) = (self.call(py, |it| Ok(it.loader.probe().stats()))?, PyDict::new(py));
        dict.set_item("samples", stats.samples())?;
        dict.set_item("filtered", stats.filtered())?;
        dict.set_item("skipped", stats.skipped())?;
        dict.set_item("waited", stats.waited().as_secs_f64())?;
        if let Some(padding) = stats.padding() {
            dict.set_item("padding", padding)?;
            dict.set_item("tokens", stats.tokens().map(|(_, tokens)| tokens).sum::<u64>())?;
        }
        for (name, tokens) in stats.tokens().filter_map(|(name, tokens)| Some((name?, tokens))) {
            dict.set_item(format!("tokens/{name}"), tokens)?;
        }
        Ok(dict)
    }

    /// Ends the run, unless it is a parent process's. Says whether it has ended.
    fn stop(&self, py: Python<'_>) -> bool {
        (process::id() == self.process).then(|| py.detach(|| self.halt())).is_some()
    }

    fn is_stopped(&self) -> bool {
        self.stopped.get().is_some()
    }

    /// Waits for a stopped run's threads, and says whether they have ended.
    fn join(&self, py: Python<'_>, seconds: f64) -> bool {
        let Some(stopped) = self.stopped.get().filter(|_| process::id() == self.process) else {
            return true;
        };
        // Python's garbage collector may run within a map, on one of those very threads.
        let is_own = thread::current().name().is_some_and(|name| name.starts_with("feedline"));
        let time = if is_own { Duration::ZERO } else { Duration::from_secs_f64(seconds) };
        py.detach(|| stopped.threads.lock().recv_timeout(time) != Err(RecvTimeoutError::Timeout))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if process::id() == self.process {
            self.halt();
        } else {
            std::mem::forget((self.running.get_mut().take(), self.stopped.take()));
        }
    }
}
