//! Feeds a log to the audit.

use std::cell::Cell;

use feedline_core::Result;
use feedline_core::audit::{self, Deliveries, Delivery, Intended, Verdict};
use feedline_core::log::{Key, Pieces};

use crate::log::Log;
use crate::pieces::FirstPieces;
use crate::replay::View;

/// The passes over the deliveries that most audits take. A fault may cost a few more.
const USUAL_PASSES: u64 = 2;

/// What an audit is told besides the log.
#[derive(derive_more::Debug)]
#[debug("Audit {{ samples: {samples:?}, intended: {intended:?}, .. }}")]
#[must_use]
pub struct Audit<'a> {
    samples: Option<u64>,
    intended: Vec<Intended>,
    progress: Box<dyn Fn(u64, u64) + 'a>,
}

impl Default for Audit<'_> {
    fn default() -> Self {
        Self { samples: None, intended: Vec::new(), progress: Box::new(|_, _| {}) }
    }
}

impl<'a> Audit<'a> {
    /// For a run that means to deliver each sample once in each epoch.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the dataset. feedline's own logs hold it.
    pub fn samples(self, samples: impl Into<Option<u64>>) -> Self {
        Self { samples: samples.into(), ..self }
    }

    /// The repeats that the run makes on purpose.
    pub fn intended(self, intended: impl IntoIterator<Item = Intended>) -> Self {
        Self { intended: intended.into_iter().collect(), ..self }
    }

    /// Calls `progress` with the work done and the work in all, which may grow.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Judges the order of `log`.
    pub fn run(&self, log: &Log) -> Result<Verdict> {
        let mut facts = log.timeline.facts.clone();
        (facts.samples, facts.intended) = (self.samples, self.intended.clone());
        (facts.shared_keys, facts.halvings) = (has_shared_keys(log), log.spool.halvings);
        let (passes, left_out) = (Cell::new(0), Cell::new(0));
        let trained = Trained { log, progress: &self.progress, passes, left_out };
        let mut verdict = audit::audit(&trained, &log.keys, &facts)?;
        (self.progress)(1, 1);
        let twice = Some(trained.left_out.get()).filter(|&twice| twice > 0).map(|twice| {
            format!(
                "{twice} batches were redone after a restart or were a replica's, and count once."
            )
        });
        verdict.notes.splice(..0, log.notes().iter().cloned().chain(twice));
        Ok(verdict)
    }
}

impl Log {
    /// Judges the order. `samples` is the size of the dataset, which feedline's own logs hold.
    /// [`Audit`] has more settings.
    pub fn audit(&self, samples: Option<u64>) -> Result<Verdict> {
        Audit::new().samples(samples).run(self)
    }
}

/// Energon 7 logs a sample's key without its shard, and many datasets number each shard from 0.
fn has_shared_keys(log: &Log) -> bool {
    let Some(config) = &log.loader().energon else { return false };
    if matches!(log.keys.get(0), Key::Text(key) if key.contains(".tar/")) {
        return false;
    }
    let (keys, halvings) = (log.keys.len() as u64, log.spool.halvings);
    let fit_one_shard =
        keys << halvings <= config.largest_shard && config.largest_shard < config.samples;
    // Energon reads all of the data before it repeats much of it.
    let are_too_few = keys << halvings < config.samples / 4 * 3 && log.timeline.kept() >= 3 * keys;
    config.datasets > 1 || fit_one_shard || are_too_few
}

/// The batches that the model trained on.
struct Trained<'a> {
    log: &'a Log,
    progress: &'a dyn Fn(u64, u64),
    passes: Cell<u64>,
    /// The batches that do not count.
    left_out: Cell<u64>,
}

impl Deliveries for Trained<'_> {
    fn replay(&self, last_step: u64, visit: &mut dyn FnMut(Delivery<'_>)) -> Result<()> {
        let timeline = &self.log.timeline;
        let run = timeline.facts.run.as_ref().filter(|run| run.has_pieces() != Pieces::Whole);
        let mut pieces = run.map(|run| FirstPieces::new(run, timeline.facts.partial));
        let (pass, all) = (self.passes.replace(self.passes.get() + 1), timeline.kept());
        let (mut done, mut next_report) = (0, 0);
        let left_out =
            timeline.replay(&self.log.spool, View::Trained, last_step, |span, batch| {
                if done >= next_report {
                    (self.progress)(pass * all + done, (pass + 1).max(USUAL_PASSES) * all + 1);
                    next_report = done + (1 << 20);
                }
                done += batch.keys.len() as u64;
                let batch = match &mut pieces {
                    Some(pieces) => pieces.keep(batch),
                    None => batch,
                };
                let delivery =
                    Delivery::new(batch.step, span.rank, batch.keys).key_epochs(batch.epochs);
                visit(delivery.epoch(timeline.has_epochs.then_some(span.epoch)));
            })?;
        self.left_out.update(|most| most.max(left_out));
        Ok(())
    }
}
