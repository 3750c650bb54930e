//! Tells faulty repeats from those of a shuffle buffer that spans the ends of the epochs.
//!
//! Such a buffer lets out some of the next epoch's samples early. So it blurs every epoch's end
//! alike, and a sample that comes twice in one epoch is absent from a neighbour. In a run's first
//! epoch the repeats begin when the buffer reaches the end of the data, and grow steadily.
//!
//! So a buffer explains repeats if every epoch has them alike, each sample's total stays within two
//! deliveries of the others', and in the first epoch they begin after a third of it, on all ranks,
//! and grow steadily or are made up for in the next.

use super::profile::{Profile, exceeds};
use crate::audit::count::{Counts, Epoch};
use crate::audit::epochs::Epochs;

/// Whether a whole epoch beside the one at `place` has far fewer repeats.
pub(super) fn is_isolated(counts: &Counts<'_>, place: usize) -> bool {
    let epoch = &counts.epochs[place];
    // An inferred epoch is clean by its making, and leaves its blurred end to the next.
    let blur = if matches!(counts.bounds, Epochs::Logged(_)) { 0 } else { 3 * counts.census.batch };
    let is_cleaner = |other: &Epoch| {
        other.deliveries * 10 >= epoch.distinct * 9
            && other.repeats() * 8 + 16 + blur <= epoch.repeats()
    };
    [place.wrapping_sub(1), place + 1]
        .iter()
        .any(|&it| counts.epochs.get(it).is_some_and(is_cleaner))
}

/// Whether the keys' totals drift apart. With a buffer they stay within a delivery or two.
pub(super) fn totals_drift(counts: &Counts<'_>) -> bool {
    counts.census.spread().1 > 1.1
}

/// Whether a buffer of at most two thirds of the data could give the first epoch this `profile`.
pub(super) fn fits_first_epoch(counts: &Counts<'_>, profile: &Profile) -> bool {
    let epoch = &counts.epochs[0];
    let (repeats, [first, _, _, last]) = (epoch.repeats() as f64, profile.quarters);
    // A buffer puts about 8% of the repeats in the first quarter, and 40% in the last.
    let has_shape = epoch.ticks - u64::from(epoch.repeats_at[0]) >= 8;
    let grows =
        !exceeds(first, 0.13 * repeats + 1.0) && (repeats < 32.0 || last as f64 >= repeats / 10.0);
    // Of the keys that came twice, about a third or fewer come in the next epoch.
    let next = counts
        .epochs
        .get(1)
        .filter(|next| next.deliveries <= epoch.deliveries + counts.census.batch);
    let is_repaid =
        next.is_none_or(|next| !exceeds(next.returned, 0.5 * epoch.doubled as f64 + 1.0));
    let is_even = profile.is_on_all_ranks(counts) && !profile.has_bursts(0.6);
    let are_copies = profile.in_step >= 16 && profile.in_step * 2 >= profile.repeats;
    // Not every buffer lets its samples out so. Logged epochs that repay are proof enough.
    let is_proven = matches!(counts.bounds, Epochs::Logged(_))
        && next.is_some_and(|it| it.deliveries * 10 >= epoch.deliveries * 9);
    profile.early < 3 && (grows || !has_shape || is_proven) && is_repaid && is_even && !are_copies
}
