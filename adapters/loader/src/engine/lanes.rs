//! The rows that each lane's mixer and packer make of its samples.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::Result;
use feedline_core::lane::{Lane, LaneState};

use super::collate::Draft;
use super::document::Document;
use super::readers::Readers;
use super::sources::Sources;
use super::supply::LaneSupply;
use super::tally::Tally;
use crate::Lease;

/// This rank's lanes, or a group of them.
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

    /// Adds these lanes' rows of `step` and their states to `draft`, and counts as [`Lanes::run`].
    pub(super) fn make<B: Default>(&mut self, step: u64, draft: &mut Draft<T, B>) -> Result<usize> {
        draft.samples.reserve_exact(self.documents + self.documents / 4);
        let filled = self.run(step, draft)?;
        self.documents = draft.samples.len();
        draft.tally.lanes = self.states();
        Ok(filled)
    }

    /// The lanes in `count` groups of neighbours.
    pub(super) fn split(self, count: usize) -> impl Iterator<Item = Self> {
        let Self { sources, lanes, phase, .. } = self;
        let mut rest = lanes.into_iter();
        (1..=count).rev().map(move |groups_left| {
            let size = rest.len().div_ceil(groups_left);
            let lanes = rest.by_ref().take(size).collect();
            Self { sources: Arc::clone(&sources), lanes, phase, documents: 0 }
        })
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
}
