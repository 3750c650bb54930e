//! `same-order` and `replayed`: stretches that repeat an earlier one sample for sample.
//!
//! Pairs of successive keys are remembered, all of them or in a long log a fixed share chosen by
//! hash. A recurrence is a stretch whose pairs came before, at a steady distance. That distance
//! tells the two findings apart: a whole number of passes, or not.

use alloc::vec::Vec;
use alloc::{format, vec};

use hashbrown::HashMap;

use super::census::RankCount;
use super::poor_shuffle::MIN_SAMPLES;
use super::verdict::{Advice, Case, EXAMPLES, Evidence};
use super::{Census, Clock, Delivery, Kind, Sample};
use crate::Fingerprint;
use crate::log::Key;

/// The longest recurrences of each rank are kept.
const KEPT: usize = 32;

const NO_SET_EPOCH: Advice = (
    "The shuffle has the same seed in every epoch: set_epoch is never called, or there is no shuffle.",
    "Call sampler.set_epoch(epoch) before each epoch, or add the epoch to the shuffle's seed.",
);
const NO_SHUFFLE: Advice = (
    "The shuffle is `none`.",
    "Use --shuffle full, or window for data that is remote or compressed.",
);
pub(super) const NO_STATE: Advice = (
    "The run was resumed without the loader's state, so the data started again.",
    "Save the loader's state with the model and restore both (StatefulDataLoader, or feedline's --resume).",
);

#[derive(Clone, Debug, Default)]
struct Recurrence {
    rank: u32,
    /// How many ticks before it came the first time, and at which step that began.
    lag: u64,
    source_step: u64,
    /// Its first and last tick, step, and position among the rank's deliveries.
    ticks: [u64; 2],
    steps: [u64; 2],
    places: [u64; 2],
    /// The rank's deliveries before its first and its last batch.
    batch_starts: [u64; 2],
    pairs: u64,
    /// The pairs whose key had already come in the pass under way.
    ahead: u64,
    keys: Vec<u32>,
}

impl Recurrence {
    fn length(&self) -> u64 {
        self.ticks[1] - self.ticks[0] + 1
    }

    fn samples(&self) -> u64 {
        self.places[1] - self.places[0] + 2
    }
}

#[derive(Clone, Debug, Default)]
struct RankMatcher {
    /// The samples of this rank in one pass.
    pass: f64,
    /// The pairs that a recurrence needs, to be beyond chance.
    needed: u64,
    previous: Option<u32>,
    place: u64,
    batch_start: u64,
    open: Option<Recurrence>,
    /// Rises with each pair that fits the open recurrence, and falls twice as fast with the others.
    credit: i32,
    recurrences: Vec<Recurrence>,
    /// The number of recurrences and their samples, dropped ones included.
    found: u64,
    covered: u64,
}

impl RankMatcher {
    fn close(&mut self) {
        let Some(recurrence) = self.open.take() else { return };
        if recurrence.pairs >= self.needed && recurrence.length() >= 2 {
            self.found += 1;
            self.covered += recurrence.samples();
            self.recurrences.push(recurrence);
            if self.recurrences.len() == 2 * KEPT {
                self.recurrences.sort_by_key(|recurrence| core::cmp::Reverse(recurrence.pairs));
                self.recurrences.truncate(KEPT);
            }
        }
    }

    /// Takes a pair that ends in `key`, and last came at the tick and step `before`.
    fn add_pair(
        &mut self,
        rank: u32,
        key: u32,
        seen: u16,
        before: Option<[u64; 2]>,
        clock: &Clock,
    ) {
        let lag = before.map(|[tick, _]| clock.tick - tick);
        // Workers take turns, so an epoch's length in steps wavers a little.
        let fits = |recurrence: &Recurrence| {
            let slack = if recurrence.lag < 16 { 1 } else { 2 + recurrence.lag / 32 };
            lag.is_some_and(|lag| lag.abs_diff(recurrence.lag) <= slack)
        };
        if self.open.as_ref().is_some_and(|recurrence| !fits(recurrence)) {
            self.credit -= 2;
            if self.credit >= 0 {
                return;
            }
            self.close();
        }
        let Some([tick, source_step]) = before else { return };
        if self.open.is_none() {
            self.credit = 0;
        }
        let recurrence = self.open.get_or_insert_with(|| Recurrence {
            rank,
            lag: clock.tick - tick,
            source_step,
            ticks: [clock.tick; 2],
            steps: [clock.step; 2],
            places: [self.place; 2],
            batch_starts: [self.batch_start; 2],
            ..Recurrence::default()
        });
        (recurrence.ticks[1], recurrence.steps[1], recurrence.places[1]) =
            (clock.tick, clock.step, self.place);
        recurrence.batch_starts[1] = self.batch_start;
        recurrence.pairs += 1;
        recurrence.ahead += u64::from(f64::from(seen) > self.place as f64 / self.pass * 1.02);
        if recurrence.keys.len() < EXAMPLES {
            recurrence.keys.push(key);
        }
        self.credit = (self.credit + 1).min(16);
    }
}

