//! The built-in profiler: `tracing` spans, written as a Chrome trace.

mod chrome;
mod layer;

use std::path::PathBuf;

pub use chrome::merge_traces;
pub(crate) use chrome::{MERGED, trace_of};
use feedline_core::{Error, Result};
use layer::Recording;
pub use layer::trace_layer;

use crate::{Capture, Profiler};

/// Records every thread's `tracing` spans and events, for Perfetto or `chrome://tracing`.
#[derive(Debug)]
pub(crate) struct ChromeTrace {
    recording: Option<Recording>,
}

impl ChromeTrace {
    /// Unless [`trace_layer`] has been called, this installs the global `tracing` subscriber.
    pub(crate) fn new() -> Self {
        layer::install();
        Self { recording: None }
    }
}

impl Profiler for ChromeTrace {
    fn start(&mut self, _: &Capture) -> Result<()> {
        self.recording = Some(Recording::start()?);
        Ok(())
    }

    fn stop(&mut self, capture: &Capture) -> Result<PathBuf> {
        let recording = self.recording.take().ok_or_else(|| Error::new("no trace is running"))?;
        let path = trace_of(capture.folder(), capture.rank());
        chrome::write(&path, capture.rank(), &recording)?;
        Ok(path)
    }
}
