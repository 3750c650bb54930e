//! Steps made by running each lane's mixer and packer, in order, on one thread.

use std::sync::{Arc, Mutex};

use feedline_core::lane::{Lane, LaneState, Supply};
use feedline_core::{Error, Result, SampleId};

use super::feed::{Drawn, Feed, spawn, unpack};
use super::{Draft, Engine, Reply, Shared, Tally, worker_lost};
use crate::plan::Plan;
use crate::pool::lock;

/// The most turns of a mix's schedule to work out between two reports of progress.
const SEEK_TURNS: u64 = 1 << 14;

/// A lane's document. In a finite run a dropped sample keeps its row, with no value.
type Document<T> = Drawn<Option<T>>;
/// A lane, and its feed of each source.
type FedLane<T> = (Lane<Document<T>>, Vec<Feed<T>>);

struct Lanes<T, B> {
    shared: Arc<Shared<T, B>>,
    lanes: Vec<FedLane<T>>,
    /// After an error the lanes are in no state to go on from.
    failed: bool,
}

/// One lane's feeds, lent to its state machine.
struct Feeds<'a, T, B> {
    shared: &'a Arc<Shared<T, B>>,
    feeds: &'a mut [Feed<T>],
    tally: &'a mut Tally,
    lane: usize,
    dropped_in_a_row: u64,
}

impl<T: Send + 'static, B: Default + Send + 'static> Supply for Feeds<'_, T, B> {
    type Document = Document<T>;

    fn draw(&mut self, slot: usize, _cursor: u64) -> Result<Option<Document<T>>> {
        let plan = &self.shared.runtime.plan;
        let source = &plan.sources[slot];
        let Drawn { id, asked, key, value } = self.feeds[slot].pop(self.shared)?;
        let value = self.tally.admit(&source.spec, id, value)?;
        if value.is_some() || !plan.stateful {
            self.dropped_in_a_row = 0;
            return Ok(Some(Drawn { id, asked, key, value }));
        }
        self.dropped_in_a_row += 1;
        if self.dropped_in_a_row < source.patience() {
            return Ok(None);
        }
        let (title, lane, count) = (source.spec.title(), self.lane, self.dropped_in_a_row);
        let error = Error::new(format!(
            "{title} keeps nothing: lane {lane} dropped {count} samples in a row"
        ));
        Err(match self.tally.skipped.last() {
            Some((_, last)) => error.cure(format!("the last error was in {last}")),
            None => error.cure("check its filters, and that its samples have the fields required"),
        })
    }

    fn length(&self, document: &Document<T>, key: usize) -> usize {
        document.value.as_ref().map_or(0, |value| (self.shared.recipe.length)(value, key))
    }
}

pub(super) fn start<T: Send + 'static, B: Default + Send + 'static>(
    shared: Arc<Shared<T, B>>,
) -> Result<(Box<dyn Engine<B>>, Vec<LaneState>)> {
    let runtime = Arc::clone(&shared.runtime);
    let plan = &runtime.plan;
    let new = |number| (Lane::new(number, plan.mix.clone(), plan.packer.clone()), Vec::new());
    let mut lanes = Lanes {
        shared: Arc::clone(&shared),
        lanes: plan.lanes().map(new).collect(),
        failed: false,
    };
    match plan.settings.state.as_ref().filter(|state| plan.stateful && !state.lanes().is_empty()) {
        Some(state) => lanes.restore(state.lanes())?,
        // A state without lanes is from a run that skipped nothing.
        None if plan.replays() && plan.settings.state.is_none() => lanes.replay()?,
        None => lanes.seek(),
    }
    let states = lanes.states();
    Ok((Box::new(Serial { shared, lanes: Arc::new(Mutex::new(lanes)) }), states))
}

impl<T: Send + 'static, B: Default + Send + 'static> Lanes<T, B> {
    fn states(&self) -> Vec<LaneState> {
        let lanes = self.lanes.iter().filter(|_| self.shared.runtime.plan.stateful);
        lanes.map(|(lane, _)| lane.state(|document| document.asked)).collect()
    }

    /// Points each lane's feeds at its cursors, and sets them going.
    fn open_feeds(&mut self) {
        let plan = &self.shared.runtime.plan;
        for (lane, feeds) in &mut self.lanes {
            let state = lane.state(|document| document.asked);
            let room =
                plan.packer.as_ref().map_or(0, |packer| packer.pool() - state.waiting().len());
            let first_step = (plan.layout.lane_width() + room / 2) as f64;
            let feed = |(slot, &cursor): (usize, &u64)| {
                Feed::new(
                    state.lane(),
                    slot,
                    cursor,
                    (first_step * plan.mix.share(slot)) as usize + 1,
                )
            };
            *feeds = state.cursors().iter().enumerate().map(feed).collect();
            feeds.iter_mut().for_each(|feed| feed.top_up(&self.shared));
        }
    }

    /// Moves to the first step by the schedule alone.
    fn seek(&mut self) {
        let plan = &self.shared.runtime.plan;
        let turns = plan.settings.start.saturating_mul(plan.layout.lane_width() as u64);
        let mut done = turns - turns % plan.mix.period();
        self.lanes.iter_mut().for_each(|(lane, _)| lane.skip(done));
        while done < turns {
            let more = (turns - done).min(SEEK_TURNS);
            self.lanes.iter_mut().for_each(|(lane, _)| lane.skip(more));
            done += more;
            if more == SEEK_TURNS || done == turns && turns % plan.mix.period() > SEEK_TURNS {
                report(plan, done / plan.layout.lane_width() as u64);
            }
        }
        self.open_feeds();
    }