#[derive(Debug)]
pub(super) struct SameOrderOrReplay {
    /// One pair in this many is remembered: those whose hash is at most `threshold`.
    stride: u64,
    threshold: u64,
    pairs: HashMap<u64, [u64; 2]>,
    matchers: Vec<RankMatcher>,
}

impl SameOrderOrReplay {
    pub(super) fn new(census: &Census) -> Self {
        let ranks = census.active().count().max(1) as u64;
        let room = (census.distinct / 16).max(ranks * 2048).max(1 << 16);
        let stride = census.deliveries().div_ceil(room).max(1);
        let matcher = |rank: &RankCount| {
            // A rank that copies another, or joined late, is first to few keys.
            let even = (census.distinct / ranks).max(1);
            let pass = if rank.fresh * 4 >= even { rank.fresh } else { even };
            let bits = 2 * census.deliveries().max(1).ilog2() + 8;
            let needed = bits.div_ceil(pass.max(8).ilog2() - 2).max(6).into();
            RankMatcher { pass: pass as f64, needed, ..RankMatcher::default() }
        };
        let matchers = census.ranks.iter().map(matcher).collect();
        Self { stride, threshold: u64::MAX / stride, pairs: HashMap::new(), matchers }
    }

    pub(super) fn batch(&mut self, delivery: Delivery<'_>, clock: &Clock, samples: &[Sample]) {
        let matcher = &mut self.matchers[delivery.rank as usize];
        matcher.batch_start = matcher.place;
        // A rank's next batch may be another worker's, or follow other ranks' rows.
        matcher.previous.take_if(|_| delivery.keys.len() > 2);
        for &key in delivery.keys {
            matcher.place += 1;
            let Some(previous) = matcher.previous.replace(key) else { continue };
            let pair = u64::from(previous) << 32 | u64::from(key);
            if Fingerprint::new().word(pair).finish() <= self.threshold {
                let before = self.pairs.insert(pair, [clock.tick, clock.step]);
                // A copy within one step is overlap, and says nothing either way here.
                if before.is_none_or(|[tick, _]| tick != clock.tick) {
                    matcher.add_pair(delivery.rank, key, samples[key as usize].seen, before, clock);
                }
            }
        }
    }

    pub(super) fn judge(&mut self, case: &mut Case<'_>, shuffled: bool) {
        if case.facts.evaluation {
            return;
        }
        let (deliveries, distinct) = (case.census.deliveries(), case.census.distinct);
        if case.facts.run.as_ref().is_some_and(|run| run.shuffle == "none") {
            let again = |key: &&u32| case.samples[**key as usize].count > 1;
            let keys: Vec<u32> = case.stored.iter().filter(again).take(EXAMPLES).copied().collect();
            if !keys.is_empty() {
                let share = case.share(deliveries - distinct);
                let seen = format!("Every epoch comes in storage order: {share} repeat the first.");
                let evidence = case.everywhere(deliveries - distinct, keys);
                case.report(Kind::SameOrder, seen, NO_SHUFFLE, evidence);
            }
            return;
        }
        self.matchers.iter_mut().for_each(RankMatcher::close);
        let (mut same, mut replayed, mut able) = (vec![], vec![], 0);
        for (rank, count) in case.census.active() {
            let matcher = &self.matchers[rank as usize];
            able += usize::from(count.deliveries as f64 >= 1.5 * matcher.pass);
            for recurrence in &matcher.recurrences {
                match self.classify(recurrence, case, shuffled) {
                    Some(Kind::SameOrder) => same.push(recurrence),
                    Some(_) => replayed.push(recurrence),
                    None => {}
                }
            }
        }
        // With two or three shards each, one rank or another repeats its order by chance.
        if same.chunk_by(|a, b| a.rank == b.rank).count() * 4 >= able * 3
            || case.has(&[Kind::RanksOverlap])
        {
            report(case, Kind::SameOrder, NO_SET_EPOCH, &same);
        }
        report(case, Kind::Replayed, NO_STATE, &replayed);
        let pass = distinct.max(case.facts.samples.unwrap_or(0));
        if deliveries / 3 * 2 < pass && !case.has(&[Kind::SameOrder]) {
            case.notes.push("The log holds less than one and a half passes, so it may be too short to show same-order.".into());
        }
    }

