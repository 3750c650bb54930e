//! The first pass over the deliveries: totals by key, by rank and by logged epoch.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::stretches::Stretches;
use super::{Deliveries, Delivery};
use crate::{Fingerprint, Result};

#[derive(Debug, Default)]
pub(super) struct Census {
    /// By key number.
    pub(super) samples: Vec<Sample>,
    /// The keys, in order of first sight.
    pub(super) arrivals: Vec<u32>,
    pub(super) ranks: Vec<RankCount>,
    /// The deliveries under each epoch that the loop logged.
    pub(super) labels: BTreeMap<u64, u64>,
    pub(super) has_key_epochs: bool,
    pub(super) stretches: Stretches,
    pub(super) first_step: u64,
    /// The deliveries of the largest step.
    pub(super) batch: u64,
    pub(super) clock: Clock,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    /// The positions of its first two deliveries.
    pub(super) sights: [f32; 2],
    pub(super) count: u32,
    /// The tick of its latest delivery, for [`Stretches`].
    latest: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RankCount {
    pub(super) deliveries: u64,
    /// Its batches that hold a key.
    pub(super) batches: u64,
    /// Those with the same keys as another rank's in that step, and a rank and a key of one.
    pub(super) copies: u64,
    pub(super) copied: (u32, u32),
    /// `None` if it has logged nothing.
    pub(super) last_step: Option<u64>,
}

impl Census {
    /// Counts `deliveries`, whose key numbers are below `keys`.
    pub(super) fn take(deliveries: &dyn Deliveries, keys: usize) -> Result<Self> {
        let mut census = Self { samples: vec![Sample::default(); keys], ..Self::default() };
        let mut batches = HashMap::new();
        deliveries.replay(u64::MAX, &mut |delivery| {
            if census.clock.tick == 0 {
                census.first_step = delivery.step;
            }
            if census.clock.advance(delivery.step) {
                census.stretches.end_step();
                batches.clear();
            }
            census.count_rank(delivery, &mut batches);
            census.count_keys(delivery);
        })?;
        census.stretches.finish();
        Ok(census)
    }

    /// `batches` has the hash of each batch of this step so far, with its rank.
    fn count_rank(&mut self, delivery: Delivery<'_>, batches: &mut HashMap<u64, u32>) {
        let Delivery { step, rank, keys, .. } = delivery;
        self.ranks.resize(self.ranks.len().max(rank as usize + 1), RankCount::default());
        let count = &mut self.ranks[rank as usize];
        count.last_step = Some(step);
        let Some(&key) = keys.first() else { return };
        count.deliveries += keys.len() as u64;
        count.batches += 1;
        let hashes = keys.iter().map(|&key| Fingerprint::new().word(key.into()).finish());
        let twin = *batches.entry(hashes.fold(0, u64::wrapping_add)).or_insert(rank);
        if twin != rank {
            (count.copies, count.copied) = (count.copies + 1, (twin, key));
        }
    }

    fn count_keys(&mut self, Delivery { keys, epoch, key_epochs, .. }: Delivery<'_>) {
        if let Some(epoch) = epoch {
            *self.labels.entry(epoch).or_default() += keys.len() as u64;
        }
        self.has_key_epochs |= !key_epochs.is_empty();
        // Independent loads first, so that the cache misses of a batch overlap.
        let warm = keys.iter().fold(0, |any, &key| any | self.samples[key as usize].count);
        core::hint::black_box(warm);
        for &key in keys {
            let sample = &mut self.samples[key as usize];
            if sample.count == 0 {
                self.arrivals.push(key);
            }
            if let Some(sight) = sample.sights.get_mut(sample.count as usize) {
                *sight = self.clock.position as f32;
            }
            sample.count = sample.count.saturating_add(1);
            self.stretches.add(&mut sample.latest);
            self.clock.position += 1;
        }
        self.batch = self.batch.max(self.clock.position - self.clock.step_start);
    }

    pub(super) fn deliveries(&self) -> u64 {
        self.clock.position
    }

    pub(super) fn distinct(&self) -> u64 {
        self.arrivals.len() as u64
    }

    /// Whether each logged epoch is one step, which has room for more than the dataset but gives
    /// no rank all of it.
    pub(super) fn is_padded_to_one_step(&self) -> bool {
        let (epochs, ranks) = (self.labels.len() as u64, self.active().count().max(1) as u64);
        epochs > 1
            && self.clock.tick == epochs
            && (self.batch / ranks + 1..self.batch).contains(&self.distinct())
            && self.counts().all(|count| u64::from(count) >= epochs)
    }

    /// The number of deliveries of each key that has any.
    pub(super) fn counts(&self) -> impl Iterator<Item = u32> {
        self.samples.iter().map(|sample| sample.count).filter(|&count| count > 0)
    }

    /// The mean and the variance of [`Census::counts`].
    pub(super) fn spread(&self) -> (f64, f64) {
        let keys = self.distinct().max(1) as f64;
        let mean = self.deliveries() as f64 / keys;
        let squares = self.counts().map(|count| f64::from(count) * f64::from(count));
        (mean, squares.sum::<f64>() / keys - mean * mean)
    }

    /// Keys that are drawn at random, and repeat as often as these, are drawn from this many.
    pub(super) fn pool(&self) -> f64 {
        let (mean, variance) = self.spread();
        self.distinct() as f64 * mean * mean / (variance + mean * mean - mean).max(1e-9)
    }

    /// The ranks that logged anything, with their numbers.
    pub(super) fn active(&self) -> impl Iterator<Item = (u32, &RankCount)> {
        (0..).zip(&self.ranks).filter(|(_, rank)| rank.last_step.is_some())
    }

    /// The deliveries that an epoch may have too many or too few, with nothing wrong. It is a padded
    /// step, and a few more if ranks were stopped at different steps.
    pub(super) fn tolerance(&self) -> u64 {
        let is_even = self.active().all(|(_, rank)| rank.last_step == Some(self.clock.step));
        self.batch * if is_even { 1 } else { 4 }
    }

    /// Whether most steps are absent from the log.
    pub(super) fn is_sparse(&self) -> bool {
        self.clock.step.saturating_sub(self.first_step) / 3 * 2 > self.clock.tick
    }

    /// Whether the log begins where the run did. Some loops count from 1.
    pub(super) fn is_from_start(&self) -> bool {
        self.first_step <= 1 && self.labels.keys().next().is_none_or(|&epoch| epoch <= 1)
    }
}

/// Where a pass over the deliveries has got to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    pub(super) step: u64,
    /// The distinct steps so far, this one included. Unlike steps, ticks have no gaps.
    pub(super) tick: u64,
    /// The samples that all ranks have delivered, now and when this step began.
    pub(super) position: u64,
    pub(super) step_start: u64,
}

impl Clock {
    /// Moves to `step`, and says whether it is a new one.
    pub(super) fn advance(&mut self, step: u64) -> bool {
        let is_new = self.tick == 0 || step != self.step;
        if is_new {
            (self.step, self.tick, self.step_start) = (step, self.tick + 1, self.position);
        }
        is_new
    }
}
