//! The rules. Each reads the counts, and may add a finding or a note.
//!
//! | Finding | Rule |
//! | --- | --- |
//! | `ranks-overlap`, `repeats` | An epoch has a global batch of repeats (in feedline's logs, one) that no buffer explains. Or three quarters of a rank's batches equal another's. |
//! | `replayed` | Such repeats begin in mid-epoch, and all come at one distance, or at the rate of chance on all ranks in a minority of epochs. |
//! | `same-order` | Nine tenths of an epoch's samples come at the same step as in the previous or the first epoch, or all do as in any other. |
//! | `missing` | No new sample came in the last tenth of the log, and more are unseen than `drop_last` or short epochs explain. |
//! | `short-epoch` | A finished epoch lacks over a tenth of the dataset, or a twentieth of the longest epoch; or over a batch, if the others are whole. |
//! | `uneven-ranks` | Last steps differ. It is a resume instead if all ranks had agreed on the epoch, and the others restart there or the lowest continue with larger batches or the others' samples. |
//! | `poor-shuffle` | The score is below 0.4, unless only whole batches stay together. |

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
            "The dataset is smaller than a global batch, so its repeats are read as padding."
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
