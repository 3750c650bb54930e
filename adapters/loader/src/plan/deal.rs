//! How each source's positions are dealt to the lanes. docs/order.md specifies it.
//!
//! Only a source's first phase counts, so that a later one changes none of its earlier steps.

use super::{Plan, PlannedSource, Schedule};

/// Whether the lanes together may run whole epochs ahead of the order of source `slot`.
pub(super) fn is_small(sources: &[PlannedSource], slot: usize, schedule: &Schedule) -> bool {
    let (source, phase) = (&sources[slot], schedule.first_of(slot));
    let layout = source.order.layout();
    let in_mix = if phase.active().count() > 1 { layout.batch() } else { 0 };
    let mut pools = source.packer.as_ref().map_or(0, |it| it.pool() * layout.lanes()) as u64;
    if source.shared_packer().is_some() {
        let sharing = phase.active().filter(|&other| sources[other].shared_packer().is_some());
        let place = sharing.clone().take_while(|&other| other < slot).count();
        pools = phase.mix_of(sharing).share_of(place, pools);
    }
    source.order.is_small(pools.max(in_mix as u64))
}

impl Plan {
    /// Adjusts the orders, so that small sources come in whole epochs and no lane favours a sample.
    pub(super) fn deal(&mut self) {
        if self.settings.eval || self.settings.packs_epochs() {
            return;
        }
        let begun =
            self.settings.state.as_ref().map_or(usize::MAX, |it| self.schedule.begun(it.step()));
        // A source that has not begun may be another one than the checkpoint's pipeline had.
        let slots = &self.slots;
        self.history.rotated.retain(|&number| {
            slots.get(number as usize).copied().flatten().is_some_and(|slot| slot < begun)
        });
        for slot in 0..self.sources.len() {
            self.deal_source(slot, slot < begun && self.resumes_version_1());
        }
    }

    fn deal_source(&mut self, slot: usize, from_version_1: bool) {
        let PlannedSource { config, order, .. } = &self.sources[slot];
        let mut order = order.clone();
        if slot == 0 {
            order = order.with_fresh_starts(&self.history.fresh_starts);
        }
        let small = self.history.shared_lane || is_small(&self.sources, slot, &self.schedule);
        if small {
            let phase = self.schedule.first_of(slot);
            let place = phase.active().take_while(|&other| other < slot).count();
            order =
                order.interleaved(&phase.mix_of(phase.active()).turns(place, self.layout.lanes()));
            if from_version_1 {
                self.corrections.push(format!("{} did not come in whole epochs", config.title()));
            }
        }
        let was_rotated = self.history.rotated.contains(&config.number);
        if order.ties_samples_to_lanes() && (was_rotated || self.starts_rotating(slot)) {
            order = order.rotated();
            if !was_rotated {
                self.history.rotated.push(config.number);
                self.history.rotated.sort_unstable();
            }
            if from_version_1 {
                let title = config.title();
                self.corrections.push(format!("its lanes favoured some samples of {title}"));
            }
        }
        (self.sources[slot].order, self.sources[slot].small) = (order, small);
    }

    /// Whether lanes go through a source at different speeds, in a job that has not rotated it.
    fn starts_rotating(&self, slot: usize) -> bool {
        let PlannedSource { config, order, packer, .. } = &self.sources[slot];
        if self.settings.history.is_some() || !self.stateful || !config.selects() {
            return false;
        }
        let Some(state) = &self.settings.state else { return true };
        if packer.is_some() || slot >= self.schedule.begun(state.step()) {
            return true;
        }
        // Rotating changes nothing in the first epoch. After that it repeats and loses some samples
        // once, which is not worth it for a job that has got so far without dropping any.
        let is_mixed = self.schedule.begun(state.step()) > 1 && state.step() > 0;
        let margin = if is_mixed { 2 * self.layout.batch() as u64 } else { 0 };
        let drawn = self.rows_of(slot, state.step()).saturating_add(margin);
        // Ranks that each hold only their own lanes must still all decide alike.
        let has_dropped = match state.is_complete() {
            true => state.lanes().iter().any(|lane| lane.has_dropped(slot)),
            false => config.filters,
        };
        drawn <= order.samples() || self.resumes_version_1() && has_dropped
    }

    /// A source's share of the rows before `step`, over all phases.
    fn rows_of(&self, slot: usize, step: u64) -> u64 {
        let turns = |from_step: u64| self.timeline.turns_before(from_step.min(step));
        let phases = &self.schedule.phases;
        let ends = phases[1..].iter().map(|phase| phase.from_step).chain([step]);
        phases.iter().zip(ends).fold(0, |sum: u64, (phase, end)| {
            let rows = turns(end).saturating_sub(turns(phase.from_step));
            let mix = phase.mix_of(0..self.sources.len());
            sum.saturating_add(mix.share_of(slot, rows.try_into().unwrap_or(u64::MAX)))
        })
    }
}
