//! `short-epoch`: finished epochs with far fewer deliveries than the dataset or the other epochs.

use alloc::vec::Vec;
use alloc::{format, vec};

use crate::audit::advice::Cause;
use crate::audit::case::{Case, Evidence};
use crate::audit::count::{Counts, Epoch};
use crate::audit::epochs::Epochs;
use crate::audit::verdict::counted;
use crate::audit::{Kind, plots};

pub(super) fn judge(case: &mut Case<'_>, counts: &Counts<'_>) {
    let (census, facts) = (counts.census, case.facts);
    let explained = match counts.bounds {
        Epochs::OfKeys | Epochs::Estimated { .. } => return,
        Epochs::Logged(_) => &[Kind::Missing, Kind::UnevenRanks][..],
        Epochs::Inferred { .. } => {
            &[Kind::Missing, Kind::UnevenRanks, Kind::Replayed, Kind::RanksOverlap]
        }
    };
    let is_whole =
        !(facts.partial || facts.shared_keys || census.is_sparse() || case.upsampled > 0);
    if case.has(explained) || !is_whole || counts.epochs.is_empty() {
        return;
    }
    let (batch, last) = (census.batch, counts.epochs.len() - 1);
    let finished = || counts.begun().filter(|&(place, _)| place < last);
    let lengths = counts.begun().map(|(_, epoch)| epoch.deliveries.min(census.distinct()));
    let longest = lengths.max().unwrap_or(0);
    let size = case.epoch_size().filter(|&size| longest + batch < size - size / 10);
    // Filters and shards of unequal size make epochs vary, unless they are seen not to.
    let is_exact = finished()
        .all(|(_, it)| it.deliveries < longest - longest / 50 || it.distinct + batch > longest)
        && longest + batch > census.distinct()
        && matches!(counts.bounds, Epochs::Logged(_));
    let least = match size {
        Some(size) => size,
        None if is_exact => longest,
        None => longest - longest / 20,
    };
    // An epoch that is not logged is seen to end only once a key comes again.
    let delay = 16 * census.distinct() / longest.max(1);
    let is_logged = matches!(counts.bounds, Epochs::Logged(_));
    let slack = census.tolerance() + if is_logged { 0 } else { batch + delay };
    let is_short = |epoch: &Epoch| epoch.deliveries + slack < least;
    let mut short: Vec<usize> = finished().filter(|(_, it)| is_short(it)).map(|it| it.0).collect();
    let Some(first) = short.first().map(|&place| &counts.epochs[place]) else { return };

    let ranks = census.active().count() as u64;
    let is_like_first = |epoch: &Epoch| epoch.deliveries.abs_diff(first.deliveries) <= batch;
    let stays =
        short.len() == last - short[0] && (short.len() > 1 || is_like_first(&counts.epochs[last]));
    // The log may end within its last epoch, but hardly at just the others' length.
    short.extend(Some(last).filter(|&last| is_like_first(&counts.epochs[last])));
    let cause = match size {
        Some(size)
            if ranks > 1
                && first.deliveries.abs_diff(size / ranks) <= batch + size / ranks / 20 =>
        {
            Cause::SplitTwice
        }
        Some(_) => Cause::Limited,
        None if stays && short.iter().any(|&it| !is_like_first(&counts.epochs[it])) => {
            Cause::Varying
        }
        None if stays => Cause::SkipStaysOn,
        None => Cause::RestDropped,
    };
    let (whole, what) = size.map_or((longest, "another epoch"), |size| (size, "the dataset"));
    let more = match short.len() as u64 - 1 {
        0 => "".into(),
        more => format!(" The same goes for {}.", counted(more, "later epoch")),
    };
    let seen = format!(
        "Epoch {}, in steps {} to {}, holds {} samples, which is {:.0}% of the {} in {what}.{more}",
        first.number,
        first.steps[0],
        first.steps[1],
        case.number(first.deliveries),
        100.0 * first.deliveries as f64 / whole as f64,
        case.scaled(whole),
    );
    let lacking = short.iter().map(|&place| whole.saturating_sub(counts.epochs[place].deliveries));
    let steps = [first.steps[0], counts.epochs[short[short.len() - 1]].steps[1]];
    let figures = vec![plots::epoch_bars(case, counts, &short)];
    let evidence =
        Evidence { steps, figures, ..case.everywhere(lacking.fold(0, u64::saturating_add)) };
    case.report(Kind::ShortEpoch, seen, cause, evidence);
}
