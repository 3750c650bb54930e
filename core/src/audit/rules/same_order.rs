//! `same-order`: an epoch whose keys come at the same steps as in an earlier one.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use alloc::{format, vec};

use crate::Result;
use crate::audit::advice::Cause;
use crate::audit::case::{Case, EXAMPLES, Evidence};
use crate::audit::count::{Counts, Epoch, FIRST, PREVIOUS};
use crate::audit::verdict::counted;
use crate::audit::{Guide, Kind, plots};

pub(super) fn judge(case: &mut Case<'_>, counts: &Counts<'_>, is_shuffled: bool) -> Result<()> {
    let shuffle = case.facts.run.as_ref().map(|run| &run.shuffle[..]);
    // feedline's own shuffles take the epoch into their seed.
    if case.facts.evaluation || case.facts.shared_keys || matches!(shuffle, Some("full" | "window"))
    {
        return Ok(());
    }
    if shuffle == Some("none") {
        return report_no_shuffle(case, counts);
    }
    let (mut same, mut orders) = (Vec::new(), BTreeMap::new());
    for (place, epoch) in counts.epochs.iter().enumerate() {
        let twin = *orders.entry(epoch.order).or_insert(place);
        let is_same = |&(earlier, reference): &(usize, usize)| {
            place > 0 && repeats_order(epoch, &counts.epochs[earlier], reference, is_shuffled)
        };
        let near = [(0, FIRST), (place.saturating_sub(1), PREVIOUS)].into_iter().find(is_same);
        let exact = (twin < place && epoch.ticks >= 3 && epoch.distinct >= 16).then_some(twin);
        same.extend(near.map(|it| it.0).or(exact).map(|earlier| (place, earlier)));
    }
    // A few shards that are read straight through come in the same order now and then, by chance.
    let is_habit = same.len() * 2 >= counts.epochs.len().saturating_sub(1);
    let Some(&(place, earlier)) = same.first().filter(|_| is_shuffled || is_habit) else {
        if counts.epochs.len() < 2 {
            case.notes
                .push("The log holds less than two epochs, so it cannot show same-order.".into());
        }
        return Ok(());
    };
    let (epoch, before) = (&counts.epochs[place], &counts.epochs[place - 1]);
    let affected = same.iter().map(|it| counts.epochs[it.0].deliveries).sum();
    let steps = [epoch.steps[0], counts.epochs[same[same.len() - 1].0].steps[1]];
    let (share, source) = (case.share(affected, case.census.deliveries()), &counts.epochs[earlier]);
    let mut figures = vec![plots::orders(counts, earlier, place)?];
    // After an epoch that broke off, it is the run that began again.
    let whole = case.epoch_size().filter(|&size| {
        size > counts.census.distinct() * 4 / 3
            && same.len() == 1
            && epoch.deliveries != before.deliveries
    });
    let broke_off = before.deliveries + 2 * counts.census.batch
        < whole.unwrap_or(source.deliveries.max(epoch.deliveries));
    let (kind, cause, seen) = if broke_off && (place > 1 || counts.census.is_from_start()) {
        let mark = Guide::At(steps[0], format!("resume at step {}", steps[0]));
        figures
            .insert(0, plots::coverage(case, counts, place.saturating_sub(2)..=place, Some(mark))?);
        let seen = format!(
            "At step {}, within epoch {}, the data goes back to that of step {}. Up to step {}, {share} are replayed.",
            steps[0], before.number, source.steps[0], steps[1]
        );
        (Kind::Replayed, Cause::NoState, seen)
    } else {
        let seen = format!(
            "Epoch {}, from step {}, has the order of epoch {}. In {}, {share} repeat an earlier order.",
            epoch.number,
            steps[0],
            source.number,
            counted(same.len() as u64, "epoch")
        );
        (Kind::SameOrder, if is_shuffled { Cause::NoSetEpoch } else { Cause::StorageOrder }, seen)
    };
    if !case.has(&[kind]) {
        let evidence =
            Evidence { steps, figures, keys: returning(case), ..case.everywhere(affected) };
        case.report(kind, seen, cause, evidence);
    }
    Ok(())
}

/// Whether nine tenths of `epoch`'s keys are at their step in `earlier`, give or take one shift.
fn repeats_order(epoch: &Epoch, earlier: &Epoch, reference: usize, is_shuffled: bool) -> bool {
    let shifts = &epoch.shifts[reference];
    // An epoch that ends within a step moves some keys by one step more than the others.
    let width = if epoch.ticks.min(earlier.ticks) >= 6 { 2 } else { 1 };
    let in_place = shifts.windows(width).map(|it| it.iter().sum()).max().unwrap_or(0u64);
    let is_enough = epoch.ticks * 2 >= earlier.ticks || (is_shuffled && epoch.ticks >= 8);
    let compared = epoch.distinct.min(earlier.distinct);
    is_enough
        && epoch.ticks.min(earlier.ticks) >= 3
        && compared >= 16
        && in_place * 10 >= compared * 9
}

fn report_no_shuffle(case: &mut Case<'_>, counts: &Counts<'_>) -> Result<()> {
    let (keys, deliveries) = (returning(case), case.census.deliveries());
    if keys.is_empty() {
        return Ok(());
    }
    let affected = deliveries - case.census.distinct();
    let share = case.share(affected, deliveries);
    let seen = format!("Every epoch comes in storage order: {share} repeat the first.");
    let second = counts.epochs.iter().position(|it| it.deliveries > 0).map(|first| first + 1);
    let second = second.filter(|&place| place < counts.epochs.len());
    let figure = second.map(|place| plots::orders(counts, place - 1, place)).transpose()?;
    let evidence = Evidence { keys, figures: Vec::from_iter(figure), ..case.everywhere(affected) };
    case.report(Kind::SameOrder, seen, Cause::NoShuffle, evidence);
    Ok(())
}

/// The first few keys that come more than once.
fn returning(case: &Case<'_>) -> Vec<u32> {
    let returns = |key: &&u32| case.census.samples[**key as usize].count > 1;
    case.census.arrivals.iter().filter(returns).take(EXAMPLES).copied().collect()
}
