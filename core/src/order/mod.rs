//! Which sample is in which row of which step. This is a stored format: docs/order.md specifies it.

mod buffer;
mod deal;
mod epochs;
mod finite;
mod layout;
mod permutation;
mod rows;
mod window;

use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

pub use self::buffer::ShuffleBuffer;
use self::epochs::Epochs;
pub use self::finite::{Finite, Remainder};
pub use self::layout::{Layout, Place};
use self::permutation::Permutation;
pub use self::rows::join_rows;
pub use self::window::Window;
use self::window::{Blocks, Epoch};
use crate::random::{Purpose, key};
use crate::{Error, Fingerprint, Result, SampleId};

const MOST_SAMPLES: u64 = 1 << 63;
const BLOCK_BYTES: u128 = 1 << 20;
/// The block of a set whose size in bytes is not known.
const BLOCK_SAMPLES: u64 = 1024;

/// How each epoch is permuted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shuffle {
    /// Any sample may come anywhere.
    #[default]
    Full,
    /// Blocks of adjacent samples are permuted, then samples within a few blocks: for data that
    /// is remote, compressed or larger than memory.
    Window,
    /// Storage order.
    None,
}

impl Shuffle {
    /// `full`, `window` or `none`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Window => "window",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Shuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Shuffle {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Full, Self::Window, Self::None].into_iter().find(|s| s.name() == name);
        known.ok_or_else(|| {
            Error::new(format_args!("the shuffle is full, window or none, not {name:?}"))
        })
    }
}

/// Sets up an [`Order`].
#[derive(Clone, Debug)]
#[must_use]
pub struct OrderBuilder {
    samples: u64,
    layout: Layout,
    seed: u64,
    source: u32,
    shuffle: Shuffle,
    bytes: Option<u64>,
    block: Option<u64>,
    files: Option<Vec<u64>>,
}

impl OrderBuilder {
    /// The seed. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The source's place in a mix, so that sources are shuffled independently. The default is 0.
    pub fn source(self, source: u32) -> Self {
        Self { source, ..self }
    }

    /// The shuffle. The default is [`Shuffle::Full`].
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle, ..self }
    }

    /// The size of the data, from which a `window` shuffle makes blocks of a MiB or more.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes).filter(|&bytes| bytes > 0), ..self }
    }

    /// The samples in a block of a `window` shuffle, in place of the default. A window is 8 blocks.
    pub fn block(self, samples: u64) -> Self {
        Self { block: Some(samples), ..self }
    }

    /// The samples in each file, for files that cannot seek: a `window` shuffle permutes them whole.
    pub fn whole_files(self, samples: impl IntoIterator<Item = u64>) -> Self {
        Self { files: Some(samples.into_iter().collect()), ..self }
    }

    /// Checks the settings.
    pub fn build(self) -> Result<Order> {
        let Self { samples, layout, seed, source, shuffle, .. } = self;
        if !(1..=MOST_SAMPLES).contains(&samples) {
            return Err(Error::new(format_args!(
                "an order needs from 1 to 2^63 samples, not {samples}"
            )));
        }
        let by_size = self.bytes.map_or(BLOCK_SAMPLES, |bytes| {
            (BLOCK_BYTES * u128::from(samples)).div_ceil(bytes.into()).min(BLOCK_BYTES) as u64
        });
        let blocks = match self.files {
            Some(files) => Blocks::files(&files, samples, self.block.unwrap_or(by_size))?,
            None => {
                // With too few blocks, a lane would meet much the same samples in every epoch.
                let by_count = samples / (layout.lanes() as u64 * window::BLOCKS);
                Blocks::equal(self.block.unwrap_or(by_size.min(by_count).max(1)))?
            }
        };
        Ok(Order {
            samples,
            layout,
            seed,
            source,
            shuffle,
            blocks,
            epochs: Epochs::new(samples),
            streams: Vec::new(),
            rotated: false,
        })
    }
}

/// An endless stream of epochs, each a permutation of a source's samples, cut into batches.
///
/// Nothing here allocates after [`OrderBuilder::build`]. Time and memory do not depend on the number
/// of samples or the step; with [`OrderBuilder::whole_files`] they follow the number of files.
#[derive(Clone, Debug)]
pub struct Order {
    samples: u64,
    layout: Layout,
    seed: u64,
    source: u32,
    shuffle: Shuffle,
    blocks: Blocks,
    epochs: Epochs,
    /// The stream that each lane reads. Empty if each reads the one with its own number.
    streams: Vec<usize>,
    rotated: bool,
}

impl Order {
    /// Starts an order of `samples` samples, up to 2^63.
    pub fn builder(samples: u64, layout: Layout) -> OrderBuilder {
        let shuffle = Shuffle::Full;
        let (bytes, block, files) = (None, None, None);
        OrderBuilder { samples, layout, seed: 0, source: 0, shuffle, bytes, block, files }
    }

    /// The number of samples.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The batch and its lanes.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The shuffle.
    pub fn shuffle(&self) -> Shuffle {
        self.shuffle
    }

    /// The most samples in a window.
    pub fn window_samples(&self) -> u64 {
        self.blocks.samples() * window::BLOCKS
    }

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
                Shuffle::Window => Epoch::new(self, epoch).fill(position, run),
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
            .then(|| Epoch::new(self, self.epochs.at(position).0).window_at(position))
    }

    /// Where sample `index` comes up in `epoch`, unless there is no such sample or step.
    pub fn locate(&self, index: u64, epoch: u64) -> Option<Place> {
        if index >= self.samples {
            return None;
        }
        let start = self.epochs.start(epoch.into());
        let (step, row) = self.layout.split(match self.shuffle {
            Shuffle::Full => start + u128::from(self.full(epoch.into()).place_of(index)),
            Shuffle::Window => Epoch::new(self, epoch.into()).position_of(index),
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

    /// The number of epochs of a run that ends at `place`, if an epoch ends just before it.
    pub fn epochs_before(&self, place: Place) -> Option<u64> {
        let (epoch, last) = self.epochs.at(self.layout.position(place).checked_sub(1)?);
        u64::try_from(epoch + 1).ok().filter(|_| last + 1 == self.samples)
    }

    fn key(&self, epoch: u128, purpose: Purpose) -> Fingerprint {
        key(self.seed, self.source, epoch as u64, purpose)
    }

    fn full(&self, epoch: u128) -> Permutation {
        Permutation::new(self.samples, self.key(epoch, Purpose::Full))
    }
}
