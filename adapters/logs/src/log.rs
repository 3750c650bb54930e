use feedline_core::Result;
use feedline_core::audit::{Audit, Census, Delivery, Verdict};
use feedline_core::log::{Key, Keys, Pieces};

use crate::loaders::LoggedLoader;
use crate::pieces::FirstPieces;
use crate::replay::View;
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
    pub fn audit(&self, samples: Option<u64>) -> Result<Verdict> {
        let mut facts = self.timeline.facts.clone();
        facts.samples = samples;
        // Before version 7, Energon's keys start with their shard.
        facts.shared_keys &= !matches!(self.keys.get(0), Key::Text(key) if key.contains(".tar/"));
        let mut census = Census::new();
        let twice = self.deliveries(|delivery| census.add(delivery))?;
        let mut audit = Audit::new(census, facts);
        self.deliveries(|delivery| audit.add(delivery))?;
        let mut verdict = audit.finish(&self.keys);
        let twice = (twice > 0).then(|| {
            format!(
                "{twice} batches were redone after a restart or were a replica's, and count once."
            )
        });
        verdict.notes.splice(..0, self.notes().iter().cloned().chain(twice));
        Ok(verdict)
    }

    /// Visits the batches that the model trained on. Returns the number of batches left out.
    fn deliveries(&self, mut visit: impl FnMut(Delivery<'_>)) -> Result<u64> {
        let facts = &self.timeline.facts;
        let run = facts.run.as_ref().filter(|run| run.has_pieces() != Pieces::Whole);
        let mut pieces = run.map(|run| FirstPieces::new(run, facts.partial));
        self.timeline.replay(&self.spool, View::Trained, |rank, batch| {
            let batch = match &mut pieces {
                Some(pieces) => pieces.keep(batch),
                None => batch,
            };
            visit(Delivery::new(batch.step, rank, batch.keys).epochs(batch.epochs));
        })
    }
}
