//! `replayed`, where the replay is not sample for sample: a shuffle buffer has a new seed, or the
//! ranks are fewer. In the first pass it still shows, as old data and then new data again.

use alloc::format;
use alloc::vec::Vec;

use super::same_order::NO_STATE;
use super::verdict::{Case, EXAMPLES};
use super::{Clock, Delivery, Kind, Sample};

/// Steps are judged in groups of at least this many samples.
const GROUP: u64 = 16;

#[derive(Clone, Debug, Default)]
struct Stretch {
    start: u64,
    steps: [u64; 2],
    samples: u64,
    returns: u64,
    /// The sum of the returns' gaps, and of their squares.
    gaps: [f64; 2],
    keys: Vec<u32>,
}

#[derive(Debug, Default)]
pub(super) struct InexactReplay {
    group: Stretch,
    /// The groups that were nearly all old, until new data came again.
    old: Option<Stretch>,
    /// The samples since, in groups that were all new.
    new_again: u64,
}

impl InexactReplay {
    pub(super) fn batch(&mut self, delivery: Delivery<'_>, clock: &Clock, samples: &[Sample]) {
        let group = &mut self.group;
        if group.samples == 0 {
            (group.start, group.steps[0]) = (clock.position, clock.step);
        }
        group.steps[1] = clock.step;
        group.samples += delivery.keys.len() as u64;
        for &key in delivery.keys.iter().filter(|&&key| samples[key as usize].seen > 0) {
            let gap = (clock.position - samples[key as usize].last) as f64;
            group.returns += 1;
            group.gaps = [group.gaps[0] + gap, group.gaps[1] + gap * gap];
            if group.keys.len() < EXAMPLES {
                group.keys.push(key);
            }
        }
    }

    pub(super) fn end_step(&mut self) {
        if self.group.samples < GROUP {
            return;
        }
        let group = core::mem::take(&mut self.group);
        let is_old = group.returns * 5 >= group.samples * 4;
        match &mut self.old {
            None if is_old => self.old = Some(group),
            Some(old) if is_old && self.new_again == 0 => {
                old.steps[1] = group.steps[1];
                old.samples += group.samples;
                old.returns += group.returns;
                old.gaps = [old.gaps[0] + group.gaps[0], old.gaps[1] + group.gaps[1]];
            }
            Some(_) if group.returns == 0 => self.new_again += group.samples,
            _ => {}
        }
    }

    pub(super) fn judge(&self, case: &mut Case<'_>) {
        let explained = case.has(&[Kind::RanksOverlap, Kind::Repeats, Kind::Replayed]);
        let whole = case.census.is_from_start() && !case.census.is_sparse() && !case.facts.partial;
        let Some(old) =
            self.old.as_ref().filter(|_| whole && !explained && case.facts.run.is_none())
        else {
            return;
        };
        let [mean, square] = old.gaps.map(|sum| sum / old.returns as f64);
        // A new shuffle of the same samples would spread the gaps by two fifths of their mean.
        let in_order = square - mean * mean <= 0.1 * mean * mean;
        let least = (2.0 * case.census.batch()).max(64.0) as u64;
        // A batch of a blend may be all from a small source, but not so many in a row.
        let lasting = old.samples >= least && old.samples as f64 >= 0.5 * mean;
        if in_order
            && lasting
            && self.new_again >= least
            && old.samples <= old.start + old.start / 10
        {
            let [first, last] = old.steps;
            let seen = format!(
                "Steps {first} to {last} go over earlier data in much the same order, and then new data comes again: {} are replayed.",
                case.share(old.returns)
            );
            let mut evidence = case.everywhere(old.returns, old.keys.clone());
            evidence.steps = old.steps;
            case.report(Kind::Replayed, seen, NO_STATE, evidence);
        }
    }
}
