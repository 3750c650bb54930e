//! `ranks-overlap` and `repeats`: keys that come back long before their own period is over.
//!
//! A sound loader has early returns too, where one epoch meets the next. So they are weighed
//! against chance: the number that drawing samples at random would give.

use alloc::vec::Vec;
use alloc::{format, vec};

use hashbrown::HashMap;

use super::single_rank::SingleRank;
use super::verdict::{Advice, Case, EXAMPLES, Evidence};
use super::{Census, Clock, Delivery, Kind, Sample};
use crate::Fingerprint;

/// A return is early within this share of the key's period.
const EARLY: f64 = 1.0 / 8.0;
/// The log is cut into this many parts, to tell a lasting fault from an epoch's end.
const PARTS: usize = 32;
/// A return is on another rank, or on the same one.
const ACROSS: usize = 0;
const WITHIN: usize = 1;

const SAME_STREAM: Advice = (
    "Every rank reads the same stream: there is no DistributedSampler or split by node, or each process believes it is rank 0.",
    "Give the loader DistributedSampler(dataset), or split an iterable data set by rank, and check the rank and world size that it is given.",
);
const SEED_PER_RANK: Advice = (
    "Each rank shuffles with a seed of its own, so their shares overlap; or the data is not split between ranks.",
    "Give DistributedSampler the same seed on every rank. Add the rank only to the seeds of augmentation and dropout.",
);
const SAME_WORKERS: Advice = (
    "The workers of an iterable data set do not split it, so each yields the whole of the rank's share.",
    "Slice the data by torch.utils.data.get_worker_info(), or use wds.split_by_worker.",
);
const REPLACEMENT: Advice = (
    "Workers that do not split the data each shuffle all of it, or samples or shards are drawn with replacement.",
    "Slice the data by torch.utils.data.get_worker_info(), and sample without replacement (replacement=False, resampled=False).",
);

/// The returns of one kind on one rank, or on all.
#[derive(Clone, Debug, Default)]
struct Tally {
    /// Early returns in each part of the log.
    parts: [u64; PARTS],
    /// How many would be early by chance, and how many in a sound loader.
    chance: f64,
    sound: f64,
    /// Early returns whose earlier delivery was this rank's.
    lent: u64,
    /// Batches that equal another rank's in the same step, or this rank's previous one.
    copies: u64,
    /// Keys whose second delivery came in the first half of their first period.
    opening: u64,
    steps: Option<[u64; 2]>,
    keys: Vec<u32>,
}

impl Tally {
    fn early(&self) -> f64 {
        self.parts.iter().sum::<u64>() as f64
    }

    fn note(&mut self, step: u64, key: u32) {
        self.steps = Some([self.steps.map_or(step, |[first, _]| first), step]);
        if self.keys.len() < EXAMPLES && !self.keys.contains(&key) {
            self.keys.push(key);
        }
    }

    fn merge(mut self, other: &Self) -> Self {
        self.parts.iter_mut().zip(other.parts).for_each(|(sum, part)| *sum += part);
        self.chance += other.chance;
        self.sound += other.sound;
        self.copies += other.copies;
        self.opening += other.opening;
        let both = [self.steps, other.steps].into_iter().flatten();
        self.steps = both.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        if self.keys.is_empty() {
            self.keys.clone_from(&other.keys);
        }
        self
    }

    /// Whether early returns are `times` as many as by chance, and go on through the log.
    fn is_far_above_chance(&self, times: f64) -> bool {
        let early = self.early();
        early >= times * self.chance && exceeds(early, self.chance, 4.0) && spread(self.parts) >= 5
    }
}

/// Whether `count` is `sigmas` standard deviations above a Poisson `mean`.
fn exceeds(count: f64, mean: f64, sigmas: f64) -> bool {
    count > mean && (count - mean) * (count - mean) >= sigmas * sigmas * mean
}

/// The fewest parts that hold four fifths of the total.
fn spread(mut parts: [u64; PARTS]) -> usize {
    parts.sort_unstable();
    let (total, mut rest) = (parts.iter().sum::<u64>(), 0);
    let small = parts.iter().take_while(|&&part| {
        rest += part;
        rest * 5 <= total
    });
    PARTS - small.count()
}

#[derive(Debug)]
pub(super) struct OverlapAndRepeats {
    deliveries: f64,
    batch: f64,
    tallies: Vec<[Tally; 2]>,
    /// The hash of each batch of this step, with its rank, and of each rank's latest.
    this_step: HashMap<u64, u32>,
    latest: Vec<u64>,
    returns: u64,
    /// The position of the third return. Chance brings that very soon.
    third_return: u64,
    /// Whether deliveries come with their epochs.
    counted: bool,
    /// For a log of one rank, which may be all of the run or a part.
    single_rank: Option<SingleRank>,
}

