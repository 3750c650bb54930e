//! Where and how the repeats of one epoch come.

use alloc::vec;
use alloc::vec::Vec;

use crate::Result;
use crate::audit::case::EXAMPLES;
use crate::audit::count::Counts;

/// A repeat is on another rank than the key's last delivery, or on the same one.
pub(super) const ACROSS: usize = 0;
pub(super) const WITHIN: usize = 1;

#[derive(Debug, Default)]
pub(super) struct Profile {
    /// The steps of the first and the last repeat.
    pub(super) steps: [u64; 2],
    /// The deliveries before the first of those steps, and the repeats in them.
    pub(super) before: u64,
    pub(super) repeats: u64,
    /// The most repeats in a row on one rank, but for the epoch's end.
    streak: u32,
    /// The repeats in the first third of a whole epoch.
    pub(super) early: u64,
    /// The repeats in each quarter of the ticks from the first repeat to the epoch's end.
    pub(super) quarters: [u64; 4],
    /// The repeats of a key from the same step, and from at most eight steps before.
    pub(super) in_step: u64,
    pub(super) close: u64,
    /// Of the first two thirds of the repeats, which padding does not touch: their share of the
    /// deliveries, and the mean and the variance of the ticks since their keys last came.
    pub(super) density: f64,
    pub(super) gap: (f64, f64),
    /// Each rank's repeats.
    pub(super) by_rank: Vec<u64>,
    /// For `ACROSS` and `WITHIN`: the repeats that each rank has a part in, and a few keys.
    pub(super) parts: [Vec<u64>; 2],
    pub(super) keys: [Vec<u32>; 2],
    /// The deliveries from the first repeat on, and those at their place in an earlier epoch.
    pub(super) after: u64,
    pub(super) in_place: [u64; 2],
}

impl Profile {
    /// Of the epoch at `place`. A whole one has `length` deliveries.
    pub(super) fn new(counts: &Counts<'_>, place: usize, length: u64) -> Result<Self> {
        let (epoch, ranks) = (&counts.epochs[place], vec![0; counts.census.ranks.len()]);
        // Repeats in the last step alone are padding.
        let [onset, last, before_last] = epoch.repeats_at;
        let end = if u64::from(last) + 1 == epoch.ticks && before_last + 1 < last {
            before_last
        } else {
            last
        };
        let parts = [ranks.clone(), ranks.clone()];
        let mut own = Self { steps: [u64::MAX, 0], by_rank: ranks, parts, ..Self::default() };
        let (mut sum, mut squares, mut streaks) = (0.0, 0.0, vec![0; own.by_rank.len()]);
        let (mut first, mut during) = (0, 0);
        counts.walk(epoch.steps[1], |sight| {
            if sight.epoch != place || sight.offset < onset {
                own.before += u64::from(sight.epoch == place);
                return;
            }
            own.after += 1;
            during += u64::from(first * 3 < epoch.repeats() * 2);
            for (count, offset) in own.in_place.iter_mut().zip(sight.offsets) {
                *count += u64::from(offset.is_some_and(|it| it.abs_diff(sight.offset) <= 1));
            }
            let streak = &mut streaks[sight.rank as usize];
            *streak = if sight.times == 0 { 0 } else { *streak + 1 };
            if sight.times == 0 || sight.offset > end {
                return;
            }
            own.repeats += 1;
            own.steps = [own.steps[0].min(sight.step), sight.step];
            own.early += u64::from(own.before + own.after <= length / 3);
            let span = epoch.ticks - u64::from(onset);
            let quarter = (u64::from(sight.offset - onset) * 4 / span).min(3) as usize;
            own.quarters[quarter] += 1;
            if quarter < 3 && u64::from(sight.offset) + 2 < epoch.ticks {
                own.streak = own.streak.max(*streak);
            }
            let (rank, gap) = (sight.earlier.0, sight.offset.saturating_sub(sight.earlier.1));
            own.in_step += u64::from(gap == 0);
            own.close += u64::from(gap <= 8 && u64::from(gap) * 8 <= epoch.ticks.max(8));
            if first * 3 < epoch.repeats() * 2 {
                first += 1;
                (sum, squares) = (sum + f64::from(gap), squares + f64::from(gap) * f64::from(gap));
            }
            own.by_rank[sight.rank as usize] += 1;
            let side = usize::from(rank == sight.rank);
            [rank, sight.rank].iter().for_each(|&rank| own.parts[side][rank as usize] += 1);
            if own.keys[side].len() < EXAMPLES && !own.keys[side].contains(&sight.key) {
                own.keys[side].push(sight.key);
            }
        })?;
        let first = first.max(1) as f64;
        own.density = first / during.max(1) as f64;
        own.gap = (sum / first, squares / first - sum * sum / (first * first));
        Ok(own)
    }

    /// Whether repeats come in longer streaks than they would, if each delivery were one by this
    /// `chance`. A shard that is read twice gives such streaks.
    pub(super) fn has_bursts(&self, chance: f64) -> bool {
        (0..self.streak.min(1 << 10)).fold(self.repeats as f64, |odds, _| odds * chance) < 1e-4
    }

    /// The ranks that have a fair part in the repeats of one `side`.
    pub(super) fn ranks(&self, side: usize) -> Vec<u32> {
        let most = self.parts[side].iter().copied().fold(1, u64::max);
        (0..).zip(&self.parts[side]).filter(|&(_, &part)| part * 8 >= most).map(|it| it.0).collect()
    }

    /// Whether the ranks that deliver at all have about as many repeats each.
    pub(super) fn is_on_all_ranks(&self, counts: &Counts<'_>) -> bool {
        let last = self.steps[1];
        let ranks = counts.census.active().filter(|(_, rank)| rank.last_step >= Some(last));
        let repeats: Vec<u64> = ranks.map(|(rank, _)| self.by_rank[rank as usize]).collect();
        let mean = repeats.iter().sum::<u64>() as f64 / repeats.len() as f64;
        let is_usual = |&count: &u64| {
            (mean < 24.0 || count as f64 >= mean / 6.0) && !exceeds(count, 2.5 * mean + 2.0)
        };
        repeats.iter().all(is_usual)
    }
}

/// Whether `count` is more than `mean` by four standard deviations of a Poisson count.
pub(super) fn exceeds(count: u64, mean: f64) -> bool {
    let excess = count as f64 - mean;
    excess > 0.0 && excess * excess > 16.0 * mean
}
