//! Whether a checkpoint fits a run, and what the run takes over from it.

use feedline_core::{Error, Identity, Order, Remainder, Result, State};

use super::identity::Identified;
use super::rows::least_epochs;
use super::{Plan, PlannedSource, SourceConfig};

impl Plan {
    pub(super) fn take_over_checkpoint(&mut self) -> Result<()> {
        let Some(state) = self.settings.state.clone() else {
            self.restart_timeline(0);
            return Ok(());
        };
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
        self.restart_timeline(0);
        if let Some(epoch) = self.epoch_after_padding(&state)?
            && self.history.fresh_starts.last() < Some(&epoch)
        {
            self.history.fresh_starts.push(epoch);
            self.restart_timeline(self.history.fresh_starts.len() - 1);
        }
        Ok(())
    }

    fn take_over_version_1(&mut self, state: &State) -> Result<()> {
        (self.history.fingerprint, self.history.began_in_version_1) = (state.fingerprint(), true);
        if state.check(&self.identity_in_version_1(false)?).is_err() {
            state.check(&self.identity_in_version_1(true)?)?;
            let sources = &self.sources[..self.schedule.begun(0)];
            let faults = sources.iter().filter_map(|source| source.config.info.misread());
            self.corrections.extend(faults.map(|(_, fault)| fault.to_owned()));
        }
        if self.settings.packs_eval() {
            self.corrections.push("an evaluation cut long documents, and packed none".into());
        }
        Ok(())
    }

    /// The identity that version 1 gave this pipeline: with the data as it is, or as it was misread.
    fn identity_in_version_1(&self, misread: bool) -> Result<Identity> {
        let Self { settings, schedule, .. } = self;
        let as_then = |PlannedSource { config, node, .. }: &PlannedSource| {
            let info =
                config.info.misread().filter(|_| misread).map_or(&config.info, |then| then.0);
            let config = SourceConfig { info: info.clone(), ..config.clone() };
            let source = PlannedSource::new(config, *node, self.layout, settings)?;
            Ok(PlannedSource { packer: source.packer.filter(|_| !settings.eval), ..source })
        };
        let sources = self.sources.iter().map(as_then).collect::<Result<Vec<_>>>()?;
        let identity = Identified { settings, schedule, sources: &sources }.as_in_version_1();
        let has_lanes = self.stateful && !settings.eval;
        Ok(if has_lanes { identity.stateful_lanes(self.layout) } else { identity })
    }

    /// The order of a run by epochs, with the gaps that the job's padded steps have left in it.
    fn order_with_gaps(&self) -> Order {
        self.sources[0].order.clone().with_fresh_starts(&self.history.fresh_starts)
    }

    /// Makes the step after each padded one start with its epoch, from fresh start number `first` on.
    fn restart_timeline(&mut self, first: usize) {
        if self.settings.packs_passes() {
            return;
        }
        let order = self.order_with_gaps();
        for &epoch in &self.history.fresh_starts[first..] {
            let step = self.padded_steps(&order, epoch);
            self.timeline.restart(step, order.epoch_start(epoch));
        }
    }

    /// The epoch whose first samples would have filled the checkpoint's padded last step.
    fn epoch_after_padding(&self, state: &State) -> Result<Option<u64>> {
        let (order, step, padding) = (self.order_with_gaps(), state.step(), state.padding());
        if self.settings.packs_epochs() {
            let lane = state.lanes().first().filter(|lane| lane.waiting().is_empty());
            let cursor = lane.and_then(|lane| lane.cursors().first()).copied().unwrap_or(0);
            let is_between = cursor > 0 && cursor.is_multiple_of(order.samples());
            return Ok(is_between.then(|| cursor / order.samples()));
        }
        if self.settings.eval || padding == 0 {
            return Ok(None);
        }
        let finite = |epochs| order.finite(epochs, Remainder::Pad);
        let delivered = self.timeline.turns_before(step).saturating_sub(padding as u128);
        let epochs = least_epochs(|epochs| u128::from(finite(epochs).rows()) >= delivered);
        let ends_here = self.padded_steps(&order, epochs) == step;
        if ends_here && self.padding_before(finite(epochs), step) == padding {
            return Ok(Some(epochs));
        }
        // After a change of the batch, some lanes may run out a step before the others.
        match self.settings.epochs.map(|epochs| self.padding_before(finite(epochs), step)) {
            Some(own) if own == padding => Ok(None),
            _ => {
                Err(Error::new("the checkpoint is among the padded last steps of a run by epochs")
                    .cure("finish that run, and then resume it for longer"))
            }
        }
    }

    fn check_lanes(&self, state: &State) -> Result<()> {
        if state.lanes().is_empty() {
            let begun = &self.sources[..self.schedule.begun(state.step())];
            let filters = begun.iter().any(|source| source.config.filters);
            if self.stateful && !self.settings.eval && state.step() > 0 && filters {
                return Err(Error::new("the checkpoint is from a run by epochs, which masks what an endless run filters out")
                    .cure("resume it by epochs"));
            }
            return Ok(());
        }
        // Lanes that have skipped nothing are where a plain run would be.
        if !self.stateful && !state.is_level() {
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
