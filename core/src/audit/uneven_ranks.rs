//! `uneven-ranks`: ranks that end at different steps, unless the run went on with fewer.

use alloc::vec::Vec;
use alloc::{format, vec};

use super::verdict::{Advice, Case, Evidence};
use super::{Census, Delivery, Facts, Kind, Sample};

const UNEVEN: Advice = (
    "The ranks' shares differ in size, as when shards do not divide evenly among them; or the job was killed or is still running.",
    "Give every rank the same number of steps: split by sample, or fix the epoch's length (with_epoch), or use Join.",
);

#[derive(Debug)]
pub(super) struct UnevenRanks {
    ends: Vec<(u32, u64)>,
    /// The step at which the first rank ends, and for each rank whether it goes on past that.
    first_end: u64,
    goes_on: Vec<bool>,
    /// The samples and the batches of those that go on, up to that step and after it.
    before: [u64; 2],
    after: [u64; 2],
    /// Their samples after that step that were last delivered by a rank that has ended.
    inherited: u64,
}

impl UnevenRanks {
    pub(super) fn new(census: &Census, facts: &Facts) -> Self {
        let all = || census.active().map(|(rank, count)| (rank, count.last_step)).collect();
        let ends: Vec<(u32, u64)> = facts.ends.clone().unwrap_or_else(all);
        let first_end = ends.iter().map(|&(_, end)| end).min().unwrap_or(u64::MAX);
        let goes_on = census.ranks.iter().map(|rank| rank.last_step > first_end).collect();
        Self { ends, first_end, goes_on, before: [0; 2], after: [0; 2], inherited: 0 }
    }

    pub(super) fn batch(&mut self, delivery: Delivery<'_>, samples: &[Sample]) {
        if !self.goes_on[delivery.rank as usize] {
            return;
        }
        let side = if delivery.step > self.first_end {
            let theirs = |sample: &&Sample| sample.seen > 0 && !self.goes_on[sample.rank as usize];
            let samples = delivery.keys.iter().map(|&key| &samples[key as usize]);
            self.inherited += samples.filter(theirs).count() as u64;
            &mut self.after
        } else {
            &mut self.before
        };
        *side = [side[0] + delivery.keys.len() as u64, side[1] + 1];
    }

    /// Whether the lowest ranks went on with larger batches, or with the others' samples.
    fn went_on_with_fewer(&self, case: &Case<'_>) -> bool {
        let last = case.census.clock.step;
        let lowest = self.ends.is_sorted_by_key(|&(_, end)| end != last);
        let mean = |[samples, batches]: [u64; 2]| samples as f64 / batches.max(1) as f64;
        let larger = mean(self.after) >= 1.1 * mean(self.before);
        let together = self.ends.iter().all(|&(_, end)| end == last || end == self.first_end);
        // One step more is no new run.
        let lasting = (last - self.first_end) as f64 * case.census.batch()
            >= case.census.distinct as f64 / 4.0;
        lowest
            && last - self.first_end > 1
            && (larger || (together && lasting && self.inherited * 20 >= self.after[0].max(1)))
    }

    pub(super) fn judge(&self, case: &mut Case<'_>) {
        let last = self.ends.iter().fold(0, |last, &(_, end)| end.max(last));
        if last <= self.first_end {
            return;
        }
        let (short, long): (Vec<_>, Vec<_>) = self.ends.iter().partition(|&&(_, end)| end < last);
        let [short, long] =
            [short, long].map(|ends| ends.iter().map(|&(rank, _)| rank).collect::<Vec<u32>>());
        let (first, ended, others) = (self.first_end, case.ranks(&short), case.ranks(&long));
        if case.facts.run.is_none()
            && last == case.census.clock.step
            && self.went_on_with_fewer(case)
        {
            return case.notes.push(format!("After step {first} the run went on without {ended}, which is read as a resume on fewer ranks."));
        }
        let seen =
            format!("The last step is {last} on {others}, but as early as {first} on {ended}.");
        let evidence =
            Evidence { ranks: short, steps: [first, last], keys: vec![], affected: self.after[0] };
        case.report(Kind::UnevenRanks, seen, UNEVEN, evidence);
    }
}
