//! Where a sample comes up.

use feedline_core::lane::Rules;
use feedline_core::{Error, Place, Remainder, Result, SampleId};

use crate::plan::{Plan, PlannedSource};
use crate::{Batches, World, warn};

const MAX_EPOCHS: u64 = 1 << 20;

/// One delivery of a sample, or of a piece of a split document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Sighting {
    /// The step, and the row of the global batch.
    pub place: Place,
    /// The sample and its epoch.
    pub id: SampleId,
}

impl<B: Default + Send + 'static> Batches<B> {
    /// Where the sample with this key comes up in the first `epochs` epochs of its source, in a run
    /// by [`Batches::epochs`] or else an endless one. That takes no time, unless
    /// [`Description::replays`](crate::Description::replays).
    pub fn locate(&self, key: &str, epochs: u64) -> Result<Vec<Sighting>> {
        if epochs > MAX_EPOCHS {
            return Err(Error::new(format!("a sample is located in at most {MAX_EPOCHS} epochs")));
        }
        // A state stays, since it may have settled something of the order.
        let mut whole = self.clone();
        (whole.settings.end, whole.settings.eval) = (None, false);
        let mut plan = whole.plan(World::single())?;
        let mut first = plan.history.corrected_at;
        if first > 0 && plan.replays() {
            // No replay from step 0 leads to the lanes that this job has.
            first = plan.settings.start;
        } else {
            whole = whole.from_step(plan.first_free_step());
            whole.settings.history = Some(plan.history.clone());
            plan = whole.plan(World::single())?;
        }
        if first > 0 {
            warn(format_args!(
                "the job began in version 1 of the order, so only steps from {first} on are listed"
            ));
        }

        let due = self.samples_with_key(&plan, key, epochs)?;
        let (rules, free) = (plan.rules()?, plan.first_free_step());
        let scheduled =
            |id: &SampleId| Some(Sighting { place: place_of(&plan, &rules, *id)?, id: *id });
        let mut sightings = if plan.replays() {
            // The job's runs by epochs masked what they dropped.
            let masked = due.iter().filter(|_| free > 0).filter_map(scheduled);
            let masked: Vec<Sighting> = masked.filter(|one| one.place.step < free).collect();
            let is_later = |id: &SampleId| masked.iter().all(|one| one.id != *id);
            let later: Vec<SampleId> = due.iter().copied().filter(is_later).collect();
            [whole.kept(masked)?, whole.replay(&plan, later)?].concat()
        } else if plan.sources[0].config.selects() {
            whole.kept(due.iter().filter_map(scheduled).collect())?
        } else {
            due.iter().filter_map(scheduled).collect()
        };
        sightings.retain(|one| one.place.step >= first);
        sightings.sort();
        Ok(sightings)
    }

    /// The samples with this key, in each epoch that their orders reach.
    fn samples_with_key(&self, plan: &Plan, key: &str, epochs: u64) -> Result<Vec<SampleId>> {
        let (mut ids, mut is_known) = (Vec::new(), false);
        for PlannedSource { config, order, node, .. } in &plan.sources {
            let own_key = match &config.name {
                Some(name) => key.strip_prefix(name.as_str()).and_then(|key| key.strip_prefix(':')),
                None => Some(key),
            };
            for index in own_key.map_or(Ok(Vec::new()), |key| self.recipe.find(*node, key))? {
                is_known = true;
                let epochs = (0..epochs).take_while(|&epoch| order.locate(index, epoch).is_some());
                ids.extend(epochs.map(|epoch| SampleId { source: config.number, epoch, index }));
            }
        }
        match is_known {
            true => Ok(ids),
            false => Err(Error::new(format!("no sample has the key {key}"))
                .cure("give a key as a batch has it, such as shard-003.tar/000417")),
        }
    }

    /// Those of `due` whose rows a finite run does not mask.
    fn kept(&self, due: Vec<Sighting>) -> Result<Vec<Sighting>> {
        let mut kept = Vec::new();
        for one in due {
            let mut step = self.clone().epochs(one.id.epoch + 1).remainder(Remainder::Pad);
            step.settings.phases.retain(|phase| !phase.starts_after(one.place.step));
            let step = step.from_step(one.place.step).steps(one.place.step + 1);
            let batch = step.start(World::single())?.next().transpose()?;
            kept.extend(batch.filter(|batch| batch.ids().contains(&one.id)).map(|_| one));
        }
        Ok(kept)
    }

    /// Runs the pipeline until every one of `due` has been delivered, dropped or left behind.
    fn replay(&self, plan: &Plan, mut due: Vec<SampleId>) -> Result<Vec<Sighting>> {
        let total = due.iter().map(|&id| lane_position(plan, id).1 + 1).max().unwrap_or(0);
        let (mut loader, mut found) = (self.start(World::single())?, Vec::new());
        while !due.is_empty()
            && let Some(batch) = loader.next()
        {
            let (batch, state) = (batch?, loader.state());
            for row in 0..batch.rows() {
                let place = Place { step: batch.step(), row };
                let ids = batch.ids()[batch.row(row)].iter().filter(|id| due.contains(id));
                found.extend(ids.map(|&id| Sighting { place, id }));
            }
            let mut done = total;
            due.retain(|&id| {
                let ((lane, position), slot) = (lane_position(plan, id), plan.slot(id.source));
                let cursor = state.lanes()[lane].cursors().get(slot).copied().unwrap_or(0);
                done = done.min(cursor);
                // Version 1 may have left it waiting in another lane.
                let mut waiting = state.lanes().iter().flat_map(|lane| lane.waiting());
                plan.schedule.is_due(slot, state.step())
                    && (cursor <= position || waiting.any(|it| it.id == id))
            });
            self.settings.report_replay(done, total);
        }
        Ok(found)
    }
}

/// The lane that draws a sample, and how many of its source the lane draws before it.
fn lane_position(plan: &Plan, id: SampleId) -> (usize, u64) {
    let order = &plan.source_of(id).order;
    let in_shared_lane = || {
        let Place { step, row } = order.locate(id.index, id.epoch)?;
        Some((0, step.checked_mul(plan.layout.batch() as u64)?.checked_add(row as u64)?))
    };
    let found = match plan.streams_per_lane() {
        1 => order.lane_of(id.index, id.epoch),
        _ => in_shared_lane(),
    };
    found.unwrap_or((0, u64::MAX / 2))
}

/// Where a sample is delivered, if none is packed or dropped before it.
fn place_of(plan: &Plan, rules: &Rules, id: SampleId) -> Option<Place> {
    let is_past = |epochs: u64| id.epoch >= epochs;
    let place = match !plan.stateful && plan.schedule.is_steady() {
        _ if plan.epochs().is_some_and(is_past) => return None,
        true => plan.sources[0].order.locate(id.index, id.epoch)?,
        false => {
            let (lane, position) = lane_position(plan, id);
            plan.timeline.locate(lane, rules.row_of(lane, plan.slot(id.source), position)?)?
        }
    };
    plan.end.is_none_or(|end| place.step < end).then_some(place)
}