impl OverlapAndRepeats {
    pub(super) fn new(census: &Census, samples: &[Sample]) -> Self {
        Self {
            single_rank: (census.active().count() == 1).then(|| SingleRank::new(census, samples)),
            deliveries: census.deliveries() as f64,
            batch: census.batch(),
            tallies: vec![Default::default(); census.ranks.len()],
            this_step: HashMap::new(),
            latest: vec![0; census.ranks.len()],
            returns: 0,
            third_return: 0,
            counted: false,
        }
    }

    /// Looks for whole batches that are copies, which show even in a log of a few steps.
    pub(super) fn batch(&mut self, delivery: Delivery<'_>, clock: &Clock) {
        let Delivery { step, rank, keys, epochs } = delivery;
        self.counted |= !epochs.is_empty();
        if clock.position == clock.step_starts[0] {
            self.this_step.clear();
        }
        let Some(&key) = keys.first().filter(|_| !self.counted) else { return };
        let sum = keys.iter().map(|&key| Fingerprint::new().word(key.into()).finish());
        let hash = sum.fold(0, u64::wrapping_add);
        let twin = *self.this_step.entry(hash).or_insert(rank);
        let again = core::mem::replace(&mut self.latest[rank as usize], hash) == hash;
        self.tallies[twin as usize][ACROSS].lent +=
            if twin == rank { 0 } else { keys.len() as u64 };
        for (tally, copy) in self.tallies[rank as usize].iter_mut().zip([twin != rank, again]) {
            if copy {
                tally.copies += 1;
                tally.note(step, key);
            }
        }
    }

    #[inline]
    pub(super) fn returned(
        &mut self,
        key: u32,
        sample: &mut Sample,
        rank: u32,
        epoch: Option<u32>,
        clock: &Clock,
    ) {
        self.returns += 1;
        if self.returns <= 3 {
            self.third_return = clock.position;
        }
        // Lengths are shares of the key's period.
        let rate = f64::from(sample.count) / self.deliveries;
        let step = self.batch * rate;
        // With few steps to a pass, the same step is early, and within a rank so is the next.
        let steps = [step <= 1.0 / 2.0, step <= 1.0 / 3.0];
        let tallies = &mut self.tallies[rank as usize];
        for (side, reach) in [(ACROSS, 0.5), (WITHIN, 1.5)] {
            let window = if steps[side] { EARLY.max(reach * step) } else { EARLY };
            tallies[side].chance += window;
            tallies[side].sound += window * window / 2.0;
        }
        let side = usize::from(sample.rank == rank);
        let tally = &mut tallies[side];
        tally.opening += u64::from(sample.seen == 1 && clock.position as f64 * rate < 0.5);
        let soon = (clock.position - sample.last) as f64 * rate < EARLY
            || (steps[side] && sample.last >= clock.step_starts[side]);
        if epoch.map_or(soon, |epoch| epoch == sample.epoch) {
            tally.parts
                [(clock.position as f64 / self.deliveries * PARTS as f64) as usize % PARTS] += 1;
            tally.note(clock.step, key);
            if let Some(single_rank) = &mut self.single_rank {
                single_rank.returned(clock.position - sample.last);
            }
            sample.early[side] = sample.early[side].saturating_add(1);
            self.tallies[sample.rank as usize][side].lent += 1;
        }
    }

    fn total(&self, side: usize) -> Tally {
        self.tallies.iter().fold(Tally::default(), |all, rank| all.merge(&rank[side]))
    }

    pub(super) fn judge(&self, case: &mut Case<'_>) {
        if self.counted {
            return;
        }
        if case.facts.shared_keys {
            case.notes.push("The blended data sets may share keys, so only plain copies count as overlap or repeats.".into());
        }
        if self.single_rank.is_some() {
            case.notes.push(
                "The log holds one rank. If the run had more, it cannot show ranks-overlap.".into(),
            );
        }
        if case.census.is_sparse() {
            case.notes.push("Most steps are absent from the log, so only plain copies count as overlap or repeats, and nothing as missing.".into());
        }
        for side in [ACROSS, WITHIN] {
            let all = self.total(side);
            if self.has_copies(case, side) {
                self.report(case, side, all);
            } else if self.is_blatant(case, side, &all) || self.is_like_chance(case, side, &all) {
                if self.single_rank.as_ref().is_some_and(SingleRank::may_be_one_of_many) {
                    case.notes.push("Samples come back at random times, as they do on one rank of a sound run of many. If the run had only this rank, they are drawn with replacement.".into());
                } else {
                    self.report(case, side, all);
                }
            }
        }
    }

    /// With epochs, any key twice in one is a fault. A replay explains it better, if there is one.
    pub(super) fn judge_counted(&self, case: &mut Case<'_>) {
        if self.counted && !case.has(&[Kind::Replayed]) {
            let tallies = [ACROSS, WITHIN].map(|side| (side, self.total(side)));
            for (side, all) in tallies.into_iter().filter(|(_, all)| all.early() > 0.0) {
                self.report(case, side, all);
            }
        }
    }

