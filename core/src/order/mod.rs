//! Which sample is in which row of which step. This is a stored format: docs/order.md specifies it.

mod blocks;
mod buffer;
mod deal;
mod epochs;
mod finite;
mod layout;
mod permutation;
mod rows;
mod settings;
mod window;

pub use self::buffer::ShuffleBuffer;
pub(crate) use self::deal::gcd;
pub use self::finite::{Finite, Remainder};
pub use self::layout::{Layout, Place};
use self::permutation::Permutation;
pub use self::rows::join_rows;
pub use self::settings::{Order, OrderBuilder, Shuffle};
pub use self::window::Window;
use self::window::WindowedEpoch;
use crate::SampleId;
use crate::random::Purpose;

impl Order {
    /// Fills `indices` with the samples of `step`, from `row` of the global batch on. A buffer that
    /// reaches past the batch goes on into the next steps.
    pub fn fill(&self, step: u64, row: usize, mut indices: &mut [u64]) {
        let mut position = self.layout.position(Place { step, row });
        while !indices.is_empty() {
            let (epoch, first) = self.epochs.at(position);
            let len = (self.samples - first).min(indices.len() as u64) as usize;
            let (run, rest) = indices.split_at_mut(len);
            match self.shuffle {
                Shuffle::Full => self.full(epoch).fill(first, run),
                Shuffle::Window => WindowedEpoch::new(self, epoch).fill(position, run),
                Shuffle::None => {
                    run.iter_mut().enumerate().for_each(|(at, index)| *index = first + at as u64);
                }
            }
            position += len as u128;
            indices = rest;
        }
    }

    /// As [`Order::fill`], with each sample's source and epoch: appends `rows` ids to `ids`.
    pub fn extend(&self, step: u64, row: usize, rows: usize, ids: &mut impl Extend<SampleId>) {
        const PIECE: usize = 512;
        let (epoch, mut place) = self.epochs.at(self.layout.position(Place { step, row }));
        let mut epoch = epoch as u64;
        let mut indices = [0; PIECE];
        let mut done = 0;
        while done < rows {
            let len = (self.samples - place).min(PIECE.min(rows - done) as u64) as usize;
            self.fill(step, row + done, &mut indices[..len]);
            let source = self.source;
            ids.extend(indices[..len].iter().map(|&index| SampleId { source, epoch, index }));
            done += len;
            place += len as u64;
            if place == self.samples {
                (epoch, place) = (epoch.wrapping_add(1), 0);
            }
        }
    }

    /// Appends `count` samples of a lane's own stream, from its position number `cursor` on.
    pub fn extend_lane(
        &self,
        lane: usize,
        cursor: u64,
        count: usize,
        ids: &mut impl Extend<SampleId>,
    ) {
        let width = self.layout.lane_width();
        let mut done = 0;
        while done < count {
            let Place { step, row } = self.lane_place(lane, cursor + done as u64);
            let rows = (width - row % width).min(count - done);
            self.extend(step, row, rows, ids);
            done += rows;
        }
    }

    /// The window that holds a lane's position number `cursor`, if the shuffle is `window`.
    pub fn window(&self, lane: usize, cursor: u64) -> Option<Window<'_>> {
        let position = self.layout.position(self.lane_place(lane, cursor));
        (self.shuffle == Shuffle::Window)
            .then(|| WindowedEpoch::new(self, self.epochs.at(position).0).window_at(position))
    }

    /// Where sample `index` comes up in `epoch`, unless there is no such sample or step.
    pub fn locate(&self, index: u64, epoch: u64) -> Option<Place> {
        if index >= self.samples {
            return None;
        }
        let start = self.epochs.start(epoch.into());
        let (step, row) = self.layout.split(match self.shuffle {
            Shuffle::Full => start + u128::from(self.full(epoch.into()).place_of(index)),
            Shuffle::Window => WindowedEpoch::new(self, epoch.into()).position_of(index),
            Shuffle::None => start + u128::from(index),
        });
        Some(Place { step: step.try_into().ok()?, row })
    }

    /// Starts each of these ascending epochs at the first row of a step, because a run that ended
    /// just before it padded its last step.
    #[must_use]
    pub fn with_fresh_starts(mut self, epochs: &[u64]) -> Self {
        epochs.iter().for_each(|&epoch| self.epochs.start_afresh(epoch, self.layout));
        self
    }

    /// The end of a run of `epochs` epochs.
    pub fn finite(&self, epochs: u64, remainder: Remainder) -> Finite {
        Finite::ending_at(self.epochs.end(epochs), self.layout, remainder)
    }

    /// The first position of `epoch`.
    pub fn epoch_start(&self, epoch: u64) -> u128 {
        self.epochs.start(epoch.into())
    }

    fn full(&self, epoch: u128) -> Permutation {
        Permutation::new(self.samples, self.key(epoch, Purpose::Full))
    }
}
