//! `ranks-overlap`, `repeats` and `replayed`: keys that come more than once in an epoch.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::buffer;
use super::profile::{ACROSS, Profile, WITHIN};
use crate::Result;
use crate::audit::advice::Cause;
use crate::audit::case::{Case, Evidence};
use crate::audit::count::{Counts, Epoch, FIRST, PREVIOUS};
use crate::audit::epochs::Epochs;
use crate::audit::verdict::counted;
use crate::audit::{Guide, Intended, Kind, plots};

pub(super) fn judge(case: &mut Case<'_>, counts: &Counts<'_>) -> Result<()> {
    if case.census.active().count() == 1 && case.facts.run.is_none() {
        case.notes.push(
            "The log holds one rank. If the run had more, it cannot show ranks-overlap.".into(),
        );
    }
    if counts.census.labels.len() > 1
        && case.upsampled == 0
        && !matches!(counts.bounds, Epochs::Logged(_))
    {
        let passes = counts.census.deliveries() as f64 / counts.census.distinct() as f64;
        case.notes.push(format!("The {} logged epochs hold {passes:.1} passes over the data. The passes are judged, and are called epochs here.", counts.census.labels.len()));
    }
    if let Some(why) = why_uncountable(case, counts) {
        case.notes.push(format!(
            "{why}, so repeats are not counted, except for ranks that copy each other."
        ));
        return Ok(());
    }
    let tolerance = counts.census.tolerance();
    let dirty: Vec<usize> =
        (0..counts.epochs.len()).filter(|&it| is_dirty(case, counts, it, tolerance)).collect();
    let Some((place, profile)) = first_fault(case, counts, &dirty)? else {
        if !dirty.is_empty() {
            case.notes.push("Some samples come twice in an epoch, in a way that fits a shuffle buffer across the epochs' ends, or a log that begins in mid-epoch.".into());
        }
        return Ok(());
    };
    let fault = Fault { counts, place, epoch: &counts.epochs[place], profile, dirty };
    match fault.resume_cause() {
        Some(cause) => fault.report_resume(case, cause),
        None => fault.report_repeats(case),
    }
}

fn why_uncountable(case: &Case<'_>, counts: &Counts<'_>) -> Option<&'static str> {
    let census = counts.census;
    let shares = || census.active().map(|(_, rank)| rank.deliveries);
    let (least, most) = (shares().min().unwrap_or(0), shares().max().unwrap_or(0));
    Some(match counts.bounds {
        _ if case.intends(Intended::Replacement) => "Samples are drawn with replacement",
        _ if case.facts.shared_keys => "Different samples may have the same key",
        Epochs::OfKeys | Epochs::Logged(_) => return None,
        _ if case.intends(Intended::Copies) => {
            "The log has no epochs, and copies cut each pass short"
        }
        _ if census.is_sparse() => "Most steps are absent from the log, which has no epochs",
        _ if most > least + least / 10 + 2 * census.batch
            && census.labels.is_empty()
            && is_each_rank_alone(counts) =>
        {
            "The ranks differ in length and the log has no epochs"
        }
        Epochs::Estimated { .. } if may_be_one_of_many(counts) => {
            "The log has no epochs and looks like one rank's share of a larger run"
        }
        _ => return None,
    })
}

/// Whether a rank stops long before the last, so that its epochs may be shorter too.
fn is_each_rank_alone(counts: &Counts<'_>) -> bool {
    let clock = counts.census.clock;
    let ends = counts.census.active().filter_map(|(_, rank)| rank.last_step);
    ends.min().is_some_and(|end| clock.step - end > clock.tick / 10)
}

/// One rank of a sound run of many gets a random share of each epoch, which looks like drawing with
/// replacement. But no key comes twice in an epoch, so its stretches last longer than by chance.
fn may_be_one_of_many(counts: &Counts<'_>) -> bool {
    let census = counts.census;
    let (mean, variance) = census.spread();
    let clean =
        census.deliveries() as f64 / census.stretches.count as f64 - census.batch as f64 / 2.0;
    // By chance the square of a stretch's mean length is 1.6 times the pool.
    let is_uneven = mean < 1.9 || variance > mean / 4.0;
    census.active().count() == 1
        && census.labels.is_empty()
        && is_uneven
        && (census.stretches.count < 16 || clean * clean > 2.1 * census.pool())
}

/// Whether the epoch at `place` has more repeats than padding explains.
fn is_dirty(case: &Case<'_>, counts: &Counts<'_>, place: usize, tolerance: u64) -> bool {
    let (epoch, batch, keys) =
        (&counts.epochs[place], counts.census.batch, counts.census.distinct());
    // Energon says how large its buffers are, and each rank has samples of its own.
    let has_large_buffer = case.scaled(keys) <= case.facts.buffered.saturating_mul(4);
    let repeats = if has_large_buffer { epoch.across } else { epoch.repeats() };
    // Each worker of a loader may pad a batch of its own.
    let tail = epoch.ticks - u64::from(epoch.repeats_at[0]).min(epoch.ticks);
    let is_padding = tail <= (epoch.ticks / 8).min(8) && epoch.distinct + batch >= keys;
    match counts.bounds {
        Epochs::OfKeys => repeats > 0,
        // The ranks of a blend go through a source at their own pace.
        _ if case.upsampled > 0 && repeats < epoch.deliveries / 16 => false,
        Epochs::Logged(_) => repeats >= tolerance.max(1) && !is_padding,
        Epochs::Inferred { .. } if place == 0 && !counts.census.is_from_start() => false,
        _ => repeats > tolerance + batch / 2 && !is_padding,
    }
}

