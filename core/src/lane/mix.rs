//! The schedule by which a lane takes turns among its sources.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{Error, Fingerprint, Result};

/// The largest weight becomes the least integer that makes all of them whole, so that the schedule
/// repeats and a seek can jump. If that integer exceeds this limit, `FINE_SCALE` is used.
const MAX_EXACT_SCALE: u64 = 1 << 16;
const FINE_SCALE: u64 = 1 << 40;
const MAX_SOURCES: usize = 1 << 10;
/// Phases are fractions of this.
const TURN: u64 = 1 << 16;
/// The turns that a lane looks ahead to prove a choice safe.
const LOOKAHEAD: u64 = 16;

/// What the weights of a mix count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Weigh {
    /// The samples that are kept; for a source that makes rows of its own, its rows.
    #[default]
    Samples,
    /// The tokens in the rows, whatever the documents' lengths.
    Tokens,
}

/// The sources' weights. After any number of samples, each source of a lane is less than one
/// sample from its share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mix {
    weights: Vec<u64>,
    total: u64,
}

impl Mix {
    /// Refuses what [`Mix::new`] would.
    pub fn check(weights: &[f64]) -> Result<()> {
        if let Some(bad) = weights.iter().find(|weight| !(weight.is_finite() && **weight >= 0.0)) {
            return Err(Error::new(format_args!("a weight must be 0 or more, not {bad}")));
        }
        if weights.len() > MAX_SOURCES {
            return Err(Error::new(format_args!("a mix has at most {MAX_SOURCES} sources")));
        }
        if weights.iter().all(|&weight| weight == 0.0) {
            return Err(Error::new("no source has a weight above 0"));
        }
        Ok(())
    }

    /// Up to 1,024 relative weights. A source of weight 0 is never drawn.
    pub fn new(weights: &[f64]) -> Result<Self> {
        Self::check(weights)?;
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let scaled = |scale: u64| weights.iter().map(move |weight| weight / largest * scale as f64);
        let round = |weight: f64| ((weight + 0.5) as u64).max((weight > 0.0).into());
        let exact =
            |&scale: &u64| scaled(scale).all(|weight| (weight - round(weight) as f64).abs() < 1e-9);
        let scale = (1..=MAX_EXACT_SCALE).find(exact).unwrap_or(FINE_SCALE);
        let weights: Vec<u64> = scaled(scale).map(round).collect();
        Ok(Self { total: weights.iter().sum(), weights })
    }

    /// A source's share of `samples`, rounded down.
    pub fn share_of(&self, source: usize, samples: u64) -> u64 {
        (u128::from(samples) * u128::from(self.weights[source]) / u128::from(self.total)) as u64
    }

    /// The first `lanes` lanes, in the order in which they come to draw from `source`.
    pub fn turns(&self, source: usize, lanes: usize) -> Vec<usize> {
        let mut turns: Vec<usize> = (0..lanes).collect();
        turns.sort_by_key(|&lane| phase(lane, source));
        turns
    }

    /// Adds what decides the schedule to `hash`.
    pub fn fingerprint(&self, hash: Fingerprint) -> Fingerprint {
        self.weights.iter().fold(hash.word(self.total), |hash, &weight| hash.word(weight))
    }

    /// The source of the next sample of `lane`, which has kept `kept[source]` so far.
    ///
    /// Taking the source that falls a whole sample behind soonest always holds the bound, but all
    /// lanes would then take the same source at the same time, and a batch would not be mixed. So
    /// each lane has phases at which it prefers its sources, and follows them when that is safe.
    pub(super) fn next(&self, lane: usize, kept: &[u64]) -> usize {
        if self.weights.len() == 1 {
            return 0;
        }
        let turn = kept.iter().sum::<u64>() + 1;
        // The source that soonest lags by `part` of a sample, among those that lag at all.
        let soonest = |part: &dyn Fn(usize) -> u64| {
            let lags = (0..kept.len()).map(|source| (source, self.lag(source, turn, kept[source])));
            let waits = lags.filter(|&(_, lag)| lag > 0).map(|(source, lag)| {
                let room = i128::from(part(source)) * i128::from(self.total)
                    - i128::from(lag) * i128::from(TURN);
                (source, room, i128::from(self.weights[source]))
            });
            waits.min_by(|a, b| (a.1 * b.2).cmp(&(b.1 * a.2))).map_or(0, |wait| wait.0)
        };
        let preferred = soonest(&|source| phase(lane, source));
        if self.is_safe(preferred, turn, kept) { preferred } else { soonest(&|_| TURN) }
    }

