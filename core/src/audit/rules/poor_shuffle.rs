//! The shuffle score and `poor-shuffle`: how far apart neighbours arrive, relative to random pairs.
//!
//! Take up to 65,536 pairs of samples that are neighbours in storage, and divide the mean distance
//! between their first arrivals by that of any two samples. A uniform shuffle gives 1, storage
//! order 0, and a buffer that holds a share b of a rank's data about 3b. A second ratio does the
//! same for the second arrivals of neighbours in the first pass, and is 0 when epochs repeat. The
//! score is the lower one; for hashed keys, the second.
//!
//! Distances are in units of each sample's own period, which puts a blend's sources on one scale;
//! with phases, the worst source counts. The ratio is raised by two standard errors and capped at
//! 1, so that a small uniform shuffle does not fail by chance.

use alloc::vec::Vec;
use alloc::{format, vec};

use crate::audit::advice::Cause;
use crate::audit::case::{Case, EXAMPLES, Evidence};
use crate::audit::{Kind, plots};
use crate::log::{Header, Key};
use crate::{Fingerprint, SampleRng};

/// A score below this is a finding.
const POOR: f64 = 0.4;
/// With fewer samples than this, any order could be a fair draw.
const MIN_SAMPLES: usize = 24;
/// This many pairs estimate the score to within half a percent.
const PAIRS: usize = 1 << 16;

/// How well samples are separated from their neighbours in storage, and in the first pass.
pub(super) struct Score {
    from_storage: f64,
    from_first_pass: f64,
    /// As `from_first_pass`, for samples a step apart. Length buckets keep only a batch together.
    from_next_step: f64,
    /// The keys that come more than once, in order of first sight.
    again: Vec<u32>,
}

impl Score {
    pub(super) fn new(case: &Case<'_>) -> Self {
        let (census, batch) = (case.census, case.census.batch as usize);
        // In periods of the key, so that the sources of a blend are on one scale.
        let time = |key: u32, sight: usize| {
            let sample = &census.samples[key as usize];
            f64::from(sample.sights[sight]) * f64::from(sample.count)
        };
        let returns = |key: &u32| census.samples[*key as usize].count > 1;
        let again: Vec<u32> = census.arrivals.iter().copied().filter(returns).collect();
        // A sampler pads its last batch with the first samples, and copies come at once.
        let has_second_pass = again.len() >= census.arrivals.len() / 5
            && again.len() > 2 * batch
            && case.facts.intended.is_empty();
        let score = |keys: &[u32], sight, distance| match sight == 0 || has_second_pass {
            true => separation_in_run(case, keys, distance, |key| time(key, sight)),
            false => 1.0,
        };
        Self {
            from_storage: score(case.stored, 0, 1),
            from_first_pass: score(&again, 1, 1),
            from_next_step: score(&again, 1, batch),
            again,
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
        let is_alike = self.from_first_pass.max(self.from_next_step) < POOR && !explained;
        let (what, score, cause, keys, sight) = if !self.looks_shuffled() {
            let what = "Samples that are stored together arrive together";
            (what, self.from_storage, Cause::SmallBuffer, case.stored, 0)
        } else if is_alike {
            let what = "Samples that came together in the first pass do so again";
            (what, self.from_first_pass, Cause::SameBlocks, &self.again[..], 1)
        } else {
            if self.value() < POOR && !explained {
                case.notes.push("The score is low because the same samples share a batch in each epoch, as with length buckets. The batches' order changes.".into());
            }
            return;
        };
        let seen = format!(
            "{what}: they are {:.1}% as far apart as a uniform shuffle would put them.",
            100.0 * score
        );
        let figures = vec![plots::arrivals(case, keys, sight)];
        let keys = keys.iter().take(EXAMPLES).copied().collect();
        let evidence = Evidence { keys, figures, ..case.everywhere(case.census.deliveries()) };
        case.report(Kind::PoorShuffle, seen, cause, evidence);
    }
}

/// Phases put sources apart in time, which says nothing of a shuffle. So each is then taken alone.
fn separation_in_run(
    case: &Case<'_>,
    keys: &[u32],
    distance: usize,
    time: impl Fn(u32) -> f64,
) -> f64 {
    let has_phases = |run: &&Header| run.sources.len() > 1 && run.details.phases.len() > 1;
    let Some(run) = case.facts.run.as_ref().filter(has_phases) else {
        return separation(keys, distance, time);
    };
    let mut by_source = vec![Vec::new(); run.sources.len()];
    for &key in keys {
        if let Key::Stored { source, .. } = case.keys.get(key)
            && let Some(own) = by_source.get_mut(source as usize)
        {
            own.push(key);
        }
    }
    let judged = by_source.iter().filter(|keys| keys.len() >= MIN_SAMPLES);
    judged.map(|keys| separation(keys, distance, &time)).fold(1.0, f64::min)
}

/// The mean time between keys `distance` apart in `keys` over that between any two, at most 1.
/// It is raised by two standard errors, so that a small uniform shuffle is not marked down by chance.
fn separation(keys: &[u32], distance: usize, time: impl Fn(u32) -> f64) -> f64 {
    let Some(neighbours) = keys.len().checked_sub(distance).filter(|&pairs| pairs > 0) else {
        return 1.0;
    };
    let mut rng = SampleRng::keyed(Fingerprint::new());
    let mut any = |below: usize| rng.below(below as u64) as usize;
    let (mut near, mut far) = (0.0, 0.0);
    let draws = PAIRS.min(16 * neighbours);
    for draw in 0..draws {
        let at = if neighbours <= PAIRS / 16 { draw % neighbours } else { any(neighbours) };
        let here = time(keys[at]);
        near += (here - time(keys[at + distance])).abs();
        far += (here - time(keys[any(keys.len())])).abs();
    }
    let error = 0.8 / neighbours.min(draws).isqrt() as f64;
    if far > 0.0 { (near / far * (1.0 + 2.0 * error)).min(1.0) } else { 1.0 }
}
