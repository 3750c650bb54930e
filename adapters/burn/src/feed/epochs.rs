//! Which steps make up each of burn's epochs, and which rows each device takes.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Description, World};

/// A feed's steps, cut into epochs. They count on from one pass of an evaluation to the next.
#[derive(Clone, Debug)]
pub(crate) struct Epochs {
    description: Arc<Description>,
    /// The positions of the global stream in one epoch, which is never less than a batch.
    positions: u128,
    samples: u128,
}

impl Epochs {
    pub(crate) fn new(description: Arc<Description>, steps: Option<u64>) -> Result<Self> {
        let batch = description.layout.batch() as u128;
        let samples =
            description.sources.iter().map(|one| u128::from(one.info.samples())).sum::<u128>();
        let positions = match description.end.filter(|_| description.eval).or(steps) {
            Some(0) => return Err(Error::new("an epoch must have at least one step")),
            Some(steps) => u128::from(steps) * batch,
            None => samples.max(batch),
        };
        Ok(Self { description, positions, samples })
    }

    fn batch(&self) -> u128 {
        self.description.layout.batch() as u128
    }

    /// This process's share of the rows of a batch.
    pub(crate) fn rows(&self) -> usize {
        self.description.rows.iter().map(Range::len).sum()
    }

    /// Whether each epoch is the same finite pass.
    pub(crate) fn are_passes(&self) -> bool {
        self.description.eval
    }

    /// Whether some batches hold samples of two epochs.
    pub(crate) fn straddle(&self) -> bool {
        !self.positions.is_multiple_of(self.batch()) || self.samples < self.positions
    }

    /// The step before which the pipeline ends, if it does.
    pub(crate) fn end(&self) -> Option<u64> {
        self.description.end.filter(|_| !self.are_passes())
    }

    /// The steps that `epochs` epochs take, if the pipeline lasts. A batch belongs to the epoch of
    /// its first row.
    pub(crate) fn steps_in(&self, epochs: u64) -> u64 {
        let steps = self.positions.saturating_mul(epochs.into()).div_ceil(self.batch());
        steps.try_into().unwrap_or(u64::MAX)
    }

    /// The epoch of `step`, from 0.
    pub(crate) fn of(&self, step: u64) -> u64 {
        (u128::from(step) * self.batch() / self.positions) as u64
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

    /// This process's rows in an epoch's first `steps` steps, without a pass's padding.
    pub(crate) fn items(&self, steps: u64) -> usize {
        let mut positions = u128::from(steps) * self.batch();
        if let Some(rows) = self.description.eval_rows {
            positions = positions.min(rows.into());
        }
        let (full, rest) = (positions / self.batch(), (positions % self.batch()) as usize);
        let items = |rows: &Range<usize>| {
            full * rows.len() as u128 + rows.end.min(rest).saturating_sub(rows.start) as u128
        };
        self.description.rows.iter().map(items).sum::<u128>().try_into().unwrap_or(usize::MAX)
    }

    /// This process's rows in the first epoch.
    pub(crate) fn num_items(&self) -> usize {
        self.items(self.around(0).end)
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
        Ok(self.description.world.clone().with_rows(share.iter().map(|&row| row..row + 1)))
    }
}
