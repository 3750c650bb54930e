//! Which rows of each step a rank takes, which of them are padding, and what the others hold.

use std::ops::Range;

use feedline_core::{Error, Finite, Layout, Order, Remainder, Result, SampleId};

use super::{Plan, PlannedSource};
use crate::World;

/// Adjacent rows of a rank's batch, of which the first hold adjacent samples and the rest padding.
pub(crate) struct RowRun {
    first: First,
    pub(crate) real: usize,
    pub(crate) padding: usize,
}

/// Where the first row of a [`RowRun`] lies in the order.
enum First {
    Place { step: u64, row: usize },
    Lane { lane: usize, cursor: u64 },
}

impl Plan {
    /// The steps that `epochs` epochs of `order` take, if the last step is padded.
    pub(super) fn padded_steps(&self, order: &Order, epochs: u64) -> u64 {
        self.timeline.steps(order.finite(epochs, Remainder::Pad), Remainder::Pad)
    }

    /// Works out the rows and the lanes of `world`, which must have a part of each batch to come.
    pub(super) fn take_rows(&mut self, world: &World) -> Result<()> {
        let (start, end) = (self.settings.start, self.end.unwrap_or(u64::MAX));
        let first = self.timeline.batch(start);
        self.rows = world.rows(Layout::new(first)?)?;
        let (world, mut lanes) = (world.starting_with(first), Vec::new());
        for batch in self.timeline.batches(start..end) {
            let rows = world.rows(Layout::new(batch)?).map_err(|it| it.context("a later phase"))?;
            lanes.extend(rows.iter().flat_map(|rows| self.timeline.lanes_of(rows, batch)));
            lanes.sort_unstable();
            lanes.dedup();
        }
        self.lanes = lanes;
        Ok(())
    }

    /// The rows of the global batch at the run's first step.
    pub(crate) fn first_batch(&self) -> usize {
        self.timeline.batch(self.settings.start)
    }

    /// This rank's rows of a global batch of this size.
    pub(crate) fn rows_of_batch(&self, batch: usize) -> impl Iterator<Item = Range<usize>> {
        let first = self.first_batch() as u64;
        let scale = move |row: usize| (row as u64 * batch as u64 / first) as usize;
        self.rows.iter().map(move |rows| scale(rows.start)..scale(rows.end))
    }

    /// The number of this rank's rows in the run's largest batch.
    pub(crate) fn max_local_rows(&self) -> usize {
        let batches = self.timeline.batches(self.settings.start..self.end.unwrap_or(u64::MAX));
        self.rows_of_batch(batches.max().unwrap_or(0)).map(|rows| rows.len()).sum()
    }

    /// Whether a last batch leaves out its padding.
    pub(crate) fn is_short(&self) -> bool {
        self.settings.remainder == Remainder::Short && !self.settings.eval
    }

    /// The rows of this rank's batch at `step`, padding included.
    pub(crate) fn local_rows(&self, step: u64) -> usize {
        match self.is_short() {
            true => self.row_runs(step).iter().map(|run| run.real).sum(),
            false => self.rows_of_batch(self.timeline.batch(step)).map(|rows| rows.len()).sum(),
        }
    }

    /// How many rows `lane` makes before its padding starts.
    pub(crate) fn real_rows(&self, lane: usize) -> u64 {
        self.finite.map_or(u64::MAX, |finite| finite.lane_rows(self.timeline.layout(), lane))
    }

    /// The rows of all ranks before `step` that lie past `finite`.
    pub(crate) fn padding_before(&self, finite: Finite, step: u64) -> usize {
        let (layout, turns) = (self.timeline.layout(), self.timeline.turns_before(step));
        let padding = |lane| {
            self.timeline.rows_in(lane, turns).saturating_sub(finite.lane_rows(layout, lane))
        };
        (0..layout.lanes())
            .map(padding)
            .fold(0, u64::saturating_add)
            .try_into()
            .unwrap_or(usize::MAX)
    }

    /// See [`Loader::epoch_end`](crate::Loader::epoch_end).
    pub(crate) fn epoch_end(&self, step: u64) -> Result<u64> {
        let end = self.end.unwrap_or(u64::MAX);
        let source = match &self.sources[..] {
            _ if self.settings.eval => return Ok(end),
            [source] if !source.config.filters => source,
            _ => {
                let problem = "a mix, a filter or packing has no step at which an epoch ends";
                return Err(Error::new(problem).cure("count steps"));
            }
        };
        let steps = |epochs| self.padded_steps(&source.order, epochs);
        Ok(steps(least_epochs(|epochs| steps(epochs) > step)).min(end))
    }