    /// Moves to the first step by making the steps before it, all but their collation.
    fn replay(&mut self) -> Result<()> {
        self.open_feeds();
        let runtime = Arc::clone(&self.shared.runtime);
        for step in 0..runtime.plan.settings.start {
            self.step(step)?;
            report(&runtime.plan, step + 1);
        }
        Ok(())
    }

    /// Moves to a checkpoint, reading only the documents that were waiting in the packers.
    fn restore(&mut self, states: &[LaneState]) -> Result<()> {
        let shared = &self.shared;
        let start = |number: usize| {
            let Some(state) = states.iter().find(|state| state.lane() == number) else {
                return Err(Error::new(format!(
                    "the state lacks lane {number}, which this rank takes"
                ))
                .cure("merge the states of all ranks before resuming on another world size"));
            };
            let waiting = state.waiting().to_vec();
            Ok((state, spawn(shared, move |shared| reload(shared, &waiting))))
        };
        let loads = shared.runtime.plan.lanes().map(start).collect::<Result<Vec<_>>>()?;
        for ((lane, feeds), (state, load)) in self.lanes.iter_mut().zip(loads) {
            let tally = &mut Tally::default();
            let supply = Feeds { shared, feeds, tally, lane: state.lane(), dropped_in_a_row: 0 };
            lane.restore(state, &supply, || load.recv().map_err(|_| worker_lost())?)?;
        }
        self.open_feeds();
        Ok(())
    }

    fn step(&mut self, step: u64) -> Result<Draft<T, B>> {
        let (shared, mut draft, mut row) = (&self.shared, self.shared.draft(step), Vec::new());
        let plan = &shared.runtime.plan;
        let (width, real) = (plan.layout.lane_width(), plan.real_rows(step));
        for (number, (lane, feeds)) in plan.lanes().zip(&mut self.lanes) {
            for _ in number * width..real.min((number + 1) * width) {
                let tally = &mut draft.tally;
                lane.next_row(
                    &mut Feeds { shared, feeds, tally, lane: number, dropped_in_a_row: 0 },
                    &mut row,
                )?;
                for Drawn { id, key, value, .. } in row.drain(..) {
                    value.into_iter().for_each(|value| draft.push(id, key.as_deref(), value));
                }
                draft.end_row();
            }
            for feed in feeds {
                feed.end_step();
                feed.top_up(shared);
            }
        }
        Ok(draft)
    }
}

fn report(plan: &Plan, step: u64) {
    plan.settings.on_replay.iter().for_each(|progress| progress(step, plan.settings.start));
}

/// Reads a packer's waiting documents again, in storage order for the sake of sequential sources.
fn reload<T: Send + 'static, B: Default + Send + 'static>(
    shared: &Shared<T, B>,
    waiting: &[SampleId],
) -> Result<Vec<Document<T>>> {
    let plan = &shared.runtime.plan;
    let exists = |id: &SampleId| {
        let source = plan.sources.get(plan.slot(id.source));
        source.is_some_and(|one| one.spec.number == id.source && id.index < one.order.samples())
    };
    if !waiting.iter().all(exists) {
        return Err(Error::new("the state names a waiting document that the data does not have"));
    }
    let mut order: Vec<usize> = (0..waiting.len()).collect();
    order.sort_by_key(|&at| waiting[at]);
    let ids: Vec<SampleId> = order.iter().map(|&at| waiting[at]).collect();
    let drawn = shared.load(&ids)?.into_iter().flat_map(|chunk| unpack(chunk, plan.settings.keys));

    let mut documents = Vec::new();
    for (at, Drawn { id, asked, key, value }) in order.into_iter().zip(drawn) {
        let spec = &plan.sources[plan.slot(id.source)].spec;
        let Some(value) = Tally::default().admit(spec, id, value)? else {
            let (index, title) = (id.index, spec.title());
            return Err(Error::new(format!(
                "sample {index} of {title} was waiting to be packed, but is now dropped"
            ))
            .cure("resume with the filters and maps that the checkpoint was saved with"));
        };
        documents.push((at, Drawn { id, asked, key, value: Some(value) }));
    }
    documents.sort_by_key(|(at, _)| *at);
    Ok(documents.into_iter().map(|(_, document)| document).collect())
}

struct Serial<T, B> {
    shared: Arc<Shared<T, B>>,
    lanes: Arc<Mutex<Lanes<T, B>>>,
}

impl<T: Send + 'static, B: Default + Send + 'static> Engine<B> for Serial<T, B> {
    fn request(&self, step: u64, reply: Reply<B>) {
        let (shared, lanes) = (Arc::clone(&self.shared), Arc::clone(&self.lanes));
        self.shared.runtime.serial.spawn(move || {
            let mut lanes = lock(&lanes);
            if std::mem::replace(&mut lanes.failed, true) {
                return;
            }
            match lanes.step(step) {
                Ok(mut draft) => {
                    (draft.tally.lanes, lanes.failed) = (lanes.states(), false);
                    let collate = move || shared.deliver(&reply, shared.collate(step, draft));
                    lanes.shared.runtime.workers.spawn_first(collate);
                }
                Err(error) => shared.deliver(&reply, Err(error)),
            }
        });
    }
}
