//! `ranks-overlap` where a rank's batches are another's. That shows in any log: one of a few steps,
//! of samples drawn with replacement, or of keys that several samples share.

use alloc::vec::Vec;
use alloc::{format, vec};

use crate::Result;
use crate::audit::advice::Cause;
use crate::audit::case::{Case, Evidence};
use crate::audit::census::RankCount;
use crate::audit::count::Counts;
use crate::audit::{Intended, Kind, plots};

pub(super) fn judge(case: &mut Case<'_>, counts: &Counts<'_>) -> Result<()> {
    let copied = |rank: &RankCount| rank.copies * rank.deliveries / rank.batches.max(1);
    let is_copy = |rank: &RankCount| rank.copies * 4 >= rank.batches * 3 && copied(rank) >= 4;
    let copies: Vec<_> = case.census.active().filter(|(_, rank)| is_copy(rank)).collect();
    if copies.is_empty() || case.census.has_key_epochs || case.has(&[Kind::RanksOverlap]) {
        return Ok(());
    }
    let mut ranks: Vec<u32> = copies.iter().flat_map(|(rank, it)| [*rank, it.copied.0]).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let who = case.ranks(&ranks);
    if case.intends(Intended::Copies) {
        case.notes.push(format!("Whole batches are the same on {who}. That is right only if each sample's copies are meant to cover those ranks."));
        return Ok(());
    }
    let affected = copies.iter().map(|(_, rank)| copied(rank)).sum();
    let share = case.share(affected, case.census.deliveries());
    let seen =
        format!("On {who}, {share} are batches that another rank delivered in the same step.");
    let (keys, figures) = (vec![copies[0].1.copied.1], vec![plots::overlap(case, counts, 0)?]);
    let evidence = Evidence { ranks, keys, figures, ..case.everywhere(affected) };
    let cause =
        if case.intends(Intended::Replacement) { Cause::OneSeed } else { Cause::SameStream };
    case.report(Kind::RanksOverlap, seen, cause, evidence);
    case.findings.rotate_right(1);
    Ok(())
}
