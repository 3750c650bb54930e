use feedline_core::log::Keys;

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

    /// How the files were read, where that took a choice or a guess. An audit gives these too.
    pub fn notes(&self) -> &[String] {
        &self.timeline.notes
    }
}
