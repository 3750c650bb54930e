//! Finds where a log's epochs begin.
//!
//! It takes them from the first of these that the log has:
//!
//! - Each sample's epoch, as in feedline's logs.
//! - `epoch`, or steps that restart, unless the data shows them to be part of a pass or several
//!   passes.
//! - Long stretches in which no sample repeats.
//! - An estimate: as many deliveries as there are distinct samples.

use alloc::vec;
use alloc::vec::Vec;

use super::census::Census;
use super::stretches::Stretch;

#[derive(Debug)]
pub(super) enum Epochs {
    /// The loader gives each key's epoch.
    OfKeys,
    /// The loop logged these.
    Logged(Vec<u64>),
    /// The log shows them. `starts` has the ticks before each.
    Inferred { starts: Vec<u64> },
    /// As `Inferred`, until samples come back at any time. From the last start on, every `length`
    /// deliveries are taken for an epoch.
    Estimated { starts: Vec<u64>, length: u64 },
}

impl Epochs {
    /// `size` is the dataset's, if that is known. A blend's logged epochs are not its sources',
    /// so for one `may_use_labels` is false.
    pub(super) fn find(census: &Census, size: Option<u64>, may_use_labels: bool) -> Self {
        if census.has_key_epochs {
            return Self::OfKeys;
        }
        let (scale, stretches) = (Scale::new(census, size), &census.stretches.list[..]);
        // Of a log that begins in mid-run, nothing counts before its first whole pass.
        let mut rest = match stretches.iter().position(|it| scale.is_full(it.deliveries)) {
            Some(first) if !census.is_from_start() => &stretches[first..],
            _ => stretches,
        };
        // A loop's epochs need not be passes over the data. If every pass is whole, none is at fault.
        let is_exact = rest.iter().rev().skip(1).all(|it| scale.is_full(it.deliveries));
        if may_use_labels && labels_are_passes(census, size, is_exact) {
            return Self::Logged(census.labels.keys().copied().collect());
        }
        let (mut starts, mut previous) = (vec![0], None);
        while let Some(first) = rest.first() {
            let Some(count) = scale.next_epoch(rest, previous) else {
                // Only a cut between two long stretches is an epoch's end. A buffer blurs the others.
                if scale.is_long(first) && first.start > 0 {
                    starts.push(first.start);
                }
                let is_one_epoch =
                    |&size: &u64| census.deliveries() <= size + size / 20 + census.batch;
                let length = size.filter(is_one_epoch).unwrap_or(scale.keys);
                return Self::Estimated { starts, length };
            };
            starts.extend(Some(first.start).filter(|&start| start > 0));
            previous = Some(rest[..count].iter().map(|it| it.deliveries).sum());
            rest = &rest[count..];
        }
        Self::Inferred { starts }
    }
}

/// Whether each logged epoch is meant as one pass over the data, and not as a part or as several.
fn labels_are_passes(census: &Census, size: Option<u64>, is_exact: bool) -> bool {
    let (lengths, keys) = (Vec::from_iter(census.labels.values().copied()), census.distinct());
    let Some((&last, finished)) = lengths.split_last() else { return false };
    let (size, batch, stretches) = (size.unwrap_or(0), census.batch, &census.stretches.list);
    let is_pass = |&length: &u64| length <= size.max(keys + keys / 5) + batch;
    let has_pass =
        finished.iter().any(is_pass) || (is_pass(&last) && (finished.is_empty() || last >= keys));
    // A stream that goes on from one logged epoch to the next repeats nothing there.
    let beyond = stretches[0].deliveries.saturating_sub(lengths[0] + batch);
    let goes_on = beyond as f64 * lengths[0] as f64 >= 10.0 * census.pool().max(size as f64);
    let agree =
        stretches.iter().zip(&lengths).all(|(it, &length)| it.deliveries.abs_diff(length) <= batch);
    // No buffer across passes repeats a key so early, and no pass is so small a part of the data.
    let (repeats_early, is_part) = (stretches[0].deliveries < keys / 3, keys < size / 4 * 3);
    (has_pass || repeats_early) && !goes_on && (agree || !is_exact || is_part)
}

/// What a stretch's length is judged against.
struct Scale {
    keys: u64,
    size: u64,
    /// What padding, `drop_last` and a cut at a whole step may add to a pass or take from it.
    slack: u64,
    batch: u64,
    pool: f64,
    is_lone_rank: bool,
}

impl Scale {
    fn new(census: &Census, size: Option<u64>) -> Self {
        let (keys, batch, pool) = (census.distinct(), census.batch, census.pool());
        let (size, is_lone_rank) = (size.unwrap_or(0).max(keys), census.active().count() == 1);
        Self { keys, size, slack: (2 * batch).min(keys / 3), batch, pool, is_lone_rank }
    }

    fn is_full(&self, deliveries: u64) -> bool {
        deliveries + self.slack >= self.keys
    }

    /// Whether random draws would hardly ever last so long with no repeat.
    fn is_long(&self, stretch: &Stretch) -> bool {
        let clean = stretch.deliveries.saturating_sub(self.batch) as f64;
        self.is_full(stretch.deliveries)
            || (stretch.ticks >= 3 && clean * clean >= 24.0 * self.pool)
    }

    /// How many of `stretches` make up the next epoch, if they show one. The last may be unfinished.
    /// `previous` is the length of the epoch before.
    fn next_epoch(&self, stretches: &[Stretch], previous: Option<u64>) -> Option<usize> {
        let [first, second, later @ ..] = stretches else { return Some(1) };
        // One step is no pass, though ranks that copy each other can make it as long as one.
        if first.ticks == 1 {
            return None;
        }
        if self.is_full(first.deliveries) {
            return Some(1);
        }
        if !self.is_long(first) {
            return None;
        }
        // A short epoch's end shows only once a key comes again, which takes a while.
        let margin = self.slack + 12 * self.size / first.deliveries.max(1);
        let is_alike = |it: &Stretch| it.deliveries.abs_diff(first.deliveries) <= margin;
        let is_cut_off = |it: &Stretch| it.deliveries <= first.deliveries + margin;
        let are_regular = match &stretches[1..stretches.len().min(4)] {
            _ if previous.is_some_and(|it| it.abs_diff(first.deliveries) <= margin) => true,
            [last] => is_alike(last),
            [between @ .., last] => between.iter().all(is_alike) && is_cut_off(last),
            [] => false,
        };
        // The second is the rest of the epoch if it goes back into the first, or makes it whole.
        let sum = first.deliveries + second.deliveries;
        let is_all_ranks = !self.is_lone_rank || previous.is_some_and(|it| self.is_full(it));
        let is_whole = self.is_full(sum) || (later.is_empty() && is_all_ranks);
        if second.goes_back() {
            is_whole.then_some(2)
        } else if are_regular || (self.is_full(second.deliveries) && sum > self.keys + self.slack) {
            Some(1)
        } else {
            (is_whole && sum <= self.size + self.slack).then_some(2)
        }
    }
}
