use feedline_core::Result;
use feedline_core::audit::Verdict;
use feedline_core::log::Keys;

use crate::audit::Audit;
use crate::loaders::LoggedLoader;
use crate::scan::Scanned;
use crate::spool::Spool;
use crate::timeline::Timeline;

/// What one loader delivered, as a [`Reader`](crate::Reader) found it.
#[derive(Debug)]
pub struct Log {
    pub(crate) keys: Keys,
    pub(crate) timeline: Timeline,
    pub(crate) spool: Spool,
    loader: LoggedLoader,
    warnings: Vec<String>,
}

impl Log {
    pub(crate) fn new(
        files: Vec<Scanned>,
        keys: Keys,
        spool: Spool,
        mut timeline: Timeline,
        loader: LoggedLoader,
        notes: Vec<String>,
    ) -> Self {
        timeline.notes.splice(..0, notes);
        let warnings = files.into_iter().flat_map(|file| file.warnings).collect();
        Self { keys, timeline, spool, loader, warnings }
    }

    /// The loader that was picked.
    pub fn loader(&self) -> &LoggedLoader {
        &self.loader
    }

    /// The torn lines and frames that were dropped, each with its file and place.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How the files were read, where that took a choice or a guess. A [`Verdict`] has these too.
    pub fn notes(&self) -> &[String] {
        &self.timeline.notes
    }

    /// Judges the order. `samples` is the size of the data set, which feedline's own logs hold.
    /// [`Audit`] has more settings.
    pub fn audit(&self, samples: Option<u64>) -> Result<Verdict> {
        Audit::new().samples(samples).run(self)
    }
}
