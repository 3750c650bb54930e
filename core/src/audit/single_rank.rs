//! Tells a rank that repeats its samples from one rank of a sound run of many.
//!
//! Such a rank gets a random share of each epoch, so its keys come back at random times, as if drawn
//! with replacement. But none comes twice in an epoch, so hardly any comes back at once; and some
//! keys come far more often than others.

use super::{Census, Sample};

/// The window is long enough for chance to bring this many keys back within it.
const BY_CHANCE: f64 = 24.0;
/// With fewer pairs of equal keys, that window could be longer than an epoch.
const MIN_PAIRS: f64 = 500.0;

#[derive(Debug)]
pub(super) struct SingleRank {
    /// Whether all keys come about equally often, and more than once.
    even: bool,
    pairs: f64,
    /// A return within this many deliveries is close. Chance would give `expected` of them.
    window: f64,
    expected: f64,
    close: u64,
}

impl SingleRank {
    pub(super) fn new(census: &Census, samples: &[Sample]) -> Self {
        let (deliveries, distinct) = (census.deliveries() as f64, census.distinct as f64);
        let counts = samples.iter().map(|sample| f64::from(sample.count));
        let squares: f64 = counts.map(|count| count * count).sum();
        let mean = deliveries / distinct;
        // A random share has a variance of at least half its mean.
        let even = mean >= 1.9 && squares / distinct - mean * mean < mean / 4.0;
        let pairs = (squares - deliveries) / 2.0;
        let rate = 2.0 * pairs / deliveries;
        // Workers take turns, and none repeats itself, so the window takes in the next batch.
        let window = (BY_CHANCE / rate).max(2.0 * census.batch());
        Self { even, pairs, window, expected: rate * window, close: 0 }
    }

    pub(super) fn returned(&mut self, gap: u64) {
        self.close += u64::from(gap as f64 <= self.window);
    }

    pub(super) fn may_be_one_of_many(&self) -> bool {
        !self.even && (self.pairs < MIN_PAIRS || (self.close as f64) < 0.55 * self.expected)
    }
}
