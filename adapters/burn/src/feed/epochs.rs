//! Which steps make up each of burn's epochs, and which rows each device takes.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Description, PhaseDescription, World};

/// A feed's steps, cut into epochs. They count on from one pass of an evaluation to the next.
#[derive(Clone, Debug)]
pub(crate) struct Epochs {
    description: Arc<Description>,
    length: Length,
    samples: u128,
}

/// The length of an epoch.
#[derive(Clone, Copy, Debug)]
enum Length {
    Steps(u64),
    /// Positions of the global stream, which are never fewer than a batch.
    Positions(u128),
}

impl Epochs {
    pub(crate) fn new(description: Arc<Description>, steps: Option<u64>) -> Result<Self> {
        let batch = description.timeline.batches(0..u64::MAX).max().unwrap_or(1) as u128;
        let samples =
            description.sources.iter().map(|one| u128::from(one.info.samples())).sum::<u128>();
        let length = match description.end.filter(|_| description.eval).or(steps) {
            Some(0) => return Err(Error::new("an epoch must have at least one step")),
            Some(steps) => Length::Steps(steps),
            None => Length::Positions(samples.max(batch)),
        };
        Ok(Self { description, length, samples })
    }

    /// The rows of the first batch.
    fn batch(&self) -> u128 {
        self.description.layout.batch() as u128
    }

    /// This process's share of the rows of the first batch.
    pub(crate) fn rows(&self) -> usize {
        self.description.rows.iter().map(Range::len).sum()
    }

    /// Whether each epoch is the same finite pass.
    pub(crate) fn are_passes(&self) -> bool {
        self.description.eval
    }

    /// Whether some batches hold samples of two epochs.
    pub(crate) fn straddle(&self) -> bool {
        let positions = match self.length {
            Length::Steps(steps) => u128::from(steps) * self.batch(),
            Length::Positions(positions) => positions,
        };
        !positions.is_multiple_of(self.batch()) || self.samples < positions
    }

    /// The step before which the pipeline ends, if it does.
    pub(crate) fn end(&self) -> Option<u64> {
        self.description.end.filter(|_| !self.are_passes())
    }

    /// The steps that `epochs` epochs take, if the pipeline lasts. A batch belongs to the epoch of
    /// its first row.
    pub(crate) fn steps_in(&self, epochs: u64) -> u64 {
        match self.length {
            Length::Steps(steps) => steps.saturating_mul(epochs),
            Length::Positions(positions) => {
                self.description.timeline.first_step_from(positions.saturating_mul(epochs.into()))
            }
        }
    }

    /// The epoch of `step`, from 0.
    pub(crate) fn of(&self, step: u64) -> u64 {
        match self.length {
            Length::Steps(steps) => step / steps,
            Length::Positions(all) => (self.description.timeline.turns(step).start / all) as u64,
        }
    }

    /// The steps of the epoch of `step`.
    pub(crate) fn around(&self, step: u64) -> Range<u64> {
        let epoch = self.of(step);
        let end = self.steps_in(epoch.saturating_add(1));
        self.steps_in(epoch)..end.min(self.end().unwrap_or(u64::MAX))
    }

    /// The loader's own number for `step`.
    pub(crate) fn loader_step(&self, step: u64) -> u64 {
        if self.are_passes() { step - self.around(step).start } else { step }
    }

    /// This process's rows in `steps`, which begin an epoch, without a pass's padding.
    pub(crate) fn items(&self, steps: Range<u64>) -> usize {
        let Description { phases, rows, eval_rows, .. } = &*self.description;
        let ends = phases[1..].iter().map(|phase| phase.from_step).chain([u64::MAX]);
        let in_phase = |(phase, end): (&PhaseDescription, u64)| {
            let count = steps.end.min(end).saturating_sub(steps.start.max(phase.from_step));
            u128::from(count) * phase.batch as u128
        };
        let positions: u128 = phases.iter().zip(ends).map(in_phase).sum();
        let items = match eval_rows.map(|all| positions.min(all.into())) {
            None => positions * self.rows() as u128 / self.batch(),
            Some(real) => {
                let rest = (real % self.batch()) as usize;
                let in_last: usize =
                    rows.iter().map(|it| it.end.min(rest).saturating_sub(it.start)).sum();
                real / self.batch() * self.rows() as u128 + in_last as u128
            }
        };
        items.try_into().unwrap_or(usize::MAX)
    }

    /// This process's rows in the first epoch.
    pub(crate) fn num_items(&self) -> usize {
        self.items(self.around(0))
    }

    /// The world that takes the same share of each batch's rows as `items` is of an epoch's.
    pub(crate) fn share(&self, items: Range<usize>) -> Result<World> {
        let rows: Vec<usize> = self.description.rows.iter().cloned().flatten().collect();
        let all = self.num_items().max(1) as u128;
        let row = |item: usize| ((item as u128 * rows.len() as u128 + all / 2) / all) as usize;
        let share = rows.get(row(items.start)..row(items.end)).unwrap_or_default();
        if share.is_empty() {
            let problem = format!("a batch of {} rows leaves a device with none", rows.len());
            return Err(Error::new(problem)
                .cure("the batch size is that of all devices together; make it their multiple"));
        }
        let world = self.description.world.clone().with_rows(share.iter().map(|&row| row..row + 1));
        Ok(world.of_batch(self.description.layout.batch()))
    }
}
