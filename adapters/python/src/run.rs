//! A running loader.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::sync_channel;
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

/// How long closing waits for the threads.
const CLOSE_TIME: Duration = Duration::from_secs(1);

/// A batch is first *taken*, and may then be made ready for a device, before it is *delivered*.
/// The state and the log follow what is delivered.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Run {
    /// None once it is closed.
    running: Mutex<Option<Running>>,
    /// Whether the last batch that was taken has been delivered.
    is_delivered: AtomicBool,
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

impl Run {
    pub(crate) fn new(loader: Loader<Arrays>, log: Option<Recorder>, keys: Keys) -> Self {
        let running = Running { loader, log, taken: None, before: None };
        Self {
            running: Mutex::new(Some(running)),
            is_delivered: true.into(),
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
        work(self.running.lock().as_mut().ok_or_else(|| Error::new("the loader is closed"))?)
    }

    fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Running) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| self.with(work)).or_raise(py)
    }

    /// The state before a batch that is taken and not delivered.
    fn undelivered<'a>(&self, running: &'a Running) -> Option<&'a State> {
        running.before.as_ref().filter(|_| !self.is_delivered.load(Relaxed))
    }
}

impl Running {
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
            self.is_delivered.store(batch.is_none(), Relaxed);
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

    /// Counts the batch that was taken as delivered, unless a signal's handler raises.
    fn deliver(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, |Running { log, taken, .. }| {
            let record = |(log, batch): (&mut Recorder, Arc<Batch<Arrays>>)| {
                log.record(batch.step(), batch.ids(), batch.keys())
            };
            log.as_mut().zip(taken.take()).map_or(Ok(()), record)
        })?;
        // Ctrl-C during the wait would otherwise be raised between here and the loop.
        py.check_signals()?;
        self.is_delivered.store(true, Relaxed);
        Ok(())
    }

    fn step(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, |running| {
            Ok(self.undelivered(running).map_or(running.loader.step(), State::step))
        })
    }

    /// The state, which is never ahead of the log.
    fn state(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |running| {
            running.flush()?;
            Ok(encode(
                &self.undelivered(running).cloned().unwrap_or_else(|| running.loader.state()),
            ))
        })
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

    /// Stops the threads, each after its sample. One that is stuck in a map is left behind.
    fn close(&self, py: Python<'_>) {
        if process::id() != self.process {
            return;
        }
        py.detach(|| {
            let Some(Running { loader, log, .. }) = self.running.lock().take() else { return };
            drop(log);
            let (done, is_done) = sync_channel::<()>(0);
            let _ = thread::Builder::new().spawn(move || drop((loader, done)));
            // Python's garbage collector may run within a map, on one of those very threads.
            if !thread::current().name().is_some_and(|name| name.starts_with("feedline")) {
                let _ = is_done.recv_timeout(CLOSE_TIME);
            }
        });
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if process::id() != self.process {
            std::mem::forget(self.running.get_mut().take());
        } else if self.running.get_mut().is_some() {
            Python::try_attach(|py| self.close(py));
        }
    }
}
