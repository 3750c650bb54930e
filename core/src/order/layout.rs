//! How the rows of a batch are dealt to lanes and ranks.

use core::ops::Range;

use crate::{Error, Result};

const MAX_ROWS: usize = 1 << 24;
const MAX_DEFAULT_LANES: usize = 64;

/// A row of a step's global batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The step, from 0.
    pub step: u64,
    /// The row of the global batch, from 0.
    pub row: usize,
}

/// A global batch, cut into equal runs of rows called lanes.
///
/// Whatever has state or depends on the data happens within a lane, and a rank runs every lane of
/// which it takes a row. That is what makes the batches the same on every world size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    batch: usize,
    lanes: usize,
}

impl Layout {
    /// A batch of up to 2^24 rows, with its largest divisor up to 64 as the number of lanes.
    pub fn new(batch: usize) -> Result<Self> {
        if !(1..=MAX_ROWS).contains(&batch) {
            return Err(Error::new(format_args!(
                "the batch must have from 1 to {MAX_ROWS} rows, not {batch}"
            )));
        }
        let lanes = (1..=MAX_DEFAULT_LANES).rfind(|&lanes| batch.is_multiple_of(lanes));
        Ok(Self { batch, lanes: lanes.unwrap_or(1) })
    }

    /// The same batch with this many lanes.
    pub fn with_lanes(self, lanes: usize) -> Result<Self> {
        if !self.batch.is_multiple_of(lanes) {
            let message = format_args!("{lanes} lanes do not divide a batch of {}", self.batch);
            return Err(Error::new(message).cure("choose a divisor of the batch"));
        }
        Ok(Self { lanes, ..self })
    }

    /// The rows of the global batch.
    pub fn batch(self) -> usize {
        self.batch
    }

    /// The number of lanes.
    pub fn lanes(self) -> usize {
        self.lanes
    }

    /// The rows of each lane.
    pub fn lane_width(self) -> usize {
        self.batch / self.lanes
    }

    /// The rows that `rank` of `ranks` takes.
    pub fn rank_rows(self, rank: usize, ranks: usize) -> Result<Range<usize>> {
        if rank >= ranks {
            let message = format_args!("there is no rank {rank} among {ranks} ranks");
            return Err(Error::new(message).cure("ranks are numbered from 0"));
        }
        if !self.batch.is_multiple_of(ranks) {
            let message = format_args!("{ranks} ranks do not divide a batch of {}", self.batch);
            return Err(Error::new(message)
                .cure("the batch is the global one: make it a multiple of the ranks"));
        }
        let share = self.batch / ranks;
        Ok(rank * share..(rank + 1) * share)
    }

    pub(super) fn position(self, place: Place) -> u128 {
        u128::from(place.step) * self.batch as u128 + place.row as u128
    }

    /// The step and the row of a position, which may lie past the last step.
    pub(super) fn split(self, position: u128) -> (u128, usize) {
        let batch = self.batch as u128;
        (position / batch, (position % batch) as usize)
    }
}
