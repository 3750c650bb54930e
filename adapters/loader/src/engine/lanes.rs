//! Steps made by running each lane's mixer and packer, in order, on one thread.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::lane::{Lane, LaneState};
use feedline_core::{Remainder, Result};
use parking_lot::Mutex;

use super::collate::{Collator, Draft, Engine};
use super::document::Document;
use super::readers::Readers;
use super::sources::Sources;
use super::supply::LaneSupply;
use super::tally::Tally;
use crate::Lease;

/// This rank's lanes.
pub(super) struct Lanes<T> {
    pub(super) sources: Arc<Sources<T>>,
    pub(super) lanes: Vec<RunningLane<T>>,
    /// The phase for which the readers have been started.
    pub(super) phase: Option<usize>,
    /// The documents in the last step.
    documents: usize,
}

pub(super) struct RunningLane<T> {
    pub(super) number: usize,
    pub(super) machine: Lane<Document<T>>,
    pub(super) readers: Readers<T>,
}

impl<T: Send + 'static> RunningLane<T> {
    /// Appends the documents of the lane's next row to `row`.
    pub(super) fn next_row(
        &mut self,
        sources: &Sources<T>,
        tally: &mut Tally,
        row: &mut Vec<Document<T>>,
    ) -> Result<()> {
        let mut supply = LaneSupply::new(sources, self.number, &mut self.readers, tally);
        self.machine.next_row(&mut supply, row)
    }
}

impl<T: Send + 'static> Lanes<T> {
    /// The lanes at step 0, with no readers yet.
    pub(super) fn new(sources: Arc<Sources<T>>) -> Result<Self> {
        let plan = &sources.runtime.plan;
        let rules = plan.rules()?;
        let new = |&number: &usize| RunningLane {
            number,
            machine: Lane::new(number, Arc::clone(&rules)),
            readers: Readers::new(&sources, number),
        };
        Ok(Self { lanes: plan.lanes.iter().map(new).collect(), phase: None, documents: 0, sources })
    }

    pub(super) fn states(&self) -> Vec<LaneState> {
        let lanes = self.lanes.iter().filter(|_| self.sources.runtime.plan.stateful);
        lanes.map(|lane| lane.machine.state(Document::waiting)).collect()
    }

    /// Reads ahead in the sources that phase `number` has, and in no others.
    pub(super) fn start_readers(&mut self, number: usize) {
        if self.phase.replace(number) == Some(number) {
            return;
        }
        let plan = &self.sources.runtime.plan;
        let phase = &plan.schedule.phases[number];
        let width = phase.batch.div_ceil(plan.timeline.layout().lanes());
        for (slot, source) in plan.sources.iter().enumerate() {
            let pool = source.packer.as_ref().map_or(0, |packer| packer.pool());
            let share = phase.share(slot);
            for RunningLane { machine, readers, .. } in &mut self.lanes {
                let to_fill = if machine.cursor(slot) == 0 { pool / 2 } else { 0 };
                let usual = ((width + to_fill) as f64 * share) as usize + 1;
                match phase.weights[slot] > 0.0 {
                    true => readers.start(slot, machine.cursor(slot), usual),
                    false => readers.stop(slot),
                }
            }
        }
    }

    /// Adds this rank's rows of `step` to `draft`, and counts the rows of its lanes that hold a sample.
    fn run<B: Default>(&mut self, step: u64, draft: &mut Draft<T, B>) -> Result<usize> {
        let sources = Arc::clone(&self.sources);
        let (plan, timeline) = (&sources.runtime.plan, &sources.runtime.plan.timeline);
        let phase = plan.schedule.number_at(step);
        if plan.schedule.phases[phase].from_step == step {
            self.advance(timeline.turns(step).start, |_, _| ())?;
        }
        self.start_readers(phase);
        let own: Vec<Range<usize>> = plan.rows_of_batch(timeline.batch(step)).collect();
        let (splits, is_short, mut row, mut filled) =
            (plan.splits(), plan.is_short(), Vec::new(), 0);
        for lane in &mut self.lanes {
            let (places, real) =
                (timeline.batch_rows(lane.number, step), plan.real_rows(lane.number));
            for (place, number) in places.zip(timeline.lane_rows(lane.number, step)) {
                if number < real {
                    lane.next_row(&sources, &mut draft.tally, &mut row)?;
                }
                filled += usize::from(!row.is_empty());
                if is_short && row.is_empty() || !own.iter().any(|rows| rows.contains(&place)) {
                    row.clear();
                    continue;
                }
                for Document { id, key, offset, value, .. } in row.drain(..) {
                    let Ok(value) = value else { continue };
                    draft.push(id, key.as_ref().map(|(keys, at)| keys.get(*at)), value);
                    draft.buffers.contents.offsets.extend(splits.then_some(offset));
                }
                draft.end_row();
            }
            lane.readers.end_step();
        }
        draft.buffers.contents.rows = draft.buffers.contents.ends.len();
        Ok(filled)
    }

    /// As [`Lanes::run`], but marks the step that lies past the end of a packed run by epochs.
    fn make<B: Default>(&mut self, step: u64, mut draft: Draft<T, B>) -> Result<Draft<T, B>> {
        draft.samples.reserve_exact(self.documents + self.documents / 4);
        let filled = self.run(step, &mut draft)?;
        self.documents = draft.samples.len();
        let plan = &self.sources.runtime.plan;
        if plan.settings.packs_epochs() {
            if filled == 0 && plan.timeline.turns(step).start == 0 && plan.epochs() != Some(0) {
                return Err(plan.sources[0].config.drops_all());
            }
            let drops_rest = plan.settings.remainder == Remainder::Drop;
            draft.tally.is_past_end =
                filled < if drops_rest { plan.timeline.batch(step) } else { 1 };
        }
        draft.tally.lanes = self.states();
        Ok(draft)
    }

    /// The rows of a packed evaluation, found by packing them.
    pub(super) fn count_rows(mut self) -> Result<u64> {
        let runtime = Arc::clone(&self.sources.runtime);
        let plan = &runtime.plan;
        let (batch, mut step) = (plan.layout.batch() as u64, plan.settings.start);
        let mut rows = step * batch;
        while rows == step * batch {
            rows += self.run(step, &mut Draft::<T, ()>::new(plan, step, Lease::default()))? as u64;
            step += 1;
        }
        if rows == 0 { Err(plan.sources[0].config.drops_all()) } else { Ok(rows) }
    }

    pub(super) fn into_engine<B: Default + Send + 'static>(
        self,
        collator: Arc<Collator<T, B>>,
    ) -> Engine<B> {
        let runtime = Arc::clone(&self.sources.runtime);
        let shared = Arc::new(Mutex::new(Some(self)));
        Box::new(move |step, reply| {
            let (collator, shared) = (Arc::clone(&collator), Arc::clone(&shared));
            runtime.serial.spawn(move || {
                // The lanes are put back only after a step that succeeds.
                let Some(mut lanes) = shared.lock().take() else { return };
                let draft = match lanes.make(step, collator.draft(step)) {
                    Ok(draft) if !draft.tally.is_past_end => draft,
                    last => return collator.deliver(&reply, last),
                };
                // This thread is the bottleneck, so a worker collates.
                let collate = move || collator.deliver(&reply, collator.collate(step, draft));
                lanes.sources.runtime.workers.spawn_first(collate);
                *shared.lock() = Some(lanes);
            });
        })
    }
}
