//! A run's phases, checked and in order.

use std::sync::Arc;

use feedline_core::lane::Mix;
use feedline_core::{Error, Layout, Result, Timeline};

use super::{Phase, Settings, SourceConfig};

const MAX_PHASES: usize = 4096;

/// The settings that hold from a step on.
#[derive(Clone)]
pub(crate) struct PlannedPhase {
    pub(crate) from_step: u64,
    pub(crate) batch: usize,
    pub(crate) skip: u64,
    /// One for each slot.
    pub(crate) weights: Arc<[f64]>,
    /// Whether its weights are not those of the phase before.
    pub(crate) has_new_weights: bool,
}

impl PlannedPhase {
    /// The slots of the sources with a weight.
    pub(crate) fn active(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.weights.len()).filter(|&slot| self.weights[slot] > 0.0)
    }

    /// A source's share of the weights, from 0 to 1.
    pub(crate) fn share(&self, slot: usize) -> f64 {
        let largest = self.weights.iter().copied().fold(0.0, f64::max);
        self.weights[slot] / largest / self.weights.iter().map(|it| it / largest).sum::<f64>()
    }

    /// The schedule among the sources in `slots`.
    pub(crate) fn mix_of(&self, slots: impl Iterator<Item = usize>) -> Mix {
        let weights: Vec<f64> = slots.map(|slot| self.weights[slot]).collect();
        Mix::new(&weights).expect("a phase's weights are checked")
    }
}

/// The phases of a run, of which the first starts at step 0, and the sources that they use.
///
/// A source's *slot* is its place among those, in the order in which they first have a weight. So
/// a later phase moves no slot.
pub(crate) struct Schedule {
    pub(crate) phases: Vec<PlannedPhase>,
    /// For each slot, the source's place in the settings, and its first phase.
    pub(super) slots: Vec<(usize, usize)>,
}

impl Schedule {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        if settings.phases.len() > MAX_PHASES {
            return Err(Error::new(format!("a pipeline has at most {MAX_PHASES} phases")));
        }
        let weights: Arc<[f64]> = settings.sources.iter().map(|source| source.weight).collect();
        Mix::check(&weights)?;
        let batch = settings.batch;
        let mut phases =
            vec![PlannedPhase { from_step: 0, batch, skip: 0, weights, has_new_weights: true }];
        let mut given = if settings.eval { Vec::new() } else { settings.phases.clone() };
        given.sort_by_key(|phase| phase.from_step);
        for same_step in given.chunk_by(|a, b| a.from_step == b.from_step) {
            let (last, step) = (&phases[phases.len() - 1], same_step[0].from_step);
            let next = Phase::join(same_step).and_then(|it| follow(last, it, &settings.sources));
            let next =
                next.map_err(|error| error.context(format!("the phase from step {step}")))?;
            if step == 0 {
                phases[0] = PlannedPhase { has_new_weights: true, ..next };
            } else if next.batch != last.batch || next.has_new_weights || next.skip > 0 {
                phases.push(next);
            }
        }

        let first_phase = |place: usize| {
            Some((place, phases.iter().position(|phase| phase.weights[place] > 0.0)?))
        };
        let mut slots: Vec<_> = (0..settings.sources.len()).filter_map(first_phase).collect();
        slots.sort_by_key(|&(place, phase)| (phase, place));
        for phase in &mut phases {
            phase.weights = slots.iter().map(|&(place, _)| phase.weights[place]).collect();
        }
        Ok(Self { phases, slots })
    }

    /// The number of the phase that holds at `step`.
    pub(crate) fn number_at(&self, step: u64) -> usize {
        self.phases.partition_point(|phase| phase.from_step <= step) - 1
    }

    /// The phase in which the source in `slot` first has a weight.
    pub(crate) fn first_of(&self, slot: usize) -> &PlannedPhase {
        &self.phases[self.slots[slot].1]
    }

    /// How many slots have had a weight before `step`. Those of the first phase always count.
    pub(crate) fn begun(&self, step: u64) -> usize {
        self.slots.partition_point(|&(_, phase)| self.phases[phase].from_step < step.max(1))
    }

    /// Whether the source in `slot` has a weight at `step` or later.
    pub(crate) fn is_due(&self, slot: usize, step: u64) -> bool {
        self.phases[self.number_at(step)..].iter().any(|phase| phase.weights[slot] > 0.0)
    }

    /// The largest share that the source in `slot` has in any phase.
    pub(crate) fn max_share(&self, slot: usize) -> f64 {
        let changes = self.phases.iter().filter(|phase| phase.has_new_weights);
        changes.map(|phase| phase.share(slot)).fold(0.0, f64::max)
    }

    /// Whether the run has no phase but its first, and skips nothing.
    pub(crate) fn is_steady(&self) -> bool {
        matches!(&self.phases[..], [only] if only.skip == 0)
    }

    pub(super) fn timeline(&self, layout: Layout) -> Result<Timeline> {
        let mut timeline = Timeline::new(layout);
        for &PlannedPhase { from_step, batch, skip, .. } in &self.phases {
            let added = timeline.add_phase(from_step, batch, skip);
            added.map_err(|error| error.context(format!("the phase from step {from_step}")))?;
        }
        Ok(timeline)
    }
}

/// What holds once `phase` has followed `last`.
fn follow(last: &PlannedPhase, phase: Phase, sources: &[SourceConfig]) -> Result<PlannedPhase> {
    let mut next = PlannedPhase {
        from_step: phase.from_step,
        batch: Layout::new(phase.batch.unwrap_or(last.batch))?.batch(),
        skip: phase.skip.unwrap_or(0),
        weights: Arc::clone(&last.weights),
        has_new_weights: false,
    };
    if let Some(named) = phase.weights {
        let weights = weights_by_place(&named, sources)?;
        if Mix::new(&weights)? != Mix::new(&last.weights)? {
            (next.weights, next.has_new_weights) = (weights.into(), true);
        }
    }
    Ok(next)
}

fn weights_by_place(named: &[(String, f64)], sources: &[SourceConfig]) -> Result<Vec<f64>> {
    let mut weights = vec![0.0; sources.len()];
    for (name, weight) in named.iter().filter(|(_, weight)| *weight != 0.0) {
        let place = sources.iter().position(|source| source.name.as_ref() == Some(name));
        let place = place.ok_or_else(|| {
            Error::new(format!("no open source is named {name}"))
                .cure("add one that has no weight at first with `Mix::later_source`")
        })?;
        weights[place] = *weight;
    }
    Ok(weights)
}
