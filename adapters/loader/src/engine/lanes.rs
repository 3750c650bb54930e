//! Steps made by running each lane's mixer and packer, in order, on one thread.

use std::sync::Arc;

use parking_lot::Mutex;

use feedline_core::lane::{Lane, LaneState, Mix};
use feedline_core::{Error, Result, State};

use super::feed::{Drawn, Feed, spawn};
use super::supply::{Document, Feeds, cursors_in_turn, reload, waiting};
use super::{Draft, Engine, Reply, Shared, Tally, worker_lost};
use crate::plan::Plan;

/// The most turns of a mix's schedule to work out between two reports of progress.
const SEEK_TURNS: u64 = 1 << 14;

/// A lane, and its feed of each source.
type FedLane<T> = (Lane<Document<T>>, Vec<Feed<T>>);

struct Lanes<T, B> {
    shared: Arc<Shared<T, B>>,
    lanes: Vec<FedLane<T>>,
    /// After an error the lanes are in no state to go on from.
    failed: bool,
}

pub(super) fn start<T: Send + 'static, B: Default + Send + 'static>(
    shared: Arc<Shared<T, B>>,
) -> Result<(Box<dyn Engine<B>>, Vec<LaneState>)> {
    let plan = &shared.runtime.plan;
    let mut lanes = Lanes::new(Arc::clone(&shared))?;
    let steps = match &plan.settings.state {
        Some(state) if plan.stateful && !state.lanes().is_empty() => lanes.restore(state)?,
        // A state without lanes is from a run that skipped nothing.
        Some(state) if plan.sources.len() == 1 && plan.packer.is_none() => {
            lanes.skip_to(state.step())
        }
        _ => lanes.skip_to(plan.first_free_step()),
    };
    if plan.replays() {
        lanes.replay(&steps)?
    } else {
        lanes.seek(&steps)?
    }
    let states = lanes.states();
    Ok((Box::new(Serial { shared, lanes: Arc::new(Mutex::new(lanes)) }), states))
}

/// The rows of a packed evaluation, found by packing them.
pub(super) fn count_rows<T: Send + 'static, B: Default + Send + 'static>(
    shared: Arc<Shared<T, B>>,
) -> Result<u64> {
    let mut lanes = Lanes::new(shared)?;
    lanes.open_feeds();
    let mut rows = 0;
    for step in 0.. {
        let contents = &lanes.step(step, |_| true)?.buffers.contents;
        let filled = (0..contents.rows).filter(|&row| !contents.row(row).is_empty()).count();
        rows += filled as u64;
        if filled < contents.rows {
            break;
        }
    }
    if rows == 0 {
        let title = lanes.shared.runtime.plan.sources[0].spec.title();
        return Err(Error::new(format!("{title} keeps nothing: all samples were dropped"))
            .cure("check its filters and maps"));
    }
    Ok(rows)
}

impl<T: Send + 'static, B: Default + Send + 'static> Lanes<T, B> {
    /// This rank's lanes at step 0, with no feeds yet.
    fn new(shared: Arc<Shared<T, B>>) -> Result<Self> {
        let plan = &shared.runtime.plan;
        let mix = if plan.settings.packs_eval() { Mix::new(&[1.0])? } else { plan.mix.clone() };
        let new = |number| (Lane::new(number, mix.clone(), plan.packer.clone()), Vec::new());
        Ok(Self { lanes: plan.lanes().map(new).collect(), shared, failed: false })
    }

    /// Moves lanes that have one source and have skipped nothing to `step`, and gives their steps.
    fn skip_to(&mut self, step: u64) -> Vec<u64> {
        let rows = step.saturating_mul(self.shared.runtime.plan.layout.lane_width() as u64);
        self.lanes.iter_mut().for_each(|(lane, _)| lane.skip(rows));
        vec![step; self.lanes.len()]
    }

    fn states(&self) -> Vec<LaneState> {
        let lanes = self.lanes.iter().filter(|_| self.shared.runtime.plan.stateful);
        lanes.map(|(lane, _)| lane.state(waiting)).collect()
    }

    /// Points each lane's feeds at its cursors, and sets them going.
    fn open_feeds(&mut self) {
        let plan = &self.shared.runtime.plan;
        for (lane, feeds) in &mut self.lanes {
            let state = lane.state(waiting);
            let room =
                plan.packer.as_ref().map_or(0, |packer| packer.pool() - state.waiting().len());
            let first_step = (plan.layout.lane_width() + room / 2) as f64;
            let feed = |(slot, &cursor): (usize, &u64)| {
                Feed::new(
                    plan,
                    state.lane(),
                    slot,
                    cursor,
                    (first_step * plan.mix.share(slot)) as usize + 1,
                )
            };
            let cursors = match plan.settings.packs_eval() {
                true => cursors_in_turn(plan, state.cursors()[0]).collect(),
                false => state.cursors().to_vec(),
            };
            *feeds = cursors.iter().enumerate().map(feed).collect();
            feeds.iter_mut().for_each(|feed| feed.top_up(&self.shared));
        }
    }

