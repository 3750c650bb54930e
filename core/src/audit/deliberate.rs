//! Takes deliberate repeats out of the deliveries, so that what is left can be counted: the copies
//! that the user declares, and the sources that a blend goes through faster than the rest.
//!
//! Such a source is a group of samples that come more often than the rest, evenly in every rank and
//! step, and that sort together or have clearly higher totals.

use alloc::vec::Vec;
use alloc::{format, vec};

use super::case::Case;
use super::census::{Census, Clock};
use super::{Deliveries, Delivery, Intended};
use crate::Result;

/// A blend with more sources than this, at different rates, is not told apart further.
const MAX_SOURCES: usize = 4;
/// The storage order is cut into at most this many blocks, to find a source in it.
const BLOCKS: usize = 64;
/// A rank's deliveries are grouped by this many, to see whether a source is mixed evenly into them.
const GROUP: u32 = 32;

pub(super) struct Unintended<'a> {
    all: &'a dyn Deliveries,
    keys: usize,
    /// Whether a key that came in this step or the one before is left out.
    drops_copies: bool,
    /// By key, whether it is left out. Empty if none is.
    upsampled: Vec<bool>,
}

impl<'a> Unintended<'a> {
    /// Also gives the census of what is left, if anything is taken out.
    pub(super) fn of(
        all: &'a dyn Deliveries,
        case: &mut Case<'_>,
    ) -> Result<(Self, Option<Census>)> {
        let (keys, drops_copies) = (case.keys.len(), case.intends(Intended::Copies));
        let mut left = Self { all, keys, drops_copies, upsampled: Vec::new() };
        let mut recount = drops_copies.then(|| Census::take(&left, keys)).transpose()?;
        let has_copies = case.census.ranks.iter().any(|rank| rank.copies * 2 > rank.batches);
        if has_copies
            || case.census.has_key_epochs
            || case.facts.shared_keys
            || !case.facts.intended.is_empty()
        {
            return Ok((left, recount));
        }
        for _ in 1..MAX_SOURCES {
            let census = recount.as_ref().unwrap_or(case.census);
            let Some(frequent) = by_count(census).or_else(|| by_place(census, case.stored)) else {
                break;
            };
            if !is_mixed_evenly(&left, census, &frequent)? {
                break;
            }
            left.upsampled.resize(keys, false);
            left.upsampled.iter_mut().zip(frequent).for_each(|(key, is_new)| *key |= is_new);
            recount = Some(Census::take(&left, keys)?);
        }
        case.upsampled = left.upsampled.iter().filter(|&&is_upsampled| is_upsampled).count() as u64;
        if case.upsampled > 0 {
            let count = case.number(case.upsampled);
            case.notes.push(format!("{count} samples come more often than the rest, evenly over the ranks and steps. They are read as a source that a blend repeats, and their repeats do not count."));
        }
        Ok((left, recount))
    }
}

impl Deliveries for Unintended<'_> {
    fn replay(&self, last_step: u64, visit: &mut dyn FnMut(Delivery<'_>)) -> Result<()> {
        if !self.drops_copies && self.upsampled.is_empty() {
            return self.all.replay(last_step, visit);
        }
        let (mut clock, mut kept, mut epochs) = (Clock::default(), Vec::new(), Vec::new());
        let mut latest = vec![0u64; if self.drops_copies { self.keys } else { 0 }];
        self.all.replay(last_step, &mut |delivery| {
            clock.advance(delivery.step);
            kept.clear();
            epochs.clear();
            for (place, &key) in delivery.keys.iter().enumerate() {
                let before =
                    latest.get_mut(key as usize).map(|it| core::mem::replace(it, clock.tick));
                let is_copy = before.is_some_and(|tick| tick > 0 && clock.tick - tick <= 1);
                if !is_copy && self.upsampled.get(key as usize) != Some(&true) {
                    kept.push(key);
                    epochs.extend(delivery.key_epochs.get(place));
                }
            }
            visit(Delivery { keys: &kept, key_epochs: &epochs, ..delivery });
        })
    }
}