    /// This rank's rows at `step`, in a run whose lanes have no state.
    pub(crate) fn row_runs(&self, step: u64) -> Vec<RowRun> {
        let (timeline, mut runs) = (&self.timeline, Vec::new());
        for rows in self.rows_of_batch(timeline.batch(step)) {
            if let Some(step) = timeline.order_step(step) {
                let end = self.finite.map_or(rows.end, |finite| finite.real_rows(step));
                let real = end.clamp(rows.start, rows.end) - rows.start;
                let first = First::Place { step, row: rows.start };
                runs.push(RowRun { first, real, padding: rows.len() - real });
                continue;
            }
            for lane in timeline.lanes_of(&rows, timeline.batch(step)) {
                let own = timeline.batch_rows(lane, step);
                let shared = own.start.max(rows.start)..own.end.min(rows.end);
                let cursor =
                    timeline.lane_rows(lane, step).start + (shared.start - own.start) as u64;
                let real =
                    self.real_rows(lane).saturating_sub(cursor).min(shared.len() as u64) as usize;
                runs.push(RowRun {
                    first: First::Lane { lane, cursor },
                    real,
                    padding: shared.len() - real,
                });
            }
        }
        runs
    }

    /// Whether each of this rank's rows at `step` holds a sample, if padding comes before any that does.
    pub(crate) fn gaps(&self, step: u64) -> Option<Vec<bool>> {
        if self.finite.is_none() || self.schedule.is_steady() || self.is_short() {
            return None;
        }
        let mut mask = Vec::new();
        for RowRun { real, padding, .. } in self.row_runs(step) {
            mask.extend((0..real + padding).map(|row| row < real));
        }
        (!mask.is_sorted_by(|a, b| a >= b)).then_some(mask)
    }

    /// Appends the samples of this rank's rows at `step`, in a run whose lanes have no state.
    pub(crate) fn ids(&self, step: u64, ids: &mut Vec<SampleId>) {
        for RowRun { first, real, .. } in self.row_runs(step).into_iter().filter(|run| run.real > 0)
        {
            let order = &self.sources[0].order;
            match first {
                First::Lane { lane, cursor } => order.extend_lane(lane, cursor, real, ids),
                First::Place { step, row } if self.sources.len() == 1 => {
                    order.extend(step, row, real, ids)
                }
                First::Place { step, row } => {
                    self.ids_in_turn(step * self.layout.batch() as u64 + row as u64, real, ids);
                }
            }
        }
    }

    /// The evaluation of a mix has its sources one after the other.
    fn ids_in_turn(&self, first: u64, count: usize, ids: &mut Vec<SampleId>) {
        let mut start = 0;
        for PlannedSource { config, .. } in &self.sources {
            let end = (first + count as u64).saturating_sub(start).min(config.info.samples());
            let id = |index| SampleId { source: config.number, epoch: 0, index };
            ids.extend((first.saturating_sub(start)..end).map(id));
            start += config.info.samples();
        }
    }

    /// How many of an order's streams each lane draws from: all, if a shared lane keeps them.
    pub(crate) fn streams_per_lane(&self) -> usize {
        self.layout.lanes() / self.timeline.layout().lanes()
    }

    /// The number of each order's streams that this rank reads.
    pub(crate) fn streams(&self) -> usize {
        self.lanes.len() * self.streams_per_lane()
    }

    /// Which of a lane's streams has its position number `cursor`.
    pub(crate) fn stream_of(&self, cursor: u64) -> usize {
        match self.streams_per_lane() {
            1 => 0,
            _ => (cursor % self.layout.batch() as u64) as usize / self.layout.lane_width(),
        }
    }

    /// How many of a lane's first `cursor` positions are in its stream number `stream`.
    pub(crate) fn stream_cursor(&self, stream: usize, cursor: u64) -> u64 {
        match self.streams_per_lane() {
            1 => cursor,
            _ => Finite::new(cursor, 1, self.layout, Remainder::Pad).lane_rows(self.layout, stream),
        }
    }

    /// The number of positions that the run uses of a stream of a source, where that is known
    /// beforehand.
    pub(crate) fn stream_end(&self, stream: usize, slot: usize) -> u64 {
        if let Some(epochs) = self.epochs().filter(|_| self.settings.packs_passes()) {
            return self.sources[slot]
                .order
                .finite(epochs, Remainder::Pad)
                .lane_rows(self.layout, stream);
        }
        let Some(end) = self.end.filter(|_| !self.stateful) else { return u64::MAX };
        self.timeline.rows_in(stream, self.timeline.turns_before(end)).min(self.real_rows(stream))
    }
}

/// The least number of epochs that is `enough`. Any larger number must be enough too.
pub(super) fn least_epochs(enough: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, u64::MAX);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if enough(middle) { (low, middle) } else { (middle + 1, high) };
    }
    low
}
