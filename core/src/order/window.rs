//! The `window` shuffle. An epoch's *sequence* is its permuted blocks laid end to end. Each lane
//! takes a share of the sequence, cut into windows, and each window is permuted. Where lanes form
//! teams, a team takes the part of a lane in that.

use core::ops::Range;

use super::Order;
use super::blocks::BLOCKS;
use super::permutation::Permutation;
use crate::Fingerprint;
use crate::random::Purpose;

/// One epoch of the `window` shuffle.
#[derive(Clone, Debug)]
pub(super) struct WindowedEpoch<'a> {
    order: &'a Order,
    number: u128,
    blocks: Permutation,
    /// The samples that the last block lacks, and the place in the sequence where it ends.
    lack: u64,
    short_end: u64,
    /// The place among the permuted files at which the sequence starts. It wraps around.
    turn: u64,
    window_key: Fingerprint,
    /// The step and row at which the epoch starts, and at which the next one does.
    start: (u128, usize),
    end: (u128, usize),
}

impl<'a> WindowedEpoch<'a> {
    pub(super) fn new(order: &'a Order, number: u128) -> Self {
        let (samples, block) = (order.samples, order.blocks.samples);
        let key = order.key(order.permuting_epoch(number), Purpose::Blocks);
        let (blocks, lack, short_end) = match &order.blocks.files {
            Some(starts) => (Permutation::new(starts.len() as u64 - 1, key), 0, 0),
            None => {
                let count = samples.div_ceil(block);
                let blocks = Permutation::new(count, key);
                let lack = count * block - samples;
                let short_end = (blocks.place_of(count - 1) + 1) * block - lack;
                (blocks, lack, short_end)
            }
        };
        let first = order.epochs.start(number);
        let start = order.layout.split(first);
        let end = order.layout.split(first + u128::from(samples));
        let turn = order.sequence_turn(number);
        let window_key = order.key(number, Purpose::Window);
        Self { order, number, blocks, lack, short_end, turn, window_key, start, end }
    }

    /// A place in the sequence, as it would be if the short block were whole.
    fn padded(&self, place: u64) -> u64 {
        if place < self.short_end { place } else { place + self.lack }
    }

    fn unpadded(&self, padded: u64) -> u64 {
        if padded < self.short_end { padded } else { padded - self.lack }
    }

    /// How many of the epoch's positions before `until` lie in `rows`.
    fn count(&self, rows: Range<usize>, until: (u128, usize)) -> u64 {
        let before = |(step, row): (u128, usize)| {
            step * rows.len() as u128 + (row.clamp(rows.start, rows.end) - rows.start) as u128
        };
        (before(until) - before(self.start)) as u64
    }

    fn rows(&self, lane: usize) -> Range<usize> {
        let width = self.order.teams.lane_width();
        lane * width..(lane + 1) * width
    }

    /// A lane's part of the sequence.
    fn share(&self, lane: usize) -> Range<u64> {
        let rows = self.rows(lane);
        self.count(0..rows.start, self.end)..self.count(0..rows.end, self.end)
    }

    /// The part of the sequence that is the window around `place`, and its permutation.
    fn window(&self, lane: usize, place: u64) -> (Range<u64>, Permutation) {
        let (share, size) = (self.share(lane), self.order.window_samples());
        // Windows start and end with blocks, so that no block is read for two of them.
        let first = match self.order.blocks.files {
            Some(_) => share.start,
            None => {
                self.padded(share.start) / self.order.blocks.samples * self.order.blocks.samples
            }
        };
        let start = first + (self.padded(place) - first) / size * size;
        let span =
            self.unpadded(start).max(share.start)..self.unpadded(start + size).min(share.end);
        let permutation = Permutation::new(span.end - span.start, self.window_key.word(span.start));
        (span, permutation)
    }

    /// The lane of the position at (`step`, `row`), and its place in the sequence.
    fn place_at(&self, step: u128, row: usize) -> (usize, u64) {
        let lane = row / self.order.teams.lane_width();
        (lane, self.share(lane).start + self.count(self.rows(lane), (step, row)))
    }

