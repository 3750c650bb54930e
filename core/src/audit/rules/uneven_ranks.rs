//! `uneven-ranks`: ranks that end at different steps, unless the run went on with fewer.

use alloc::vec::Vec;
use alloc::{format, vec};

use crate::Result;
use crate::audit::advice::Cause;
use crate::audit::case::{Case, Evidence};
use crate::audit::{Deliveries, Kind, plots};

pub(super) fn judge(case: &mut Case<'_>, deliveries: &dyn Deliveries) -> Result<()> {
    let all =
        || case.census.active().filter_map(|(rank, it)| Some((rank, it.last_step?))).collect();
    let ends: Vec<(u32, u64)> = case.facts.ends.clone().unwrap_or_else(all);
    let steps = || ends.iter().map(|&(_, end)| end);
    let (first, last) = (steps().min().unwrap_or(0), steps().max().unwrap_or(0));
    if first == last {
        return Ok(());
    }
    let ranks = |is_short| ends.iter().filter(move |it| (it.1 < last) == is_short).map(|it| it.0);
    let (short, long) = (Vec::from_iter(ranks(true)), Vec::from_iter(ranks(false)));
    let (ended, others) = (case.ranks(&short), case.ranks(&long));
    let survivors = Survivors::count(case, deliveries, first)?;
    if case.facts.run.is_none() && last == case.census.clock.step && survivors.resumed(case, &ends)
    {
        case.notes.push(format!("After step {first} the run went on without {ended}, which is read as a resume on fewer ranks."));
        return Ok(());
    }
    let seen = format!("The last step is {last} on {others}, but as early as {first} on {ended}.");
    let (steps, figures) = ([first, last], vec![plots::rank_ends(case, &ends)]);
    let evidence = Evidence { ranks: short, steps, figures, ..case.everywhere(survivors.after[0]) };
    case.report(Kind::UnevenRanks, seen, Cause::UnevenShares, evidence);
    Ok(())
}

/// What the ranks delivered that go on after the first has ended.
#[derive(Default)]
struct Survivors {
    first_end: u64,
    /// Their samples and their batches, up to that step and after it.
    before: [u64; 2],
    after: [u64; 2],
    /// Their samples after that step that were last delivered by a rank that has ended.
    inherited: u64,
    /// Whether ranks have logged different epochs for one step, which shows that their shares differ.
    have_drifted: bool,
}

impl Survivors {
    fn count(case: &Case<'_>, deliveries: &dyn Deliveries, first_end: u64) -> Result<Self> {
        let mut own = Self { first_end, ..Self::default() };
        let (mut is_orphan, mut latest) = (vec![false; case.keys.len()], None);
        deliveries.replay(u64::MAX, &mut |delivery| {
            let goes_on = case.census.ranks[delivery.rank as usize].last_step > Some(first_end);
            let is_after = delivery.step > first_end;
            let before = latest.replace((delivery.step, delivery.epoch));
            own.have_drifted |=
                before.is_some_and(|it| it.0 == delivery.step && it.1 != delivery.epoch);
            for &key in delivery.keys {
                let was_orphan = core::mem::replace(&mut is_orphan[key as usize], !goes_on);
                own.inherited += u64::from(was_orphan && is_after);
            }
            if goes_on {
                let side = if is_after { &mut own.after } else { &mut own.before };
                *side = [side[0] + delivery.keys.len() as u64, side[1] + 1];
            }
        })?;
        Ok(own)
    }

    /// Whether the lowest ranks went on with larger batches, or with the others' samples.
    fn resumed(&self, case: &Case<'_>, ends: &[(u32, u64)]) -> bool {
        let (census, last) = (case.census, case.census.clock.step);
        let lowest = ends.is_sorted_by_key(|&(_, end)| end != last);
        let mean = |[samples, batches]: [u64; 2]| samples as f64 / batches.max(1) as f64;
        let larger = mean(self.after) >= 1.1 * mean(self.before);
        let together = ends.iter().all(|&(_, end)| end == last || end == self.first_end);
        // One step more is no new run.
        let batch = mean([census.deliveries(), census.clock.tick]);
        let lasting = (last - self.first_end) as f64 * batch >= census.distinct() as f64 / 4.0;
        lowest
            && !self.have_drifted
            && last - self.first_end > 1
            && (larger || (together && lasting && self.inherited * 20 >= self.after[0].max(1)))
    }
}
