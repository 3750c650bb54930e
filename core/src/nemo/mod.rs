//! The order in which NeMo's `WDSUrlsRandomSampler` reads shards, for moving a running job over.
//!
//! ```
//! use feedline_core::nemo::ShardSampler;
//!
//! let sampler = ShardSampler::builder(8, 10).rank(1, 2).data_sharding(true).build()?;
//! assert_eq!(sampler.pass(0), [4, 5, 7, 6]);
//! assert_eq!(sampler.pass(1), [5, 7, 6, 4]);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod torch;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use self::torch::TorchGenerator;
use crate::{Error, Result};

/// The most shards, ranks or workers. A pass holds a permutation of the shards in memory.
const MAX_COUNT: usize = 1 << 28;

/// Sets up a [`ShardSampler`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ShardSamplerBuilder(ShardSampler);

impl ShardSamplerBuilder {
    /// The samples that all ranks together have consumed. The default is 0.
    pub fn consumed_samples(self, consumed_samples: u64) -> Self {
        Self(ShardSampler { consumed_samples, ..self.0 })
    }

    /// The data-parallel rank, and the number of ranks. The default is 0 of 1.
    pub fn rank(self, rank: usize, ranks: usize) -> Self {
        Self(ShardSampler { rank, ranks, ..self.0 })
    }

    /// The loader workers on each rank, which decide how a resume rounds. 0 counts as 1, the default.
    pub fn workers(self, workers: usize) -> Self {
        Self(ShardSampler { workers: workers.max(1), ..self.0 })
    }

    /// Gives one worker's shards. The default is all of the rank's.
    pub fn worker(self, worker: usize) -> Self {
        Self(ShardSampler { worker: Some(worker), ..self.0 })
    }

    /// Leaves out the last shards if they do not divide by the ranks, in place of repeating others.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self(ShardSampler { drop_last, ..self.0 })
    }

    /// Gives each rank a fixed range of the shards, and shuffles within it.
    pub fn data_sharding(self, data_sharding: bool) -> Self {
        Self(ShardSampler { data_sharding, ..self.0 })
    }

    /// Checks the settings.
    pub fn build(self) -> Result<ShardSampler> {
        let ShardSampler { shards, chunk_size, rank, ranks, worker, workers, .. } = self.0;
        for (what, count) in [("shards", shards), ("ranks", ranks), ("workers", workers)] {
            if !(1..=MAX_COUNT).contains(&count) {
                return Err(Error::new(format_args!(
                    "there must be from 1 to {MAX_COUNT} {what}, not {count}"
                )));
            }
        }
        for (what, one, count) in [("rank", rank, ranks), ("worker", worker.unwrap_or(0), workers)]
        {
            if one >= count {
                return Err(Error::new(format_args!(
                    "there is no {what} {one} among {count} {what}s"
                )));
            }
        }
        if chunk_size == 0 {
            return Err(Error::new(
                "the chunk size, a shard's number of samples, must be at least 1",
            ));
        }
        if self.0.shards_per_epoch() == 0 {
            let message =
                format_args!("dropping the last of {shards} shards leaves {ranks} ranks nothing");
            return Err(Error::new(message).cure("do not drop the last shards, or use fewer ranks"));
        }
        Ok(self.0)
    }
}

/// Gives the shards of each pass, as places in the list of shards.
#[derive(Clone, Debug)]
pub struct ShardSampler {
    shards: usize,
    chunk_size: u64,
    consumed_samples: u64,
    rank: usize,
    ranks: usize,
    worker: Option<usize>,
    workers: usize,
    drop_last: bool,
    data_sharding: bool,
}

impl ShardSampler {
    /// Starts a sampler of `shards` shards with `chunk_size` samples each.
    pub fn builder(shards: usize, chunk_size: u64) -> ShardSamplerBuilder {
        ShardSamplerBuilder(Self {
            shards,
            chunk_size,
            consumed_samples: 0,
            rank: 0,
            ranks: 1,
            worker: None,
            workers: 1,
            drop_last: false,
            data_sharding: false,
        })
    }

    /// The number of all shards.
    pub fn shards(&self) -> usize {
        self.shards
    }

    /// The shards that a rank reads in a whole epoch: the original's `len`.
    pub fn shards_per_epoch(&self) -> usize {
        if self.drop_last { self.shards / self.ranks } else { self.shards.div_ceil(self.ranks) }
    }

    /// The epoch of the first pass.
    pub fn epoch(&self) -> u64 {
        self.consumed_by_rank() / self.shards_per_epoch() as u64
    }

    /// The consumed samples that come again, because a resume goes back to where every worker of
    /// every rank had finished a shard.
    pub fn repeated_samples(&self) -> u64 {
        self.consumed_samples - self.consumed_by_rank() * self.ranks as u64 * self.chunk_size
    }

    /// What to tell the user if the resume is not exact.
    pub fn resume_warning(&self) -> Option<String> {
        let (repeated, consumed) = (self.repeated_samples(), self.consumed_samples);
        (repeated > 0).then(|| {
            format!(
                "the resume is not exact: {repeated} of the {consumed} consumed samples come again, since it goes back to a whole shard for every worker of every rank"
            )
        })
    }

    fn consumed_by_rank(&self) -> u64 {
        let workers = self.workers as u64;
        self.consumed_samples / self.ranks as u64 / workers / self.chunk_size * workers
    }

    /// The shards of pass `number`: 0 is the rest of the epoch that the job is in, and each later
    /// one is a whole epoch.
    pub fn pass(&self, number: u64) -> Vec<usize> {
        let share = self.shards_per_epoch();
        let mut generator = TorchGenerator::new(self.epoch().wrapping_add(number));
        let slots: Vec<usize> = if self.data_sharding {
            let places = generator.randperm(share as u32);
            places.iter().map(|&place| self.rank * share + place as usize).collect()
        } else {
            let all = generator.randperm((share * self.ranks) as u32);
            all.iter().skip(self.rank).step_by(self.ranks).map(|&slot| slot as usize).collect()
        };
        // Slots past the last shard make the ranks even, and take shards from a second permutation.
        let spares = generator.randperm(self.shards as u32);
        let shard = |slot: usize| match slot.checked_sub(self.shards) {
            Some(spare) => spares[spare % self.shards] as usize,
            None => slot,
        };
        let done = if number == 0 { (self.consumed_by_rank() % share as u64) as usize } else { 0 };
        let (first, stride) = self.worker.map_or((0, 1), |worker| (worker, self.workers));
        slots.into_iter().skip(done + first).step_by(stride).map(shard).collect()
    }
}