    fn classify(&self, recurrence: &Recurrence, case: &Case<'_>, shuffled: bool) -> Option<Kind> {
        let (matcher, rank) = (
            &self.matchers[recurrence.rank as usize],
            &case.census.ranks[recurrence.rank as usize],
        );
        // A few shuffled samples come in a like order by chance, the more so if packed by length.
        if let Some(run) = case.facts.run.as_ref().filter(|run| run.shuffle != "none")
            && let Some(Key::Stored { source, .. }) =
                recurrence.keys.first().map(|&it| case.keys.get(it))
            && run
                .sources
                .get(source as usize)
                .is_some_and(|it| (1..MIN_SAMPLES as u64).contains(&it.samples))
        {
            return None;
        }
        let (lag, length) = (recurrence.lag as f64, recurrence.length() as f64);
        let is_whole = |batch: f64| {
            let pass = matcher.pass / batch;
            let passes = (lag / pass + 0.5) as u64 as f64;
            passes >= 1.0 && (lag - passes * pass).abs() <= passes * (1.0 + pass / 100.0)
        };
        // A resume on other ranks changes a rank's batch, so a long recurrence may go by its own.
        let mean = rank.deliveries as f64 / (rank.last_tick - rank.first_tick + 1) as f64;
        let own = (recurrence.batch_starts[1] - recurrence.batch_starts[0]) as f64 / (length - 1.0);
        let batch =
            if !is_whole(mean) && length >= 0.9 * lag && is_whole(own) { own } else { mean };
        // In ticks, as the lag is.
        let pass = matcher.pass / batch;
        let blur = 8.0 * self.stride as f64;
        let to_the_end = (rank.deliveries - recurrence.places[1]) as f64 <= batch + blur;
        let cycles = to_the_end && length >= 1.5 * lag;
        if case.has(&[Kind::RanksOverlap, Kind::Repeats]) {
            // The length of a pass is then unknown, and close copies are reported already.
            return (to_the_end && lag >= pass / 2.0 && length >= 0.9 * lag)
                .then_some(Kind::SameOrder);
        }
        // The keys seen so far are no pass if the data set is known to be much larger.
        let cut_short = case.facts.samples.is_some_and(|all| all / 4 * 3 > case.census.distinct);
        if cycles || (is_whole(batch) && !cut_short) {
            let unmistakable = shuffled && matcher.found == 1 && length >= 3.0;
            let enough = length + blur / batch >= 0.9 * pass
                || (to_the_end && (length >= 0.5 * pass || unmistakable));
            return (cycles || enough).then_some(Kind::SameOrder);
        }
        // Shards read through in a new order each epoch are recurrences too, one after another.
        let later = rank.deliveries as f64 - matcher.pass;
        let in_blocks =
            matcher.found > 16 || (matcher.found >= 3 && matcher.covered as f64 >= 0.6 * later);
        let first_pass =
            case.census.is_from_start() && (recurrence.places[0] as f64) < 0.9 * matcher.pass;
        let too_soon = cut_short || recurrence.ahead * 20 >= recurrence.pairs;
        let sure =
            case.facts.run.is_none() || case.samples[recurrence.keys[0] as usize].early != [0; 2];
        (too_soon && sure && recurrence.samples() >= 16 && (first_pass || !in_blocks))
            .then_some(Kind::Replayed)
    }
}

fn report(case: &mut Case<'_>, kind: Kind, advice: Advice, recurrences: &[&Recurrence]) {
    let Some(first) = recurrences.iter().min_by_key(|recurrence| recurrence.ticks[0]) else {
        return;
    };
    let mut ranks: Vec<u32> = recurrences.iter().map(|recurrence| recurrence.rank).collect();
    ranks.dedup();
    let affected = recurrences.iter().map(|recurrence| recurrence.samples()).sum();
    let last = recurrences.iter().fold(0, |last, recurrence| recurrence.steps[1].max(last));
    let (who, share) = (case.ranks(&ranks), case.share(affected));
    let (step, source) = (first.steps[0], first.source_step);
    let seen = match kind {
        Kind::SameOrder => format!(
            "On {who}, the epoch from step {step} has the order of the one from step {source}. Up to step {last}, {share} repeat an earlier order."
        ),
        _ => format!(
            "On {who}, step {step} goes back to the data of step {source}. Up to step {last}, {share} are replayed."
        ),
    };
    let evidence = Evidence { ranks, steps: [step, last], keys: first.keys.clone(), affected };
    case.report(kind, seen, advice, evidence);
}