    /// Whether a rank's batches are copies far more often than a tiny data set would make them.
    fn has_copies(&self, case: &Case<'_>, side: usize) -> bool {
        case.census.active().any(|(rank, count)| {
            let copies = self.tallies[rank as usize][side].copies;
            let samples = copies * count.deliveries / count.batches;
            match side {
                ACROSS => copies * 4 >= count.batches * 3 && samples >= 4,
                // A rank whose whole share is one batch has nothing else to deliver.
                _ => {
                    copies >= 2
                        && samples >= 16
                        && (8..=19).contains(&(copies * 20 / count.batches))
                        && count.fresh * count.batches >= 3 * count.deliveries
                }
            }
        })
    }

    fn is_blatant(&self, case: &Case<'_>, side: usize, all: &Tally) -> bool {
        let keys = case.samples.iter().filter(|sample| sample.early[side] > 0).count() as f64;
        let (distinct, ranks) = (case.census.distinct as f64, self.tallies.len() as f64);
        // Padding repeats less than a batch, and a blend's tiny source is a sliver of the keys.
        keys > self.batch.min(distinct / 10.0).max(distinct / 8.0 / ranks)
            && (all.is_far_above_chance(1.6)
                || self.tallies.iter().any(|rank| rank[side].is_far_above_chance(3.0)))
    }

    /// Whether keys come back as if drawn at random: from the start, throughout, and all over
    /// the data. Two independent shuffles give half of chance, and a sound loader a sixteenth.
    fn is_like_chance(&self, case: &Case<'_>, side: usize, all: &Tally) -> bool {
        let (early, distinct) = (all.early(), case.census.distinct);
        let buffered = side == WITHIN && case.facts.buffered.saturating_mul(4) >= distinct;
        if case.facts.shared_keys
            || case.census.is_sparse()
            || buffered
            || early < 0.25 * all.chance
        {
            return false;
        }
        let (mut places, mut returning) = ([0; PARTS], 0);
        for (place, &key) in case.stored.iter().enumerate() {
            let sample = &case.samples[key as usize];
            places[(place as u64 * PARTS as u64 / distinct) as usize] +=
                u64::from(sample.early[side]);
            returning += u64::from(sample.count > 1);
        }
        // A log that is shorter than a pass has fewer returns by the same position.
        let pass = (distinct as f64)
            .max(self.deliveries * self.deliveries / 2.0 / self.returns as f64)
            .min(distinct as f64 * distinct as f64 / returning as f64);
        // Ranks whose workers have the same seeds all have their first repeat at once.
        let soon = if side == WITHIN { 25.0 * self.tallies.len() as f64 } else { 80.0 };
        let clean = self.third_return as f64;
        clean * clean / pass < soon
            && all.opening >= (returning / 50).max(3)
            && exceeds(early, 1.5 * all.sound, 3.0)
            && spread(all.parts) >= 5
            // A source that a blend repeats lies in one stretch of the storage order.
            && spread(places) as f64 >= (early / 3.0).min(14.0)
    }

    fn report(&self, case: &mut Case<'_>, side: usize, all: Tally) {
        let batches: u64 = case.census.ranks.iter().map(|rank| rank.batches).sum();
        let copied = all.copies * case.census.deliveries() / batches;
        let affected = copied.max(all.early() as u64);
        let weight = |rank: u32| {
            let tally = &self.tallies[rank as usize][side];
            tally.early() as u64 + tally.lent + tally.copies * case.census.deliveries() / batches
        };
        let ranks = || case.census.active().map(|(rank, _)| rank);
        let mut weights: Vec<u64> = ranks().map(weight).filter(|&weight| weight > 0).collect();
        weights.sort_unstable();
        // The second heaviest sets the bar, since every copy is charged to the first rank too.
        let bar = weights.iter().rev().take(2).min().map_or(1, |weight| weight.div_ceil(4));
        let ranks: Vec<u32> = ranks().filter(|&rank| weight(rank) >= bar).collect();
        let in_step = copied * 2 >= affected || all.early() >= 2.5 * all.chance;
        let (kind, what, advice) = match (side, in_step) {
            (ACROSS, true) => (Kind::RanksOverlap, "another rank had just delivered", SAME_STREAM),
            (ACROSS, false) => {
                (Kind::RanksOverlap, "another rank had delivered shortly before", SEED_PER_RANK)
            }
            (_, true) => (Kind::Repeats, "the same rank had just delivered", SAME_WORKERS),
            (_, false) => {
                (Kind::Repeats, "the same rank had delivered shortly before", REPLACEMENT)
            }
        };
        let steps = all.steps.unwrap_or_default();
        let seen = format!(
            "On {}, in steps {} to {}, {} are samples that {what}.",
            case.ranks(&ranks),
            steps[0],
            steps[1],
            case.share(affected)
        );
        case.report(kind, seen, advice, Evidence { ranks, steps, keys: all.keys, affected });
    }
}
