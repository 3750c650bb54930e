//! What defines an order, and how one is built.

use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use super::Layout;
use super::blocks::{BLOCKS, Blocks};
use super::epochs::Epochs;
use crate::random::{Purpose, key};
use crate::{Error, Fingerprint, Result};

const MAX_SAMPLES: u64 = 1 << 63;
const BLOCK_BYTES: u128 = 1 << 20;
/// The block of a set whose size in bytes is not known.
const BLOCK_SAMPLES: u64 = 1024;
/// The blocks in the windows of all teams together, where lanes read in teams.
const TEAM_BLOCKS: u64 = 128;
/// The blocks in the window of a lane that also holds a reader of its own.
const READER_BLOCKS: u64 = 4;

/// How each epoch is permuted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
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
    max_readers: Option<usize>,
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

    /// The samples in a block of a `window` shuffle, in place of the default. A window is 8 blocks,
    /// unless [`OrderBuilder::max_readers`] is set.
    pub fn block(self, samples: u64) -> Self {
        Self { block: Some(samples), ..self }
    }

    /// The samples in each file, for files that cannot seek: a `window` shuffle permutes them whole.
    pub fn whole_files(self, samples: impl IntoIterator<Item = u64>) -> Self {
        Self { files: Some(samples.into_iter().collect()), ..self }
    }

    /// The most places at which [`OrderBuilder::whole_files`] may be read at once. If there are more
    /// lanes, adjacent ones form teams, and each team shares its windows. Otherwise a window is 4 blocks.
    pub fn max_readers(self, max_readers: usize) -> Self {
        Self { max_readers: Some(max_readers), ..self }
    }

    /// Checks the settings.
    pub fn build(self) -> Result<Order> {
        let Self { samples, layout, seed, source, shuffle, .. } = self;
        if !(1..=MAX_SAMPLES).contains(&samples) {
            return Err(Error::new(format_args!(
                "an order needs from 1 to 2^63 samples, not {samples}"
            )));
        }
        let by_size = self.bytes.map_or(BLOCK_SAMPLES, |bytes| {
            (BLOCK_BYTES * u128::from(samples)).div_ceil(bytes.into()).min(BLOCK_BYTES) as u64
        });
        let (lanes, most) = (layout.lanes(), self.max_readers.filter(|_| self.files.is_some()));
        let teams = (1..=most.unwrap_or(lanes).min(lanes)).rfind(|&it| lanes.is_multiple_of(it));
        let teams = layout.with_lanes(teams.unwrap_or(1))?;
        let window_blocks = match most {
            None => BLOCKS,
            Some(_) if teams == layout => READER_BLOCKS,
            Some(_) => (TEAM_BLOCKS / teams.lanes() as u64).max(2),
        };
        let blocks = match self.files {
            Some(files) => Blocks::files(&files, samples, self.block.unwrap_or(by_size))?,
            None => {
                // With too few blocks, a lane would meet much the same samples in every epoch.
                let by_count = samples / (layout.lanes() as u64 * BLOCKS);
                Blocks::equal(self.block.unwrap_or(by_size.min(by_count).max(1)))?
            }
        };
        Ok(Order {
            samples,
            layout,
            teams,
            window_blocks,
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
/// Looking up samples allocates nothing. Time and memory do not depend on the number
/// of samples or the step; with [`OrderBuilder::whole_files`] they follow the number of files.
#[derive(Clone, Debug)]
pub struct Order {
    pub(super) samples: u64,
    pub(super) layout: Layout,
    /// The batch, cut into the runs of rows that share windows. As a rule those are the lanes.
    pub(super) teams: Layout,
    pub(super) window_blocks: u64,
    pub(super) seed: u64,
    pub(super) source: u32,
    pub(super) shuffle: Shuffle,
    pub(super) blocks: Blocks,
    pub(super) epochs: Epochs,
    /// The stream that each lane reads. Empty if each reads the one with its own number.
    pub(super) streams: Vec<usize>,
    pub(super) rotated: bool,
}

impl Order {
    /// Starts an order of `samples` samples, up to 2^63.
    pub fn builder(samples: u64, layout: Layout) -> OrderBuilder {
        OrderBuilder {
            samples,
            layout,
            seed: 0,
            source: 0,
            shuffle: Shuffle::Full,
            bytes: None,
            block: None,
            files: None,
            max_readers: None,
        }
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
        self.blocks.samples * self.window_blocks
    }

    /// The number of adjacent lanes that share each window.
    pub fn team_size(&self) -> usize {
        self.layout.lanes() / self.teams.lanes()
    }

    pub(super) fn key(&self, epoch: u128, purpose: Purpose) -> Fingerprint {
        key(self.seed, self.source, epoch as u64, purpose)
    }
}