    pub(super) fn window_at(self, position: u128) -> Window<'a> {
        let (step, row) = self.order.layout.split(position);
        let (lane, place) = self.place_at(step, row);
        let (span, permutation) = self.window(lane, place);
        Window { delivered: place - span.start, row, span, permutation, epoch: self }
    }

    /// Calls `visit` with the runs of adjacent samples that make up `span` of the sequence.
    fn runs(&self, span: Range<u64>, mut visit: impl FnMut(Range<u64>)) {
        let Some(starts) = &self.order.blocks.files else {
            // A span is at most a window.
            let (block, mut numbers) = (self.order.blocks.samples, [0; BLOCKS as usize]);
            let (start, last) = (self.padded(span.start), self.padded(span.end - 1));
            let numbers = &mut numbers[..=(last / block - start / block) as usize];
            self.blocks.fill(start / block, numbers);
            let (mut offset, mut left) = (start % block, span.end - span.start);
            for number in numbers {
                let first = *number * block + offset;
                let len = (block - offset).min(self.order.samples - first).min(left);
                visit(first..first + len);
                (offset, left) = (0, left - len);
            }
            return;
        };
        let samples = self.order.samples;
        let start = (span.start + self.turn) % samples;
        let end = start + (span.end - span.start);
        for span in [start..end.min(samples), 0..end.saturating_sub(samples)] {
            let (mut slot, mut place) = (0, 0);
            while place < span.end {
                let file = self.blocks.get(slot) as usize;
                let (first, len) = (starts[file], starts[file + 1] - starts[file]);
                let (from, to) = (span.start.saturating_sub(place), len.min(span.end - place));
                if from < to {
                    visit(first + from..first + to);
                }
                (slot, place) = (slot + 1, place + len);
            }
        }
    }

    /// Turns offsets within the window `span` into samples.
    fn resolve(&self, span: Range<u64>, offsets: &mut [u64]) {
        if self.order.blocks.files.is_some() {
            for offset in offsets {
                let place = span.start + *offset;
                self.runs(place..place + 1, |run| *offset = run.start);
            }
            return;
        }
        // Each run's first offset, and what to add to an offset in it.
        let (mut firsts, mut shifts) = ([u64::MAX; BLOCKS as usize], [0; BLOCKS as usize]);
        let (mut count, mut first) = (0, 0);
        self.runs(span, |run| {
            (firsts[count], shifts[count]) = (first, run.start.wrapping_sub(first));
            (count, first) = (count + 1, first + (run.end - run.start));
        });
        for offset in offsets {
            let run = firsts[1..].iter().filter(|&&first| first <= *offset).count();
            *offset = offset.wrapping_add(shifts[run]);
        }
    }

    /// The samples at `position` and after it, all within this epoch.
    pub(super) fn fill(&self, position: u128, mut indices: &mut [u64]) {
        let (mut step, mut row) = self.order.layout.split(position);
        while !indices.is_empty() {
            let (lane, place) = self.place_at(step, row);
            let (span, permutation) = self.window(lane, place);
            let len = (self.rows(lane).end - row).min(indices.len());
            let len = len.min((span.end - place) as usize);
            let (run, rest) = indices.split_at_mut(len);
            permutation.fill(place - span.start, run);
            self.resolve(span, run);
            indices = rest;
            row += len;
            if row == self.order.layout.batch() {
                (step, row) = (step + 1, 0);
            }
        }
    }

    /// Where sample `index` lies in the sequence.
    fn place_of(&self, index: u64) -> u64 {
        let Some(starts) = &self.order.blocks.files else {
            let block = self.order.blocks.samples;
            return self.unpadded(self.blocks.place_of(index / block) * block + index % block);
        };
        let file = starts.partition_point(|&start| start <= index) - 1;
        let earlier = (0..self.blocks.place_of(file as u64)).map(|slot| self.blocks.get(slot));
        let before: u64 =
            earlier.map(|file| starts[file as usize + 1] - starts[file as usize]).sum();
        let samples = self.order.samples;
        (before + (index - starts[file]) + (samples - self.turn)) % samples
    }

    pub(super) fn position_of(&self, index: u64) -> u128 {
        let (layout, place) = (self.order.layout, self.place_of(index));
        let (mut lane, mut last) = (0, self.order.teams.lanes() - 1);
        while lane < last {
            let middle = lane.midpoint(last);
            if place < self.share(middle).end { last = middle } else { lane = middle + 1 }
        }
        let (span, permutation) = self.window(lane, place);
        let in_share =
            span.start + permutation.place_of(place - span.start) - self.share(lane).start;

        let rows = self.rows(lane);
        let skipped = self.start.1.clamp(rows.start, rows.end) - rows.start;
        let (count, width) = (u128::from(in_share) + skipped as u128, rows.len() as u128);
        (self.start.0 + count / width) * layout.batch() as u128 + rows.start as u128 + count % width
    }
}

/// The samples that a lane permutes together. A reader that cannot seek, or pays for each request,
/// loads [`Window::runs`] and then delivers them by [`Window::picks`].
#[derive(Clone, Debug)]
pub struct Window<'a> {
    epoch: WindowedEpoch<'a>,
    span: Range<u64>,
    permutation: Permutation,
    delivered: u64,
    /// The row of the cursor.
    row: usize,
}

impl Window<'_> {
    /// The epoch that the window belongs to.
    pub fn epoch(&self) -> u64 {
        self.epoch.number as u64
    }

    /// Calls `visit` with each run of adjacent samples, in the order in which to read them.
    pub fn runs(&self, visit: impl FnMut(Range<u64>)) {
        self.epoch.runs(self.span.clone(), visit);
    }

    /// The lane's deliveries from the cursor to the window's end, as offsets into the runs laid end
    /// to end.
    pub fn picks(&self) -> impl ExactSizeIterator<Item = usize> {
        let Order { layout, teams, .. } = self.epoch.order;
        let (own, all) = (layout.lane_width(), teams.lane_width());
        // Counted from the lane's first row in the cursor's step, its places are the first `own` of
        // every `all`.
        let before = self.row % own;
        let end = before + (self.span.end - self.span.start - self.delivered) as usize;
        (before..end / all * own + own.min(end % all)).map(move |count| {
            let ahead = if own == all { count } else { count / own * all + count % own } - before;
            self.permutation.get(self.delivered + ahead as u64) as usize
        })
    }
}
