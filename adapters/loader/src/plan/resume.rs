//! Whether a checkpoint fits a run, and what the run takes over from it.

use feedline_core::lane::{self, LaneState, Packer};
use feedline_core::{Error, Fingerprint, Identity, Place, Result, State};

use super::{Plan, PlannedSource, SourceConfig};

impl Plan {
    pub(super) fn take_over_checkpoint(&mut self) -> Result<()> {
        let Some(state) = self.settings.state.clone() else { return Ok(()) };
        match state.history() {
            Some(history) => {
                state.check(&self.identity)?;
                self.identity = state.complete(self.identity.clone());
                self.history = history.clone();
            }
            None => self.take_over_version_1(&state)?,
        }
        if state.step() > self.settings.start {
            let (saved, start) = (state.step(), self.settings.start);
            return Err(Error::new(format!(
                "the checkpoint is at step {saved}, after step {start}"
            )));
        }
        self.check_lanes(&state)?;
        if let Some(epoch) = self.epoch_after_padding(&state)
            && self.history.fresh_starts.last() < Some(&epoch)
        {
            self.history.fresh_starts.push(epoch);
        }
        Ok(())
    }

    fn take_over_version_1(&mut self, state: &State) -> Result<()> {
        (self.history.fingerprint, self.history.began_in_version_1) = (state.fingerprint(), true);
        if state.check(&self.identity_in_version_1(false)?).is_err() {
            state.check(&self.identity_in_version_1(true)?)?;
            let faults = self.sources.iter().filter_map(|source| source.config.info.misread());
            self.corrections.extend(faults.map(|(_, fault)| fault.to_owned()));
        }
        if self.settings.packs_eval() {
            self.corrections.push("an evaluation cut long documents, and packed none".into());
        }
        Ok(())
    }

    /// The identity that version 1 gave this pipeline: with the data as it is, or as it was misread.
    fn identity_in_version_1(&self, misread: bool) -> Result<Identity> {
        let as_then = |PlannedSource { config, .. }: &PlannedSource| {
            let info =
                config.info.misread().filter(|_| misread).map_or(&config.info, |then| then.0);
            let config = SourceConfig { info: info.clone(), ..config.clone() };
            PlannedSource::new(config, self.layout, &self.settings)
        };
        let sources = self.sources.iter().map(as_then).collect::<Result<Vec<_>>>()?;
        let eval = self.settings.eval;
        let packer = self.packer.as_ref().filter(|_| !eval);
        let identity = identity(self.settings.seed, &sources, &self.mix, packer, eval);
        Ok(if self.stateful && !eval { identity.stateful_lanes(self.layout) } else { identity })
    }

    /// The epoch whose first samples would have filled the checkpoint's padded last step.
    fn epoch_after_padding(&self, state: &State) -> Option<u64> {
        let row = self.layout.batch().checked_sub(state.padding())?;
        if self.settings.eval || state.padding() == 0 || row == 0 {
            return None;
        }
        let order = self.sources[0].order.clone().with_fresh_starts(&self.history.fresh_starts);
        order.epochs_before(Place { step: state.step().checked_sub(1)?, row })
    }

    fn check_lanes(&self, state: &State) -> Result<()> {
        if state.lanes().is_empty() {
            let filters = self.sources.iter().any(|source| source.config.filters);
            if self.stateful && !self.settings.eval && state.step() > 0 && filters {
                return Err(Error::new("the checkpoint is from a run by epochs, which masks what an endless run filters out")
                    .cure("resume it by epochs"));
            }
            return Ok(());
        }
        // Lanes that have skipped nothing are where a plain run would be.
        let count = state.lanes()[0].cursors().first().copied().unwrap_or(0);
        let covered: u128 = state.rows().iter().map(|rows| rows.len() as u128).sum();
        let unskipped = |lane: &LaneState| *lane == LaneState::unskipped(lane.lane(), count);
        let level = state.lanes().iter().all(unskipped)
            && u128::from(count) * state.lanes().len() as u128
                == covered * u128::from(state.step());
        if !self.stateful && !level {
            // Nothing is known of the lanes that ran past a stop.
            let skipped = if state.is_stopped() { "may have skipped" } else { "skipped" };
            return Err(Error::new(format!(
                "the checkpoint is from an endless run that {skipped} samples"
            ))
            .cure("resume it as it ran: with its filters or skipping errors, and not by epochs"));
        }
        Ok(())
    }
}

/// Maps and `skip_errors` are left out, so that a run can resume with a mended map, or past the
/// sample that ended it.
pub(super) fn identity(
    seed: u64,
    sources: &[PlannedSource],
    mix: &lane::Mix,
    packer: Option<&Packer>,
    eval: bool,
) -> Identity {
    let mut hash = mix.fingerprint(Fingerprint::new()).word(eval.into());
    if let Some(packer) = packer {
        hash = packer.fingerprint(hash);
    }
    for PlannedSource { config, .. } in sources {
        hash =
            hash.word(config.number.into()).word(config.filters.into()).word(config.tag.finish());
    }
    let identity = Identity::new(seed, sources[0].order.layout(), hash);
    sources.iter().fold(identity, |identity, source| {
        identity.source(&source.order, source.config.info.fingerprint)
    })
}
