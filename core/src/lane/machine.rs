//! A lane between two rows: saving it, restoring it, and moving it on.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::pool::Pool;
use super::row::{Counts, RowMaker, Stream};
use super::rules::Blend;
use super::{LaneState, Rules, Supply, Waiting, Weigh};
use crate::{Error, Result};

/// No sound count is near this, and sums of counts below it cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

/// One lane's mixer and packers.
#[derive(Clone, Debug)]
pub struct Lane<D> {
    number: usize,
    rules: Arc<Rules>,
    /// The number of rows made so far.
    row: u64,
    /// The blend of the last row, and the row from which the next one holds. A phase begins only
    /// with its first row, so a state does not depend on the phases that lie ahead.
    blend: usize,
    blend_end: u64,
    counts: Counts,
    streams: Vec<Stream<D>>,
    pools: Vec<Pool<D>>,
}

impl<D> Lane<D> {
    /// Lane `number` before its first row.
    pub fn new(number: usize, rules: Arc<Rules>) -> Self {
        Self {
            number,
            row: 0,
            blend: 0,
            blend_end: rules.first_row(number, 1),
            counts: Counts::new(&rules.blends[0]),
            streams: rules.packer_of.iter().map(|_| Stream::default()).collect(),
            pools: rules.packers.iter().map(|_| Pool::new()).collect(),
            rules,
        }
    }

    /// The number of rows that the lane has made or passed.
    pub fn row(&self) -> u64 {
        self.row
    }

    /// The next position of the lane's stream of `source`.
    pub fn cursor(&self, source: usize) -> u64 {
        self.streams[source].cursor
    }

    /// Appends the documents of the next row to `row`. After an error the lane cannot go on.
    pub fn next_row<S: Supply<Document = D>>(
        &mut self,
        supply: &mut S,
        row: &mut Vec<D>,
    ) -> Result<()> {
        if self.enter_phase() {
            // The new weights hold at once, also for the documents that have been drawn.
            for document in self.pools.iter_mut().flat_map(Pool::drain).rev() {
                self.streams[supply.source(&document)].held.push_front(document);
            }
        }
        let Self { number, rules, blend, counts, streams, pools, .. } = self;
        let (lane, blend) = (*number, &rules.blends[*blend]);
        let (number, start) = (self.row, row.len());
        self.row += 1;
        RowMaker { lane, number, rules, blend, counts, streams, supply, row, start }.make(pools)
    }

    /// Takes up the weights of the next row, and says whether they are new.
    fn enter_phase(&mut self) -> bool {
        let is_new = self.row >= self.blend_end;
        while self.row >= self.blend_end && self.blend + 1 < self.rules.blends.len() {
            self.set_blend(self.blend + 1);
        }
        is_new
    }

    fn set_blend(&mut self, blend: usize) {
        (self.blend, self.blend_end) = (blend, self.rules.first_row(self.number, blend + 1));
        self.counts = Counts::new(&self.rules.blends[blend]);
    }

    /// The turns of its mixes that [`Lane::seek`] must work out to reach `row`. Whole periods of a
    /// schedule take none.
    pub fn seek_cost(&self, row: u64) -> u64 {
        let cost = |(number, blend): (usize, &Blend)| {
            let start = self.rules.first_row(self.number, number).max(self.row);
            let end = self.rules.first_row(self.number, number + 1).min(row);
            end.saturating_sub(start) % blend.groups[0].mix.period()
        };
        let blends = self.rules.blends.iter().enumerate();
        if self.rules.passes.is_some() { 0 } else { blends.map(cost).sum() }
    }

