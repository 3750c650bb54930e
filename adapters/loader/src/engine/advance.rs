//! Moving the lanes on without delivering their rows: by the schedule alone, or by a replay.

use std::sync::Arc;

use feedline_core::Result;

use super::lanes::{Lanes, RunningLane};
use super::runtime::Runtime;
use super::tally::Tally;

/// The most turns of a mix's schedule to work out between two reports of progress.
const SEEK_TURNS: u64 = 1 << 14;

impl<T: Send + 'static> Lanes<T> {
    /// Moves each lane on to where it is after `turns` turns of the timeline.
    pub(super) fn advance(&mut self, turns: u128, progress: impl Fn(u64, u64)) -> Result<()> {
        let plan = &self.sources.runtime.plan;
        let selective = plan.first_selective_step().map(|step| plan.timeline.turns_before(step));
        self.seek(selective.map_or(turns, |first| first.min(turns)), &progress)?;
        self.replay(turns, &progress)
    }

    /// Moves on by the schedule alone, which reads nothing.
    pub(super) fn seek(&mut self, turns: u128, progress: impl Fn(u64, u64)) -> Result<()> {
        let Runtime { plan, context, .. } = &*self.sources.runtime;
        let target = |lane: &RunningLane<T>| plan.timeline.rows_in(lane.number, turns);
        let total = self.lanes.iter().map(|lane| lane.machine.seek_cost(target(lane))).max();
        let (total, mut done) = (total.unwrap_or(0), 0);
        while self.lanes.iter().any(|lane| lane.machine.row() < target(lane)) {
            for lane in &mut self.lanes {
                lane.machine.seek(target(lane), SEEK_TURNS);
                lane.readers.stop_all();
            }
            (self.phase, done) = (None, total.min(done + SEEK_TURNS));
            if total > SEEK_TURNS {
                context.cancel.still_wanted()?;
                progress(done, total);
            }
        }
        Ok(())
    }

    /// Moves on by making the rows between. The lanes keep in step, since they may share windows.
    fn replay(&mut self, turns: u128, progress: impl Fn(u64, u64)) -> Result<()> {
        let sources = Arc::clone(&self.sources);
        let (plan, timeline) = (&sources.runtime.plan, &sources.runtime.plan.timeline);
        let (lanes, batch) = (timeline.layout().lanes() as u128, timeline.layout().batch() as u128);
        let end = |lane: &RunningLane<T>, turns| {
            timeline.rows_in(lane.number, turns).min(plan.real_rows(lane.number))
        };
        let behind = self.lanes.iter().filter(|lane| lane.machine.row() < end(lane, turns));
        let Some(first) = behind.map(|lane| u128::from(lane.machine.row()) * lanes).min() else {
            return Ok(());
        };
        let (rounds, mut row) = ((turns - first).div_ceil(batch) as u64, Vec::new());
        for round in 0..rounds {
            let (from, mut tally) = (first + u128::from(round) * batch, Tally::default());
            let phases = &plan.schedule.phases;
            self.start_readers(
                phases.partition_point(|it| timeline.turns_before(it.from_step) <= from) - 1,
            );
            for lane in &mut self.lanes {
                while lane.machine.row() < end(lane, turns.min(from + batch)) {
                    lane.next_row(&sources, &mut tally, &mut row)?;
                    row.clear();
                }
                lane.readers.end_step();
            }
            sources.runtime.context.cancel.still_wanted()?;
            progress(round + 1, rounds);
        }
        Ok(())
    }
}
