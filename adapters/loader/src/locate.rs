//! Where a sample comes up.

use feedline_core::{Error, Place, Remainder, Result, SampleId};

use crate::plan::Plan;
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

        // Where each source's own order puts the sample, before any mix or filter.
        let mut sightings = Vec::new();
        let mut known = false;
        for (slot, source) in plan.sources.iter().enumerate() {
            let own_key = match &source.config.name {
                Some(name) => key.strip_prefix(name.as_str()).and_then(|key| key.strip_prefix(':')),
                None => Some(key),
            };
            for index in own_key.map_or(Ok(Vec::new()), |key| self.recipe.find(slot, key))? {
                known = true;
                sightings.extend((0..epochs).map_while(|epoch| {
                    let id = SampleId { source: source.config.number, epoch, index };
                    Some(Sighting { place: source.order.locate(index, epoch)?, id })
                }));
            }
        }
        if !known {
            return Err(Error::new(format!("no sample has the key {key}"))
                .cure("give a key as a batch has it, such as shard-003.tar/000417"));
        }
        if plan.replays() {
            let free = plan.first_free_step();
            let (masked, due): (Vec<_>, Vec<_>) =
                sightings.into_iter().partition(|one| one.place.step < free);
            sightings = [whole.kept(masked)?, whole.replay(&plan, &due)?].concat();
        } else if let Some(end) = plan.end {
            let wanted = |one: &Sighting| one.place.row < plan.real_rows(one.place.step);
            sightings.retain(|one| one.place.step < end && wanted(one));
            if plan.sources[0].config.selects() {
                sightings = whole.kept(sightings)?;
            }
        } else if plan.stateful {
            sightings = sightings.iter().filter_map(|one| in_mix(&plan, one)).collect();
        }
        sightings.retain(|one| one.place.step >= first);
        sightings.sort();
        Ok(sightings)
    }

    /// Those of `due` whose rows a finite run does not mask.
    fn kept(&self, due: Vec<Sighting>) -> Result<Vec<Sighting>> {
        let mut kept = Vec::new();
        for one in due {
            let step = self.clone().epochs(one.id.epoch + 1).remainder(Remainder::Pad);
            let step = step.from_step(one.place.step).steps(one.place.step + 1);
            let batch = step.start(World::single())?.next().transpose()?;
            kept.extend(batch.filter(|batch| batch.ids().contains(&one.id)).map(|_| one));
        }
        Ok(kept)
    }

    /// Runs the pipeline until every one of `due` has been delivered or dropped.
    fn replay(&self, plan: &Plan, due: &[Sighting]) -> Result<Vec<Sighting>> {
        let total = due.iter().map(|one| lane_position(plan, one).1 + 1).max().unwrap_or(0);
        let (mut due, mut found) = (due.to_vec(), Vec::new());
        let mut loader = self.start(World::single())?;
        while !due.is_empty()
            && let Some(batch) = loader.next()
        {
            let (batch, state) = (batch?, loader.state());
            for row in 0..batch.rows() {
                let place = Place { step: batch.step(), row };
                let ids = batch.ids()[batch.row(row)]
                    .iter()
                    .filter(|id| due.iter().any(|one| one.id == **id));
                found.extend(ids.map(|&id| Sighting { place, id }));
            }
            let mut done = total;
            due.retain(|one| {
                let (lane, position) = lane_position(plan, one);
                let cursor = state.lanes()[lane].cursors()[plan.slot(one.id.source)];
                done = done.min(cursor);
                // Version 1 may have left it waiting in another lane.
                let mut waiting = state.lanes().iter().flat_map(|lane| lane.waiting());
                cursor <= position || waiting.any(|it| it.id == one.id)
            });
            self.settings.report_replay(done, total);
        }
        Ok(found)
    }
}

/// The lane, and the position in its stream of the sample's source.
fn lane_position(plan: &Plan, sighting: &Sighting) -> (usize, u64) {
    let id = sighting.id;
    plan.source_of(id).order.lane_of(id.index, id.epoch).unwrap_or((0, u64::MAX / 2))
}

fn in_mix(plan: &Plan, sighting: &Sighting) -> Option<Sighting> {
    let ((lane, position), width) = (lane_position(plan, sighting), plan.layout.lane_width());
    let turn = plan.mix.turn_of(lane, plan.slot(sighting.id.source), position)?;
    let place =
        Place { step: turn / width as u64, row: lane * width + (turn % width as u64) as usize };
    Some(Sighting { place, id: sighting.id })
}