    /// The source that is due first, when each has given `tokens[source]` so far. A lane's phase
    /// puts off each source by a part of a row of `cells`, so that lanes do not move in step.
    pub(super) fn next_by_tokens(&self, lane: usize, tokens: &[u64], cells: u64) -> usize {
        let due = |source: usize| {
            let delay = u128::from(phase(lane, source)) * u128::from(cells);
            (source, u128::from(tokens[source]) * u128::from(TURN) + delay, self.weights[source])
        };
        let sources = (0..tokens.len()).map(due);
        let first = sources.min_by(|a, b| (a.1 * u128::from(b.2)).cmp(&(b.1 * u128::from(a.2))));
        first.map_or(0, |first| first.0)
    }

    /// Moves `kept` on by `turns`. Whole periods of the schedule take no time.
    pub(super) fn advance(&self, lane: usize, kept: &mut [u64], turns: u64) {
        for (count, weight) in kept.iter_mut().zip(&self.weights) {
            *count += turns / self.total * weight;
        }
        for _ in 0..turns % self.total {
            kept[self.next(lane, kept)] += 1;
        }
    }

    /// The number of samples after which the schedule repeats.
    pub fn period(&self) -> u64 {
        self.total
    }

    /// How many samples `lane` keeps before the one that is number `count` of `source`, unless
    /// that never comes. It takes time in proportion to the smaller of the result and the period.
    pub fn turn_of(&self, lane: usize, source: usize, count: u64) -> Option<u64> {
        let earliest = (u128::from(count) * u128::from(self.total))
            .checked_div(self.weights[source].into())?;
        let earliest = u64::try_from(earliest).ok().filter(|&turn| turn < u64::MAX / 2)?;
        let mut kept = alloc::vec![0; self.weights.len()];
        self.advance(lane, &mut kept, earliest);
        (earliest..).find(|_| {
            self.advance(lane, &mut kept, 1);
            kept[source] > count
        })
    }

    /// How far `count` samples are behind a source's share of `turns`, in units of `1 / total`.
    fn lag(&self, source: usize, turns: u64, count: u64) -> i64 {
        // Both products may wrap, but their difference is small.
        self.weights[source].wrapping_mul(turns).wrapping_sub(count.wrapping_mul(self.total)) as i64
    }

    /// Whether taking `choice` at `turn` is sure to force no source a whole sample behind later.
    fn is_safe(&self, choice: usize, turn: u64, kept: &[u64]) -> bool {
        let total = self.total as i64;
        for later in 0..=LOOKAHEAD {
            let lag = |source: usize| {
                self.lag(source, turn + later, kept[source] + u64::from(source == choice))
            };
            // From here on the choice was due anyway, or all leads together are under one sample.
            let leads: i64 = (0..kept.len()).map(|source| (-lag(source)).max(0)).sum();
            if lag(choice) >= 0 || leads < total {
                return true;
            }
            let due = (0..kept.len()).map(lag).filter(|&lag| lag >= total).map(|lag| lag / total);
            if due.sum::<i64>() > later as i64 {
                return false;
            }
        }
        false
    }

    /// Whether a lane could have kept these counts.
    pub(super) fn allows(&self, kept: &[u64]) -> bool {
        let Some(turns) = kept.iter().try_fold(0u64, |sum, &count| sum.checked_add(count)) else {
            return false;
        };
        let total = u128::from(self.total);
        kept.len() == self.weights.len()
            && turns < u64::MAX / 2
            && self.weights.iter().zip(kept).all(|(&weight, &count)| {
                (u128::from(weight) * u128::from(turns)).abs_diff(u128::from(count) * total) < total
            })
    }
}

/// Spreads the lanes evenly over a turn, by their numbers read backwards in binary. Neighbouring
/// sources run in opposite directions, so that where one is early the other is late.
fn phase(lane: usize, source: usize) -> u64 {
    let spread =
        (lane as u16).reverse_bits().wrapping_add((source as u16 / 2).wrapping_mul(40_503));
    u64::from(if source.is_multiple_of(2) { spread } else { !spread })
}
