//! Which positions each lane takes, once lanes go through their streams at their own pace.

use alloc::vec::Vec;

use super::blocks::BLOCKS;
use super::{Layout, Order, Place, Shuffle};
use crate::SampleRng;
use crate::random::Purpose;

/// Lanes that read this many samples ahead, or fewer, blur an epoch's end no more than a batch does.
const SLIGHT_LOOKAHEAD: u64 = 32;
/// A source is small unless it has this many times the samples that its lanes read ahead.
const SMALL_FACTOR: u64 = 8;
/// 2^16 divided by the golden ratio, whose multiples spread most evenly around a circle.
const GOLDEN_TURN: u64 = 40_503;

impl Order {
    /// Whether lanes that together read `lookahead` samples ahead would repeat a good part of the
    /// source before they have finished an epoch of it.
    pub fn is_small(&self, lookahead: u64) -> bool {
        let factor = if lookahead > SLIGHT_LOOKAHEAD { SMALL_FACTOR } else { 1 };
        self.samples < lookahead.saturating_mul(factor)
    }

    /// Deals the positions to the lanes one at a time, in the order `turns`, which names each lane
    /// once. No lane then reaches far into an epoch that the others have not begun.
    ///
    /// # Panics
    ///
    /// If `turns` is not a permutation of the lanes.
    #[must_use]
    pub fn interleaved(self, turns: &[usize]) -> Self {
        let lanes = self.layout.lanes();
        let mut streams: Vec<usize> = (0..turns.len()).collect();
        streams.sort_by_key(|&stream| turns[stream]);
        assert!(streams.iter().map(|&stream| turns[stream]).eq(0..lanes), "not the lanes");
        let cut_into = |runs| {
            let layout = Layout::new(lanes).and_then(|layout| layout.with_lanes(runs));
            layout.expect("lanes are at most a batch, and teams divide them")
        };
        Self { layout: cut_into(lanes), teams: cut_into(self.teams.lanes()), streams, ..self }
    }

    /// Whether a lane meets some samples more often than others, however long it runs. If lanes
    /// then go at different speeds, those of the fast lanes come more often.
    pub fn ties_samples_to_lanes(&self) -> bool {
        let (batch, lanes) = (self.layout.batch() as u64, self.teams.lanes() as u64);
        match self.shuffle {
            _ if lanes == 1 => false,
            Shuffle::Full => false,
            Shuffle::Window => self.blocks.largest() > (self.samples / (lanes * BLOCKS)).max(1),
            Shuffle::None => !(batch / lanes).is_multiple_of(gcd(self.samples, batch)),
        }
    }

    /// Moves the lanes on to other samples after the first epoch, so that every lane meets every
    /// sample equally often.
    #[must_use]
    pub fn rotated(self) -> Self {
        let blocks = match self.shuffle {
            Shuffle::Window => self.blocks.into_files(self.samples),
            _ => self.blocks,
        };
        Self { rotated: true, blocks, ..self }
    }

    /// The lane that takes sample `index` in `epoch`, and the sample's position in its stream.
    pub fn lane_of(&self, index: u64, epoch: u64) -> Option<(usize, u64)> {
        let Place { step, row } = self.locate(index, epoch)?;
        let (lanes, width) = (self.layout.lanes(), self.layout.lane_width());
        let stream = (row / width + lanes - self.stream_shift(step)) % lanes;
        let lane = self.streams.iter().position(|&own| own == stream).unwrap_or(stream);
        Some((lane, step.checked_mul(width as u64)?.checked_add((row % width) as u64)?))
    }

    /// Where a lane's position number `cursor` lies in the order.
    pub(super) fn lane_place(&self, lane: usize, cursor: u64) -> Place {
        let (lanes, width) = (self.layout.lanes(), self.layout.lane_width());
        let step = cursor / width as u64;
        let stream = self.streams.get(lane).copied().unwrap_or(lane);
        let stream = (stream + self.stream_shift(step)) % lanes;
        Place { step, row: stream * width + (cursor % width as u64) as usize }
    }

    /// In storage order, lanes trade rows at random in each step after the first epoch.
    fn stream_shift(&self, step: u64) -> usize {
        let past_first_epoch = || step >= self.samples.div_ceil(self.layout.batch() as u64);
        if !(self.rotated && self.shuffle == Shuffle::None && past_first_epoch()) {
            return 0;
        }
        let mut rng = SampleRng::keyed(self.key(0, Purpose::Rotation).word(step));
        rng.below(self.layout.lanes() as u64) as usize
    }

    /// The places by which the `window` shuffle's sequence is turned in `epoch`. In a cycle of as
    /// many epochs as there are lanes, each lane takes each share once.
    pub(super) fn sequence_turn(&self, epoch: u128) -> u64 {
        if !self.rotated {
            return 0;
        }
        let (lanes, samples) = (self.teams.lanes() as u64, u128::from(self.samples));
        let stride = ((lanes * GOLDEN_TURN) >> 16..).find(|&stride| gcd(stride, lanes) == 1);
        let shares = (epoch % u128::from(lanes)) as u64 * stride.unwrap_or(1) % lanes;
        let start = match self.cycle_start(epoch) {
            0 => 0,
            first => SampleRng::keyed(self.key(first, Purpose::Rotation)).below(self.samples),
        };
        ((u128::from(start) + u128::from(shares) * samples / u128::from(lanes)) % samples) as u64
    }

    /// The epoch whose key permutes the blocks or files of `epoch`. Files that are no more than
    /// the lanes are all read at once anyway, so they keep one order for a whole cycle.
    pub(super) fn permuting_epoch(&self, epoch: u128) -> u128 {
        let few = self.blocks.file_count().is_some_and(|files| files <= self.teams.lanes());
        if self.rotated && few { self.cycle_start(epoch) } else { epoch }
    }

    fn cycle_start(&self, epoch: u128) -> u128 {
        epoch - epoch % self.teams.lanes() as u128
    }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