    /// Moves each lane from its step in `steps` to the first step, by the schedule alone.
    fn seek(&mut self, steps: &[u64]) -> Result<()> {
        let plan = &self.shared.runtime.plan;
        let width = plan.layout.lane_width() as u64;
        let turns = |step: &u64| (plan.settings.start - step).saturating_mul(width);
        let mut left: Vec<u64> = steps.iter().map(turns).collect();
        // Whole periods take no time.
        for ((lane, _), left) in self.lanes.iter_mut().zip(&mut left) {
            lane.skip(*left - *left % plan.mix.period());
            *left %= plan.mix.period();
        }
        let most = left.iter().copied().max().unwrap_or(0);
        for done in (0..most).step_by(SEEK_TURNS as usize) {
            for ((lane, _), left) in self.lanes.iter_mut().zip(&left) {
                lane.skip(left.saturating_sub(done).min(SEEK_TURNS));
            }
            if most > SEEK_TURNS {
                self.shared.runtime.context.still_wanted()?;
                report(plan, most.min(done + SEEK_TURNS), most);
            }
        }
        self.open_feeds();
        Ok(())
    }

    /// Moves each lane from its step in `steps` to the first step, by making the rows between.
    fn replay(&mut self, steps: &[u64]) -> Result<()> {
        self.open_feeds();
        let runtime = Arc::clone(&self.shared.runtime);
        let (first, end) = (steps.iter().copied().min().unwrap_or(0), runtime.plan.settings.start);
        // Nothing follows the end of an evaluation.
        for step in
            (first..end).take_while(|_| runtime.plan.has_steps() || !runtime.plan.settings.eval)
        {
            self.step(step, |lane| steps[lane] <= step)?;
            report(&runtime.plan, step + 1 - first, end - first);
        }
        Ok(())
    }

    /// Moves each lane to the latest that `state` knows of it, and gives the steps that they are at.
    /// It reads only the documents that were waiting in the packers.
    fn restore(&mut self, state: &State) -> Result<Vec<u64>> {
        let (shared, plan) = (&self.shared, &self.shared.runtime.plan);
        let start = |number: usize| {
            let row = number * plan.layout.lane_width();
            if !plan.settings.eval && !state.rows().iter().any(|rows| rows.contains(&row)) {
                return Err(Error::new(format!(
                    "the state lacks lane {number}, which this rank takes"
                ))
                .cure("merge the states of all ranks before resuming on another world size"));
            }
            Ok(state.lane(number).map(|(step, saved)| {
                let documents = saved.waiting().to_vec();
                let queue = shared.runtime.queue_to_read(plan.is_remote());
                (step, saved, spawn(shared, queue, move |shared| reload(shared, &documents)))
            }))
        };
        let (loads, mut steps) = (plan.lanes().map(start).collect::<Result<Vec<_>>>()?, Vec::new());
        for ((lane, feeds), load) in self.lanes.iter_mut().zip(loads) {
            let Some((step, saved, load)) = load else {
                let step = plan.first_free_step();
                lane.skip(step * plan.layout.lane_width() as u64);
                steps.push(step);
                continue;
            };
            steps.push(step);
            let tally = &mut Tally::default();
            let supply = Feeds::new(shared, saved.lane(), feeds, tally);
            lane.restore(saved, &supply, || load.recv().map_err(|_| worker_lost())?)?;
        }
        Ok(steps)
    }

    /// Makes the rows of `step` in the lanes that `runs` picks, by their places on this rank.
    fn step(&mut self, step: u64, runs: impl Fn(usize) -> bool) -> Result<Draft<T, B>> {
        let (shared, mut draft, mut row) = (&self.shared, self.shared.draft(step), Vec::new());
        let plan = &shared.runtime.plan;
        let (width, real) = (plan.layout.lane_width(), plan.real_rows(step));
        let (shares_lane, splits) = (plan.settings.packs_eval(), plan.splits());
        let lanes = plan.lanes().zip(&mut self.lanes).enumerate();
        for (_, (number, (lane, feeds))) in lanes.filter(|(at, _)| runs(*at)) {
            for place in number * width..real.min((number + 1) * width) {
                lane.next_row(&mut Feeds::new(shared, number, feeds, &mut draft.tally), &mut row)?;
                if shares_lane && !plan.rows.iter().any(|rows| rows.contains(&place)) {
                    row.clear();
                    continue;
                }
                for Drawn { id, key, offset, value, .. } in row.drain(..) {
                    let Some(value) = value else { continue };
                    draft.push(id, key.as_deref(), value);
                    draft.buffers.contents.offsets.extend(splits.then_some(offset));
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

fn report(plan: &Plan, done: u64, all: u64) {
    plan.settings.on_replay.iter().for_each(|progress| progress(done, all));
}

struct Serial<T, B> {
    shared: Arc<Shared<T, B>>,
    lanes: Arc<Mutex<Lanes<T, B>>>,
}

impl<T: Send + 'static, B: Default + Send + 'static> Engine<B> for Serial<T, B> {
    fn request(&self, step: u64, reply: Reply<B>) {
        let (shared, lanes) = (Arc::clone(&self.shared), Arc::clone(&self.lanes));
        self.shared.runtime.serial.spawn(move || {
            let mut lanes = lanes.lock();
            if std::mem::replace(&mut lanes.failed, true) {
                return;
            }
            match lanes.step(step, |_| true) {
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
