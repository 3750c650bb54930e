use alloc::vec::Vec;

use super::Delivery;

/// The first pass over the deliveries: it counts them, by key and by rank.
#[derive(Clone, Debug, Default)]
pub struct Census {
    counts: Vec<u32>,
    pub(super) ranks: Vec<RankCount>,
    pub(super) distinct: u64,
    pub(super) first_step: u64,
    pub(super) clock: Clock,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RankCount {
    pub(super) deliveries: u64,
    pub(super) batches: u64,
    /// The keys that this rank was the first to deliver.
    pub(super) fresh: u64,
    pub(super) first_tick: u64,
    pub(super) last_tick: u64,
    pub(super) last_step: u64,
}

impl Census {
    /// Nothing counted yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next delivery. Steps must not go down.
    pub fn add(&mut self, delivery: Delivery<'_>) {
        let Delivery { step, rank, keys, .. } = delivery;
        if self.clock.tick == 0 {
            self.first_step = step;
        }
        self.clock.advance(step);
        self.clock.position += keys.len() as u64;
        let end = keys.iter().max().map_or(0, |&key| key as usize + 1);
        self.counts.resize(end.max(self.counts.len()), 0);
        let mut fresh = 0;
        for &key in keys {
            let count = &mut self.counts[key as usize];
            fresh += u64::from(*count == 0);
            *count = count.saturating_add(1);
        }
        self.distinct += fresh;
        self.ranks.resize(self.ranks.len().max(rank as usize + 1), RankCount::default());
        let rank = &mut self.ranks[rank as usize];
        if rank.batches == 0 {
            rank.first_tick = self.clock.tick;
        }
        rank.deliveries += keys.len() as u64;
        rank.batches += 1;
        rank.fresh += fresh;
        (rank.last_tick, rank.last_step) = (self.clock.tick, step);
    }

    pub(super) fn take_samples(&mut self) -> Vec<Sample> {
        let counts = core::mem::take(&mut self.counts);
        counts.into_iter().map(|count| Sample { count, ..Sample::default() }).collect()
    }

    pub(super) fn deliveries(&self) -> u64 {
        self.clock.position
    }

    /// The mean size of a global batch.
    pub(super) fn batch(&self) -> f64 {
        self.deliveries() as f64 / self.clock.tick.max(1) as f64
    }

    /// The ranks that delivered anything, with their numbers.
    pub(super) fn active(&self) -> impl Iterator<Item = (u32, &RankCount)> {
        (0..).zip(&self.ranks).filter(|(_, rank)| rank.batches > 0)
    }

    /// Whether most steps are absent from the log.
    pub(super) fn is_sparse(&self) -> bool {
        self.clock.step.saturating_sub(self.first_step) / 3 * 2 > self.clock.tick
    }

    /// Whether the log begins where the run did. Some loops count from 1.
    pub(super) fn is_from_start(&self) -> bool {
        self.first_step <= 1
    }
}

/// Where a pass over the deliveries has got to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    pub(super) step: u64,
    /// The distinct steps so far, this one included. Unlike steps, ticks have no gaps.
    pub(super) tick: u64,
    /// The samples that all ranks have delivered.
    pub(super) position: u64,
    /// The positions at which this step and the one before it began.
    pub(super) step_starts: [u64; 2],
}

impl Clock {
    /// Moves to `step`, and says whether it is a new one.
    pub(super) fn advance(&mut self, step: u64) -> bool {
        let new = self.tick == 0 || step != self.step;
        if new {
            (self.step, self.tick) = (step, self.tick + 1);
            self.step_starts = [self.position, self.step_starts[0]];
        }
        new
    }
}

/// All that is kept of one key: 32 bytes, within one cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub(super) struct Sample {
    /// The position, the rank and the epoch of its latest delivery.
    pub(super) last: u64,
    pub(super) rank: u32,
    pub(super) epoch: u32,
    /// The positions of its first two deliveries.
    pub(super) sights: [f32; 2],
    /// Its deliveries in the whole log, and so far.
    pub(super) count: u32,
    pub(super) seen: u16,
    /// Its early returns on another rank and on the same one.
    pub(super) early: [u8; 2],
}

impl Sample {
    pub(super) fn deliver(&mut self, position: u64, rank: u32, epoch: Option<u32>) {
        if let Some(sight) = self.sights.get_mut(usize::from(self.seen)) {
            *sight = position as f32;
        }
        (self.last, self.rank, self.epoch) = (position, rank, epoch.unwrap_or(0));
        self.seen = self.seen.saturating_add(1);
    }
}
