//! Steps made by running each lane's mixer and packer, in order, on one thread.

use std::sync::Arc;

use feedline_core::Result;
use feedline_core::lane::{Lane, LaneState, Mix};
use parking_lot::Mutex;

use super::collate::{Collator, Draft, Engine};
use super::document::Document;
use super::lane_reader::LaneReader;
use super::sources::Sources;
use super::supply::LaneSupply;
use crate::Lease;

/// This rank's lanes.
pub(super) struct Lanes<T> {
    pub(super) sources: Arc<Sources<T>>,
    pub(super) lanes: Vec<RunningLane<T>>,
}

pub(super) struct RunningLane<T> {
    pub(super) number: usize,
    /// The step that it starts from. After a stop, the lanes of a checkpoint may differ in that.
    pub(super) first_step: u64,
    pub(super) machine: Lane<Document<T>>,
    /// One for each source.
    readers: Vec<LaneReader<T>>,
}

impl<T: Send + 'static> Lanes<T> {
    /// The lanes at step 0, with no readers yet.
    pub(super) fn new(sources: Arc<Sources<T>>) -> Result<Self> {
        let plan = &sources.runtime.plan;
        let mix = if plan.settings.packs_eval() { Mix::new(&[1.0])? } else { plan.mix.clone() };
        let new = |number| {
            let machine = Lane::new(number, mix.clone(), plan.packer.clone());
            RunningLane { number, first_step: 0, machine, readers: Vec::new() }
        };
        Ok(Self { lanes: plan.lanes().map(new).collect(), sources })
    }

    pub(super) fn states(&self) -> Vec<LaneState> {
        let lanes = self.lanes.iter().filter(|_| self.sources.runtime.plan.stateful);
        lanes.map(|lane| lane.machine.state(Document::waiting)).collect()
    }

    /// Starts each lane's readers at its cursors.
    pub(super) fn start_readers(&mut self) {
        let plan = &self.sources.runtime.plan;
        for lane in &mut self.lanes {
            let state = lane.machine.state(Document::waiting);
            let room =
                plan.packer.as_ref().map_or(0, |packer| packer.pool() - state.waiting().len());
            let in_first_step = (plan.layout.lane_width() + room / 2) as f64;
            let cursors = match plan.settings.packs_eval() {
                true => plan.cursors_in_turn(state.cursors()[0]).collect(),
                false => state.cursors().to_vec(),
            };
            for (slot, cursor) in cursors.into_iter().enumerate() {
                let usual = (in_first_step * plan.mix.share(slot)) as usize + 1;
                lane.readers.push(LaneReader::start(
                    &self.sources,
                    lane.number,
                    slot,
                    cursor,
                    usual,
                ));
            }
        }
    }

    /// Adds the rows of `step` to `draft`, in the lanes that are not past it.
    fn run<B: Default>(&mut self, step: u64, mut draft: Draft<T, B>) -> Result<Draft<T, B>> {
        let (sources, plan, mut row) = (&*self.sources, &self.sources.runtime.plan, Vec::new());
        let (width, real) = (plan.layout.lane_width(), plan.real_rows(step));
        let (shares_lane, splits) = (plan.history.shared_lane, plan.splits());
        for lane in self.lanes.iter_mut().filter(|lane| lane.first_step <= step) {
            for place in lane.number * width..real.min((lane.number + 1) * width) {
                let (readers, tally) = (&mut lane.readers, &mut draft.tally);
                let mut supply =
                    LaneSupply { sources, lane: lane.number, readers, tally, dropped_in_a_row: 0 };
                lane.machine.next_row(&mut supply, &mut row)?;
                if shares_lane && !plan.rows.iter().any(|rows| rows.contains(&place)) {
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
            lane.readers.iter_mut().for_each(LaneReader::end_step);
        }
        Ok(draft)
    }

    /// Makes the rows of `step` without delivering them, and counts those that hold a sample.
    pub(super) fn dry_run(&mut self, step: u64) -> Result<usize> {
        let draft = Draft::<T, ()>::new(&self.sources.runtime.plan, step, Lease::default());
        let contents = &self.run(step, draft)?.buffers.contents;
        Ok((0..contents.rows).filter(|&row| !contents.row(row).is_empty()).count())
    }

    /// The rows of a packed evaluation, found by packing them.
    pub(super) fn count_rows(mut self) -> Result<u64> {
        let plan = &self.sources.runtime.plan;
        let (batch, mut step) = (plan.layout.batch() as u64, plan.settings.start);
        let mut rows = step * batch;
        while rows == step * batch {
            rows += self.dry_run(step)? as u64;
            step += 1;
        }
        if rows == 0 {
            let config = &self.sources.runtime.plan.sources[0].config;
            return Err(config
                .keeps_nothing("all samples were dropped")
                .cure("check its filters and maps"));
        }
        Ok(rows)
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
                let mut draft = match lanes.run(step, collator.draft(step)) {
                    Ok(draft) => draft,
                    failed => return collator.deliver(&reply, failed),
                };
                draft.tally.lanes = lanes.states();
                // This thread is the bottleneck, so a worker collates.
                let collate = move || collator.deliver(&reply, collator.collate(step, draft));
                lanes.sources.runtime.workers.spawn_first(collate);
                *shared.lock() = Some(lanes);
            });
        })
    }
}
