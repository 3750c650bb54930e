//! Where metrics, notes and artifacts go.

mod json_lines;
mod tensorboard;
mod terminal;

use std::fmt::Display;
use std::sync::Arc;

use antidote::Mutex;
use feedline_core::Result;
pub use json_lines::JsonLines;
pub use tensorboard::TensorBoard;
pub use terminal::Terminal;

/// What a monitor was told of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunInfo {
    /// This process's rank.
    pub rank: usize,
    /// How many ranks there are.
    pub ranks: usize,
    /// How many steps had finished before this process began, if known.
    pub first_step: Option<u64>,
    /// The last step, if known.
    pub total_steps: Option<u64>,
}

/// One thing to write down.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// Comes first, once.
    Start(RunInfo),
    /// The last step to have finished, at most ten times a second. It is meant for a live display.
    Position,
    /// A progress report.
    #[non_exhaustive]
    Progress {
        /// The report in words, below the persistent note if there is one.
        text: &'a str,
        /// `steps_per_sec`, `uptime` and, if an input is watched, `data_wait` and its own metrics.
        metrics: &'a [(&'a str, f64)],
    },
    /// The user's metrics.
    Scalars(&'a [(&'a str, f64)]),
    /// The user's text.
    Note(&'a str),
    /// Something that the run made, such as a trace.
    #[non_exhaustive]
    Artifact {
        /// What it is called.
        name: &'a str,
        /// Its path or URL.
        location: &'a str,
    },
    /// Something went wrong that does not stop the run.
    Warning(&'a str),
    /// The monitor has finished.
    End,
}

/// A place for records. A closure can be one. It may ignore the kinds it has no use for.
pub trait Writer: Send {
    /// Writes what happened at `step`.
    fn write(&mut self, step: u64, record: &Record<'_>) -> Result<()>;
}

impl<F: FnMut(u64, &Record<'_>) -> Result<()> + Send> Writer for F {
    fn write(&mut self, step: u64, record: &Record<'_>) -> Result<()> {
        self(step, record)
    }
}

/// All of a monitor's writers. A clone writes to the same places, from any thread.
///
/// If one writer fails, the others still get the record, and the first error is returned.
#[derive(Clone, derive_more::Debug)]
#[debug("Writers {{ .. }}")]
pub struct Writers(Arc<Mutex<Vec<Box<dyn Writer>>>>);

impl Writers {
    pub(crate) fn new(writers: Vec<Box<dyn Writer>>) -> Self {
        Self(Arc::new(Mutex::new(writers)))
    }

    /// Writes named values, such as `&[("loss", 0.21)]`.
    pub fn scalars(&self, step: u64, values: &[(&str, f64)]) -> Result<()> {
        self.write(step, Record::Scalars(values))
    }

    /// Writes a piece of text.
    pub fn note(&self, step: u64, text: &str) -> Result<()> {
        self.write(step, Record::Note(text))
    }

    /// Writes the location of something that the run made.
    pub fn artifact(&self, step: u64, name: &str, location: impl Display) -> Result<()> {
        self.write(step, Record::Artifact { name, location: &location.to_string() })
    }

    /// Writes a warning: a failure that does not stop the run.
    pub fn warn(&self, step: u64, text: impl Display) -> Result<()> {
        self.write(step, Record::Warning(&text.to_string()))
    }

    pub(crate) fn write(&self, step: u64, record: Record<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for writer in self.0.lock().iter_mut() {
            outcome = outcome.and(writer.write(step, &record));
        }
        outcome
    }
}
