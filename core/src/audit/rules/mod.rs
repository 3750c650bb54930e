//! The rules. Each reads the counts, and may add a finding or a note.

mod buffer;
mod copied_ranks;
mod missing;
mod poor_shuffle;
mod profile;
mod repeats;
mod same_order;
mod short_epoch;
mod uneven_ranks;

use super::case::Case;
use super::count::Counts;
use super::{Deliveries, Kind};
use crate::Result;

/// Applies the rules so that a cause is reported before its effects. Gives the shuffle score.
pub(super) fn judge(
    case: &mut Case<'_>,
    deliveries: &dyn Deliveries,
    counts: &Counts<'_>,
) -> Result<f64> {
    let score = poor_shuffle::Score::new(case);
    if case.census.is_padded_to_one_step() {
        case.notes.push(
            "The data set is smaller than a global batch, so its repeats are read as padding."
                .into(),
        );
    } else {
        repeats::judge(case, counts)?;
        copied_ranks::judge(case, counts)?;
    }
    let before_order = case.findings.len();
    same_order::judge(case, counts, score.looks_shuffled())?;
    missing::judge(case, counts);
    // If each epoch is the same part of the data, that matters more than its order.
    if case.has(&[Kind::SameOrder])
        && case.has(&[Kind::Missing])
        && case.unseen >= case.scaled(case.census.batch)
    {
        case.findings[before_order..].reverse();
    }
    uneven_ranks::judge(case, deliveries)?;
    short_epoch::judge(case, counts);
    score.judge(case);
    Ok(score.value())
}