/// Marks the keys above a gap in the numbers of deliveries.
fn by_count(census: &Census) -> Option<Vec<bool>> {
    let mut histogram = [0u64; 256];
    let least = census.counts().min()?;
    census.counts().for_each(|count| histogram[(count - least).min(255) as usize] += 1);
    // A key or two far out are the tail of a distribution, and no source.
    let is_gap = |&at: &usize| {
        histogram[at] == 0
            && histogram[at..].iter().sum::<u64>() >= (census.distinct() / 100).max(8)
    };
    let gap = least + (0..histogram.len()).find(is_gap)? as u32;
    let rest: u64 = histogram[..(gap - least) as usize].iter().sum();
    let frequent = census.samples.iter().map(|sample| sample.count > gap);
    (rest * 4 >= census.distinct()).then(|| frequent.collect())
}

/// Marks the blocks of the storage order whose keys come clearly more often than the others'.
fn by_place(census: &Census, stored: &[u32]) -> Option<Vec<bool>> {
    let count = |key: &u32| census.samples[*key as usize].count;
    let stored: Vec<u32> = stored.iter().copied().filter(|key| count(key) > 0).collect();
    let blocks: Vec<&[u32]> = stored.chunks(stored.len().div_ceil(BLOCKS).max(16)).collect();
    let mean =
        |block: &&[u32]| block.iter().map(count).map(f64::from).sum::<f64>() / block.len() as f64;
    let means: Vec<f64> = blocks.iter().map(mean).collect();
    let least = means.iter().copied().reduce(f64::min)?;
    let most = means.iter().copied().fold(least, f64::max);
    // Above the geometric mean of the two. A source ends within a block, so neighbours count too.
    let is_high = |at: usize| means.get(at).is_some_and(|mean| mean * mean > least * most);
    let is_marked = |at: &usize| is_high(*at) || is_high(at + 1) || is_high(at.wrapping_sub(1));
    let marked: Vec<usize> = (0..blocks.len()).filter(is_marked).collect();
    let stretches = marked.chunk_by(|a, b| a + 1 == *b).count();
    // The blocks' means must differ far more than the keys within a block do by chance.
    let (mean, variance) = census.spread();
    let between =
        means.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / means.len() as f64;
    let is_clear =
        most >= 1.25 * least && between * blocks[0].len() as f64 > 4.0 * (variance - between);
    if !is_clear || stretches > 2 || marked.len() * 4 > blocks.len() * 3 {
        return None;
    }
    let mut frequent = vec![false; census.samples.len()];
    marked.iter().flat_map(|&at| blocks[at]).for_each(|&key| frequent[key as usize] = true);
    Some(frequent)
}

/// Whether the `frequent` keys have the same share of every rank and step, but for chance. A shard
/// that is read twice has all of some steps on some ranks.
fn is_mixed_evenly(
    deliveries: &dyn Deliveries,
    census: &Census,
    frequent: &[bool],
) -> Result<bool> {
    let mut open = vec![[0u32; 2]; census.ranks.len()];
    let (mut groups, mut sum, mut squares) = (0.0, 0.0, 0.0);
    deliveries.replay(u64::MAX, &mut |delivery| {
        let [size, hits] = &mut open[delivery.rank as usize];
        for &key in delivery.keys {
            (*size, *hits) = (*size + 1, *hits + u32::from(frequent[key as usize]));
            if *size == GROUP {
                (groups, sum) = (groups + 1.0, sum + f64::from(*hits));
                squares += f64::from(*hits * *hits);
                (*size, *hits) = (0, 0);
            }
        }
    })?;
    let mean = sum / groups;
    let binomial = mean * (1.0 - mean / f64::from(GROUP));
    Ok(groups >= 8.0 && squares / groups - mean * mean <= (1.5 + 24.0 / groups) * binomial)
}
