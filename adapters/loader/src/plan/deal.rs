//! How each source's positions are dealt to the lanes. docs/order.md specifies it.

use feedline_core::lane::{Mix, Packer};

use super::{Plan, PlannedSource};

/// Whether the lanes together may run whole epochs ahead of the order of source `slot`.
pub(super) fn is_small(
    sources: &[PlannedSource],
    slot: usize,
    mix: &Mix,
    packer: Option<&Packer>,
) -> bool {
    let order = &sources[slot].order;
    let in_mix = if sources.len() > 1 { order.layout().batch() } else { 0 };
    let pools = packer.map_or(0, |packer| packer.pool() * order.layout().lanes());
    order.is_small(mix.share_of(slot, pools as u64).max(in_mix as u64))
}

impl Plan {
    /// Adjusts the orders, so that small sources come in whole epochs and no lane favours a sample.
    pub(super) fn deal(&mut self) {
        let from_version_1 = self.resumes_version_1();
        if self.settings.eval {
            return;
        }
        for slot in 0..self.sources.len() {
            let PlannedSource { config, order, .. } = &self.sources[slot];
            let mut order = order.clone().with_fresh_starts(&self.history.fresh_starts);
            let small = self.history.shared_lane
                || is_small(&self.sources, slot, &self.mix, self.packer.as_ref());
            if small {
                order = order.interleaved(&self.mix.turns(slot, self.layout.lanes()));
                if from_version_1 {
                    self.corrections
                        .push(format!("{} did not come in whole epochs", config.title()));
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
    }

    /// Whether lanes go through a source at different speeds, in a job that has not rotated it.
    fn starts_rotating(&self, slot: usize) -> bool {
        let PlannedSource { config, order, .. } = &self.sources[slot];
        if self.settings.history.is_some() {
            return false;
        }
        if !self.stateful || self.packer.is_some() {
            return self.packer.is_some();
        }
        let Some(state) = self.settings.state.as_ref().filter(|_| config.selects()) else {
            return config.selects();
        };
        // Rotating changes nothing in the first epoch. After that it repeats and loses some samples
        // once, which is not worth it for a job that has got so far without dropping any.
        let batch = self.layout.batch() as u64;
        let margin = if self.sources.len() > 1 && state.step() > 0 { 2 * batch } else { 0 };
        let drawn = self.mix.share_of(slot, state.step().saturating_mul(batch)) + margin;
        // Ranks that each hold only their own lanes must still all decide alike.
        let has_dropped = match state.is_complete() {
            true => state.lanes().iter().any(|lane| lane.has_dropped(slot)),
            false => config.filters,
        };
        drawn <= order.samples() || self.resumes_version_1() && has_dropped
    }
}
