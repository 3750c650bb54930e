//! Says what is wrong with the order in which any loader delivered its samples.
//!
//! Whether a sample came back early depends on how often it comes in all, so the deliveries are
//! fed twice, in order of step: to a [`Census`], then to an [`Audit`]. Memory follows the number
//! of distinct keys. docs/audit.md gives the rules.
//!
//! ```
//! use feedline_core::audit::{Audit, Census, Delivery, Facts, Kind};
//! use feedline_core::log::{KeyList, Keys};
//!
//! let (mut list, mut keys, mut numbers) = (KeyList::new(), Keys::new(), Vec::new());
//! (0..400).for_each(|sample| list.push(&sample.to_string()));
//! keys.number(&list, &mut numbers)?;
//!
//! // Two ranks deliver the same batches.
//! let deliveries = || {
//!     let steps = (0..).zip(numbers.chunks(8));
//!     steps.flat_map(|(step, batch)| [0, 1].map(|rank| Delivery::new(step, rank, batch)))
//! };
//! let mut census = Census::new();
//! deliveries().for_each(|delivery| census.add(delivery));
//! let mut audit = Audit::new(census, Facts::default());
//! deliveries().for_each(|delivery| audit.add(delivery));
//! assert_eq!(audit.finish(&keys).findings[0].kind, Kind::RanksOverlap);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod census;
mod input;
mod missing;
mod overlap_and_repeats;
mod poor_shuffle;
mod replayed;
mod same_order;
mod single_rank;
mod uneven_ranks;
mod verdict;

use alloc::vec::Vec;

pub use census::Census;
use census::{Clock, Sample};
pub use input::{Delivery, Facts};
use overlap_and_repeats::OverlapAndRepeats;
use replayed::InexactReplay;
use same_order::SameOrderOrReplay;
use uneven_ranks::UnevenRanks;
use verdict::Case;
pub use verdict::{Finding, Kind, Verdict};

use crate::log::Keys;

/// The second pass over the deliveries.
#[derive(Debug)]
pub struct Audit {
    facts: Facts,
    census: Census,
    clock: Clock,
    samples: Vec<Sample>,
    /// Keys in order of first sight.
    arrivals: Vec<u32>,
    overlap_and_repeats: OverlapAndRepeats,
    same_order: SameOrderOrReplay,
    replayed: InexactReplay,
    uneven_ranks: UnevenRanks,
}

impl Audit {
    /// Starts the second pass.
    pub fn new(mut census: Census, facts: Facts) -> Self {
        let samples = census.take_samples();
        Self {
            clock: Clock::default(),
            arrivals: Vec::with_capacity(census.distinct as usize),
            overlap_and_repeats: OverlapAndRepeats::new(&census, &samples),
            same_order: SameOrderOrReplay::new(&census),
            replayed: InexactReplay::default(),
            uneven_ranks: UnevenRanks::new(&census, &facts),
            samples,
            census,
            facts,
        }
    }

    /// Takes the next delivery.
    ///
    /// # Panics
    /// May panic unless the census was given the same deliveries.
    pub fn add(&mut self, delivery: Delivery<'_>) {
        let Delivery { step, rank, keys, epochs } = delivery;
        if self.clock.advance(step) {
            self.replayed.end_step();
        }
        // Independent loads first, so that the cache misses of a batch overlap.
        let warm = keys.iter().fold(0, |any, &key| any | self.samples[key as usize].count);
        core::hint::black_box(warm);
        self.overlap_and_repeats.batch(delivery, &self.clock);
        self.same_order.batch(delivery, &self.clock, &self.samples);
        self.uneven_ranks.batch(delivery, &self.samples);
        self.replayed.batch(delivery, &self.clock, &self.samples);
        for (place, &key) in keys.iter().enumerate() {
            let sample = &mut self.samples[key as usize];
            let epoch = epochs.get(place).copied();
            if sample.seen == 0 {
                self.arrivals.push(key);
            } else {
                self.overlap_and_repeats.returned(key, sample, rank, epoch, &self.clock);
            }
            sample.deliver(self.clock.position, rank, epoch);
            self.clock.position += 1;
        }
    }

    /// Judges the run. `keys` is what numbered the deliveries' keys.
    pub fn finish(mut self, keys: &Keys) -> Verdict {
        self.replayed.end_step();
        let seen = (0..).zip(&self.samples).filter(|(_, sample)| sample.seen > 0);
        let stored = keys.storage_order(&seen.map(|(key, _)| key).collect::<Vec<_>>());
        let (facts, census, samples) = (&self.facts, &self.census, &self.samples);
        let mut case = Case::new(facts, census, samples, &stored, keys);
        let score = poor_shuffle::Score::new(&case, &self.arrivals);
        self.overlap_and_repeats.judge(&mut case);
        self.same_order.judge(&mut case, score.looks_shuffled());
        self.replayed.judge(&mut case);
        self.overlap_and_repeats.judge_counted(&mut case);
        missing::judge(&mut case);
        self.uneven_ranks.judge(&mut case);
        score.judge(&mut case);
        case.close(score.value())
    }
}
