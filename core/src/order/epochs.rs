//! Where epochs lie in the endless stream of positions.

use alloc::vec::Vec;

use super::Layout;

/// Epochs follow each other with no gap, except that some start at the first row of a step.
#[derive(Clone, Debug)]
pub(super) struct Epochs {
    samples: u128,
    /// Epoch 0 and each epoch that follows a gap, with its first position. Both ascend.
    starts: Vec<(u128, u128)>,
}

impl Epochs {
    pub(super) fn new(samples: u64) -> Self {
        Self { samples: samples.into(), starts: alloc::vec![(0, 0)] }
    }

    /// Moves `epoch` and all later ones on to the first row of a step.
    pub(super) fn start_afresh(&mut self, epoch: u64, layout: Layout) {
        let epoch = u128::from(epoch);
        if self.starts.last().is_some_and(|last| last.0 < epoch) {
            self.starts.push((epoch, self.start(epoch).next_multiple_of(layout.batch() as u128)));
        }
    }

    /// The first position of `epoch`.
    pub(super) fn start(&self, epoch: u128) -> u128 {
        let (first, position) = self.starts[self.starts.partition_point(|one| one.0 <= epoch) - 1];
        position + (epoch - first) * self.samples
    }

    /// The position after the last sample of the first `epochs` epochs.
    pub(super) fn end(&self, epochs: u64) -> u128 {
        epochs.checked_sub(1).map_or(0, |last| self.start(last.into()) + self.samples)
    }

    /// A position's epoch, and its place there. The position must not lie in a gap.
    pub(super) fn at(&self, position: u128) -> (u128, u64) {
        let (first, start) = self.starts[self.starts.partition_point(|one| one.1 <= position) - 1];
        (first + (position - start) / self.samples, ((position - start) % self.samples) as u64)
    }
}
