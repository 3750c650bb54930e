//! The shuffle score and `poor-shuffle`: how far apart neighbours arrive, relative to random pairs.

use alloc::format;
use alloc::vec::Vec;

use super::Kind;
use super::verdict::{Advice, Case, EXAMPLES};
use crate::log::{Header, Key};
use crate::{Fingerprint, SampleRng};

/// A score below this is a finding.
const POOR: f64 = 0.4;
/// With fewer samples than this, any order could be a fair draw.
pub(super) const MIN_SAMPLES: usize = 24;
/// This many pairs estimate the score to within half a percent.
const PAIRS: usize = 1 << 16;

const SMALL_BUFFER: Advice = (
    "The data is read in storage order or through a small shuffle buffer or window. That is harmless only if it was shuffled when it was written.",
    "Shuffle the samples' indices, or enlarge the buffer and read many shards at once.",
);
const ALIKE: Advice = (
    "Every epoch reads in the same order or the same blocks, and only a small buffer stirs it.",
    "Shuffle the shards anew in each epoch, and enlarge the buffer.",
);

/// How well samples are separated from their neighbours in storage, and in the first pass.
pub(super) struct Score {
    from_storage: f64,
    from_first_pass: f64,
}

impl Score {
    pub(super) fn new(case: &Case<'_>, arrivals: &[u32]) -> Self {
        // In periods of the key, so that the sources of a blend are on one scale.
        let time = |key: u32, sight: usize| {
            let sample = &case.samples[key as usize];
            f64::from(sample.sights[sight]) * f64::from(sample.count)
        };
        let again: Vec<u32> =
            arrivals.iter().copied().filter(|&key| case.samples[key as usize].count > 1).collect();
        // A sampler pads its last batch with the first samples, in their order.
        let second_pass =
            again.len() >= arrivals.len() / 5 && again.len() as f64 > case.census.batch();
        let score = |keys: &[u32], sight| separation_in_run(case, keys, |key| time(key, sight));
        Self {
            from_storage: score(case.stored, 0),
            from_first_pass: if second_pass { score(&again, 1) } else { 1.0 },
        }
    }

    pub(super) fn value(&self) -> f64 {
        self.from_storage.min(self.from_first_pass)
    }

    pub(super) fn looks_shuffled(&self) -> bool {
        self.from_storage >= POOR
    }

    pub(super) fn judge(&self, case: &mut Case<'_>) {
        if case.facts.evaluation {
            return case.notes.push(
                "The loader evaluates, so its order is not expected to be shuffled or to change."
                    .into(),
            );
        }
        if case.stored.len() < MIN_SAMPLES {
            return case.notes.push("The log has too few samples to judge the shuffle.".into());
        }
        let explained =
            case.has(&[Kind::RanksOverlap, Kind::Repeats, Kind::SameOrder, Kind::Replayed]);
        let (what, score, advice, keys) = if !self.looks_shuffled() {
            let keys = case.stored[..EXAMPLES].to_vec();
            (
                "Samples that are stored together arrive together",
                self.from_storage,
                SMALL_BUFFER,
                keys,
            )
        } else if self.from_first_pass < POOR && !explained {
            (
                "Samples that came together in the first pass do so again",
                self.from_first_pass,
                ALIKE,
                Vec::new(),
            )
        } else {
            return;
        };
        let seen = format!(
            "{what}: they are {:.1}% as far apart as a uniform shuffle would put them.",
            100.0 * score
        );
        let evidence = case.everywhere(case.census.deliveries(), keys);
        case.report(Kind::PoorShuffle, seen, advice, evidence);
    }
}

/// Phases put sources apart in time, which says nothing of a shuffle. So each is then taken alone.
fn separation_in_run(case: &Case<'_>, keys: &[u32], time: impl Fn(u32) -> f64) -> f64 {
    let has_phases = |run: &&Header| run.sources.len() > 1 && run.details.phases.len() > 1;
    let Some(run) = case.facts.run.as_ref().filter(has_phases) else {
        return separation(keys, time);
    };
    let mut by_source = alloc::vec![Vec::new(); run.sources.len()];
    for &key in keys {
        if let Key::Stored { source, .. } = case.keys.get(key)
            && let Some(own) = by_source.get_mut(source as usize)
        {
            own.push(key);
        }
    }
    let judged = by_source.iter().filter(|keys| keys.len() >= MIN_SAMPLES);
    judged.map(|keys| separation(keys, &time)).fold(1.0, f64::min)
}

/// The mean time between neighbours in `keys` over that between any two, at most 1. It is raised
/// by two standard errors, so that a small uniform shuffle is not marked down by chance.
fn separation(keys: &[u32], time: impl Fn(u32) -> f64) -> f64 {
    let Some(neighbours) = keys.len().checked_sub(1).filter(|&pairs| pairs > 0) else { return 1.0 };
    let mut rng = SampleRng::keyed(Fingerprint::new());
    let mut any = |below: usize| rng.below(below as u64) as usize;
    let (mut near, mut far) = (0.0, 0.0);
    let draws = PAIRS.min(16 * neighbours);
    for draw in 0..draws {
        let at = if neighbours <= PAIRS / 16 { draw % neighbours } else { any(neighbours) };
        let here = time(keys[at]);
        near += (here - time(keys[at + 1])).abs();
        far += (here - time(keys[any(keys.len())])).abs();
    }
    let error = 0.8 / neighbours.min(draws).isqrt() as f64;
    if far > 0.0 { (near / far * (1.0 + 2.0 * error)).min(1.0) } else { 1.0 }
}