/// The first of the `dirty` epochs that no shuffle buffer explains.
fn first_fault(
    case: &Case<'_>,
    counts: &Counts<'_>,
    dirty: &[usize],
) -> Result<Option<(usize, Profile)>> {
    let size = case.epoch_size().filter(|_| counts.epochs.len() == 1).unwrap_or(0);
    let profile =
        |place: usize| Profile::new(counts, place, size.max(counts.epochs[place].deliveries));
    let Some(&first) = dirty.first() else { return Ok(None) };
    if matches!(counts.bounds, Epochs::OfKeys) || buffer::totals_drift(counts) {
        return Ok(Some((first, profile(first)?)));
    }
    if first == 0 && counts.census.is_from_start() {
        let profile = profile(0)?;
        if !buffer::fits_first_epoch(counts, &profile) {
            return Ok(Some((0, profile)));
        }
    }
    let isolated = dirty.iter().find(|&&place| buffer::is_isolated(counts, place));
    isolated.map(|&place| Ok((place, profile(place)?))).transpose()
}

struct Fault<'a> {
    counts: &'a Counts<'a>,
    place: usize,
    epoch: &'a Epoch,
    profile: Profile,
    dirty: Vec<usize>,
}

impl Fault<'_> {
    /// Whether the epoch had gone on for longer than random draws could, when the repeats began.
    fn began_late(&self) -> bool {
        let (before, census) = (self.profile.before as f64, self.counts.census);
        let earlier_are_clean = self.place > 0 && self.dirty[0] == self.place;
        let is_long = before * before >= 16.0 * census.distinct() as f64;
        self.epoch.repeats_at[0] >= 2 && (is_long || earlier_are_clean)
    }

    /// What a resume did, if the repeats look like the work of one.
    fn resume_cause(&self) -> Option<Cause> {
        let Self { counts, epoch, profile, .. } = self;
        let (repeats, (gap, variance)) = (profile.repeats as f64, profile.gap);
        if !self.began_late() || profile.in_step as f64 >= repeats / 4.0 {
            return None;
        }
        // A fault in the loop's set-up is in most epochs, and a resume is in few.
        let known = (0..counts.epochs.len()).filter(|&it| !counts.is_estimated(it)).count();
        let is_habit = self.dirty.iter().filter(|&&it| it < known).count() > (known / 2).max(1);
        let density = profile.density;
        let batch = epoch.deliveries as f64 / epoch.ticks as f64;
        let to_start = gap >= 0.9 * f64::from(epoch.repeats_at[0]);
        // All that lay between comes again, at one distance.
        let went_back = variance <= 0.09 * gap * gap
            && (density >= 0.75 || (density >= 0.4 && epoch.across * 4 <= epoch.repeats()))
            && (to_start || repeats >= 0.35 * gap * batch);
        let loses_nothing = epoch.distinct + counts.census.batch >= counts.census.distinct();
        if went_back && (!is_habit || loses_nothing) {
            return Some(if to_start { Cause::NoState } else { Cause::SkippedTooFew });
        }
        // In another order, each sample has the same chance of having come already.
        let chance = profile.before as f64 / counts.census.distinct() as f64;
        let is_steady = profile.quarters.iter().all(|&it| it as f64 >= repeats / 8.0);
        let is_chance =
            (0.5 * chance..1.5 * chance).contains(&density) && variance > 0.05 * gap * gap;
        // Streaks may be whole shards that ranks share, unless other epochs are clean.
        let is_shards = known < 2 && profile.has_bursts(chance.max(density));
        let is_brief = epoch.ticks - u64::from(epoch.repeats_at[0]) < 12;
        let fits = known >= 3 || (is_chance && (is_steady || is_brief) && !is_shards);
        (fits && !is_habit && profile.is_on_all_ranks(counts)).then_some(Cause::OtherOrder)
    }

    fn report_resume(&self, case: &mut Case<'_>, cause: Cause) -> Result<()> {
        let Self { counts, place, epoch, profile, .. } = self;
        let (step, number) = (profile.steps[0], epoch.number);
        let last = if counts.is_estimated(*place) { *place } else { place + 1 };
        let places = place.saturating_sub(1)..=last.min(counts.epochs.len() - 1);
        let mark = Guide::At(step, format!("resume at step {step}"));
        let mut figures = vec![plots::coverage(case, counts, places, Some(mark))?];
        let follows = |it: &usize| profile.in_place[*it] * 10 >= profile.after * 9;
        let what = match [FIRST, PREVIOUS].into_iter().find(follows) {
            _ if cause != Cause::OtherOrder => {
                let back = step.saturating_sub((profile.gap.0 + 0.5) as u64).max(epoch.steps[0]);
                let how = if profile.gap.1 < 0.25 { "the data of" } else { "data from about" };
                format!("goes back to {how} step {back}")
            }
            Some(reference) => {
                let earlier = if reference == FIRST { 0 } else { place - 1 };
                figures.push(plots::orders(counts, earlier, *place)?);
                format!("goes on in the order of epoch {}", counts.epochs[earlier].number)
            }
            None => "goes on in a new order".into(),
        };
        let ranks: Vec<u32> =
            (0..).zip(&profile.by_rank).filter(|it| *it.1 > 0).map(|it| it.0).collect();
        let (who, share) = (case.ranks(&ranks), case.share(epoch.repeats(), epoch.deliveries));
        let seen = format!(
            "At step {step}, on {who}, epoch {number} {what}. Up to step {}, {share} in that epoch are repeats.{}",
            profile.steps[1],
            self.others()
        );
        let (keys, affected) = (profile.keys.concat(), epoch.repeats());
        let evidence = Evidence { ranks, steps: profile.steps, keys, affected, figures };
        case.report(Kind::Replayed, seen, cause, evidence);
        Ok(())
    }

    fn report_repeats(&self, case: &mut Case<'_>) -> Result<()> {
        let Self { counts, place, epoch, profile, .. } = self;
        let repeats = epoch.repeats();
        let count = |epoch: &Epoch, side| {
            if side == ACROSS { epoch.across } else { epoch.repeats() - epoch.across }
        };
        // How many ranks' worth of different samples the epoch has.
        let ranks = counts.census.active().count() as f64;
        let streams = ranks * epoch.distinct as f64 / epoch.deliveries as f64;
        let has_both = count(epoch, ACROSS).min(count(epoch, WITHIN)) * 64 > repeats;
        let later = || self.dirty.iter().filter(|&it| it >= place).map(|&it| &counts.epochs[it]);
        // Where ranks draw with replacement, a few repeats within a rank say nothing more.
        let has_within =
            count(epoch, WITHIN) * 3 >= repeats || (counts.census.has_key_epochs && has_both);
        let has_across = count(epoch, ACROSS) * 8 >= repeats || !has_within;
        for side in
            [(ACROSS, has_across), (WITHIN, has_within)].iter().filter(|it| it.1).map(|it| it.0)
        {
            let cause = match side {
                ACROSS if profile.in_step * 2 >= epoch.across && self.began_late() => {
                    Cause::OneRanksState
                }
                ACROSS if profile.in_step * 2 >= epoch.across && streams >= 1.5 => {
                    Cause::SharedRank
                }
                ACROSS if profile.in_step * 2 >= epoch.across => Cause::SameStream,
                ACROSS if !has_both && streams < 1.1 => Cause::NotSplit,
                ACROSS if !has_both && self.dirty[0] > 0 => Cause::EpochOnSomeRanks,
                ACROSS if !has_both => Cause::SeedPerRank,
                WITHIN if profile.close * 4 >= repeats * 3 => Cause::UnsplitWorkers,
                WITHIN
                    if !has_both
                        && self.began_late()
                        && !profile.is_on_all_ranks(counts)
                        && profile.steps[1] == epoch.steps[1] =>
                {
                    Cause::WrapsAround
                }
                _ => Cause::Replacement,
            };
            let (kind, whose, figure) = match side {
                ACROSS => (Kind::RanksOverlap, "another", plots::overlap(case, counts, *place)?),
                _ => (
                    Kind::Repeats,
                    "the same",
                    plots::coverage(case, counts, *place..=*place, None)?,
                ),
            };
            let (ranks, share) =
                (profile.ranks(side), case.share(count(epoch, side), epoch.deliveries));
            let seen = format!(
                "In epoch {}, from step {} on {}, {share} are samples that {whose} rank had delivered already.{}",
                epoch.number,
                profile.steps[0],
                case.ranks(&ranks),
                self.others()
            );
            let last = later().fold(0, |last, epoch| epoch.steps[1].max(last));
            let (steps, keys) = ([profile.steps[0], last], profile.keys[side].clone());
            let affected = later().map(|epoch| count(epoch, side)).sum();
            case.report(
                kind,
                seen,
                cause,
                Evidence { ranks, steps, keys, affected, figures: vec![figure] },
            );
        }
        Ok(())
    }

    /// A sentence on the other epochs with repeats, or on how the epoch was found.
    fn others(&self) -> String {
        match self.dirty.iter().filter(|&&it| it > self.place).count() as u64 {
            _ if self.counts.is_estimated(self.place) && self.counts.epochs.len() > 1 => {
                " The end of the epoch is estimated, from the number of different samples.".into()
            }
            0 => String::new(),
            more => format!(" There are repeats in {} too.", counted(more, "later epoch")),
        }
    }
}