    /// Moves on towards `row` without asking for a sample, as if each row held one and none were
    /// dropped. It stops early once it has worked out `max_turns` turns.
    pub fn seek(&mut self, row: u64, mut max_turns: u64) {
        if let Some(passes) = &self.rules.passes {
            let mut rows = row.saturating_sub(self.row);
            self.row += rows;
            for (stream, samples) in self.streams.iter_mut().zip(&passes.samples) {
                let count = rows.min(samples.saturating_sub(stream.cursor));
                stream.pass(count);
                rows -= count;
            }
        }
        while self.row < row && max_turns > 0 {
            self.enter_phase();
            let (group, counts) =
                (&self.rules.blends[self.blend].groups[0], &mut self.counts.sources[0]);
            let rows = row.min(self.blend_end) - self.row;
            let turns = (rows % group.mix.period()).min(max_turns);
            let (rows, before) = (rows - rows % group.mix.period() + turns, counts.clone());
            group.mix.advance(self.number, counts, rows);
            for ((&source, count), before) in group.sources.iter().zip(&*counts).zip(before) {
                self.streams[source].pass(count - before);
            }
            (self.row, max_turns) = (self.row + rows, max_turns - turns);
        }
    }

    /// The lane's state between two rows. `waiting` says what a document is.
    pub fn state(&self, waiting: impl Fn(&D) -> Waiting) -> LaneState {
        let blend = &self.rules.blends[self.blend];
        let streams = &self.streams[..blend.sources];
        let held = streams.iter().flat_map(|stream| &stream.held);
        let pooled = self.pools.iter().flat_map(Pool::documents);
        let kept: Vec<u64> = streams.iter().map(|stream| stream.kept).collect();
        let mut counts = self.counts.to_list();
        if self.rules.passes.is_some() || counts == kept {
            counts.clear();
        }
        LaneState {
            lane: self.number,
            cursors: streams.iter().map(|stream| stream.cursor).collect(),
            kept,
            held: held.clone().count(),
            waiting: pooled.chain(held).map(waiting).collect(),
            counts,
        }
    }

    /// Moves a new lane to `state`, which it had before `step`. `load` reads what is left of
    /// [`LaneState::waiting`] again.
    pub fn restore<S: Supply<Document = D>>(
        &mut self,
        step: u64,
        state: &LaneState,
        supply: &S,
        load: impl FnOnce() -> Result<Vec<D>>,
    ) -> Result<()> {
        let (rules, number) = (Arc::clone(&self.rules), self.number);
        self.row = rules.timeline.rows_in(number, rules.timeline.turns_before(step));
        let is_begun = |&blend: &usize| rules.first_row(number, blend) < self.row;
        self.set_blend((1..rules.blends.len()).take_while(is_begun).count());
        let unreachable = || {
            let problem = "is not one that this pipeline can reach";
            Error::new(format_args!("the state of lane {number} {problem}"))
        };
        if !self.takes_counts(state) {
            return Err(unreachable());
        }
        for ((stream, &cursor), &kept) in
            self.streams.iter_mut().zip(&state.cursors).zip(&state.kept)
        {
            (stream.cursor, stream.kept) = (cursor, kept);
        }
        let documents = if state.waiting.is_empty() { Vec::new() } else { load()? };
        let pooled = documents.len().saturating_sub(state.held);
        for (at, document) in documents.into_iter().enumerate() {
            let source = supply.source(&document);
            let packer = rules.packer_of.get(source).copied().flatten().ok_or_else(unreachable)?;
            if at < pooled {
                self.pools[packer].push(&rules.packers[packer], document, supply);
            } else {
                self.streams[source].held.push_back(document);
            }
        }
        Ok(())
    }

    /// Takes the mixes' counts from `state`, and says whether all its numbers are possible.
    fn takes_counts(&mut self, state: &LaneState) -> bool {
        let Self { rules, counts, .. } = self;
        let (blend, numbers) = (&rules.blends[self.blend], [&state.cursors, &state.kept]);
        let room = |source| rules.packer(source).map_or(0, |packer| packer.pool());
        let is_sound = state.lane == self.number
            && numbers.iter().all(|list| list.len() == blend.sources)
            && numbers.into_iter().chain([&state.counts]).flatten().all(|&it| it < MAX_COUNT)
            && state.waiting.len() <= (0..blend.sources).map(room).sum();
        if !is_sound || rules.passes.is_some() {
            return is_sound;
        }
        let mut groups = blend.groups.iter().enumerate();
        counts.set(if state.counts.is_empty() { &state.kept } else { &state.counts })
            && (rules.weigh == Weigh::Tokens || blend.mix.allows(&counts.groups))
            && groups.all(|(at, it)| it.counts_tokens || it.mix.allows(&counts.sources[at]))
    }
}
