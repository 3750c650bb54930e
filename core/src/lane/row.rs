//! Making one row: choosing the sources, and packing their documents.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::pool::Pool;
use super::rules::{Blend, Passes};
use super::{PackMode, Packer, Rules, Supply, Weigh};
use crate::Result;

/// Where a lane is in one source.
#[derive(Clone, Debug)]
pub(super) struct Stream<D> {
    pub(super) cursor: u64,
    pub(super) kept: u64,
    /// Documents that were drawn and given back. They come before the one at the cursor.
    pub(super) held: VecDeque<D>,
}

impl<D> Default for Stream<D> {
    fn default() -> Self {
        Self { cursor: 0, kept: 0, held: VecDeque::new() }
    }
}

impl<D> Stream<D> {
    pub(super) fn pass(&mut self, samples: u64) {
        self.cursor += samples;
        self.kept += samples;
    }

    /// The sample at the cursor, unless it is dropped.
    fn draw(&mut self, source: usize, supply: &mut impl Supply<Document = D>) -> Result<Option<D>> {
        self.cursor += 1;
        let document = supply.draw(source, self.cursor - 1)?;
        self.kept += u64::from(document.is_some());
        Ok(document)
    }
}

/// What each group, and each source of each group, has given since the weights last changed.
#[derive(Clone, Debug)]
pub(super) struct Counts {
    /// A lone group is not counted.
    pub(super) groups: Vec<u64>,
    pub(super) sources: Vec<Vec<u64>>,
}

impl Counts {
    pub(super) fn new(blend: &Blend) -> Self {
        Self {
            groups: alloc::vec![0; blend.groups.len()],
            sources: blend.groups.iter().map(|group| alloc::vec![0; group.sources.len()]).collect(),
        }
    }

    pub(super) fn to_list(&self) -> Vec<u64> {
        let groups = self.groups.iter().filter(|_| self.groups.len() > 1);
        self.sources.iter().flatten().chain(groups).copied().collect()
    }

    /// The inverse of [`Counts::to_list`]. It says whether the list had the right length.
    pub(super) fn set(&mut self, list: &[u64]) -> bool {
        let fits = list.len() == self.to_list().len();
        let cells = self.sources.iter_mut().flatten().chain(&mut self.groups);
        cells.zip(list).for_each(|(cell, &count)| *cell = count);
        fits
    }
}

/// A lane, lent out to make its row number `number`.
pub(super) struct RowMaker<'a, S: Supply> {
    pub(super) lane: usize,
    pub(super) number: u64,
    pub(super) rules: &'a Rules,
    pub(super) blend: &'a Blend,
    pub(super) counts: &'a mut Counts,
    pub(super) streams: &'a mut [Stream<S::Document>],
    pub(super) supply: &'a mut S,
    /// The row's documents are those from `start` on.
    pub(super) row: &'a mut Vec<S::Document>,
    pub(super) start: usize,
}

impl<D, S: Supply<Document = D>> RowMaker<'_, S> {
    pub(super) fn make(mut self, pools: &mut [Pool<D>]) -> Result<()> {
        let Self { lane, rules, blend, .. } = self;
        if blend.groups.len() == 1 || rules.passes.is_some() {
            for group in 0..blend.groups.len() {
                if !self.is_open() {
                    self.fill(group, pools)?;
                }
            }
            return Ok(());
        }
        // There are several groups, so there is a packer. All have rows of one shape.
        let shape = &rules.packers[0];
        let group = match rules.weigh {
            Weigh::Samples => blend.mix.next(lane, &self.counts.groups),
            Weigh::Tokens => blend.mix.next_by_tokens(lane, &self.counts.groups, shape.cells()),
        };
        self.fill(group, pools)?;
        self.counts.groups[group] += match rules.weigh {
            Weigh::Samples => 1,
            Weigh::Tokens => self.row[self.start..].iter().map(|it| self.tokens(shape, it)).sum(),
        };
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.row.len() > self.start
    }

    /// How many of a document's tokens one row takes, over all keys.
    fn tokens(&self, packer: &Packer, document: &D) -> u64 {
        let lengths = packer.lengths().iter().enumerate();
        lengths.map(|(key, &row)| self.supply.length(document, key).min(row) as u64).sum()
    }

    fn fill(&mut self, group: usize, pools: &mut [Pool<D>]) -> Result<()> {
        let Some(number) = self.blend.groups[group].packer else {
            let sample = self.draw(group, true)?;
            self.row.extend(sample);
            return Ok(());
        };
        let (packer, pool) = (&self.rules.packers[number], &mut pools[number]);
        match packer.mode() {
            PackMode::Concat => self.concatenate(group, packer, pool),
            PackMode::BestFit | PackMode::Single => self.fit(group, packer, pool),
        }
    }

    fn fit(&mut self, group: usize, packer: &Packer, pool: &mut Pool<D>) -> Result<()> {
        let counts_tokens = self.blend.groups[group].counts_tokens;
        loop {
            while pool.has_room(packer)
                && let Some(document) = self.draw(group, pool.is_empty())?
            {
                self.count_tokens(group, packer, &document);
                pool.push(packer, document, self.supply);
            }
            if !self.is_open()
                && let Some((at, piece)) = pool.cut_row(packer, self.supply)
            {
                self.row.push(piece);
                if counts_tokens {
                    self.give_back(pool.remove(at));
                }
                return Ok(());
            }
            let next = if self.is_open() { pool.take_best() } else { pool.open_row(packer) };
            let Some(document) = next else { return Ok(()) };
            self.row.push(document);
            if packer.mode() == PackMode::Single {
                return Ok(());
            }
        }
    }

    /// The pool holds only the rest of a document that the last row's end has cut.
    fn concatenate(&mut self, group: usize, packer: &Packer, pool: &mut Pool<D>) -> Result<()> {
        let (length, mut room) = (packer.lengths()[0], packer.lengths()[0]);
        while room > 0 {
            let next = if pool.is_empty() { self.draw(group, true)? } else { Some(pool.remove(0)) };
            let Some(mut document) = next else { break };
            let tokens = self.supply.length(&document, 0);
            if tokens > room {
                let piece = self.supply.split(&mut document, room);
                match core::mem::replace(&mut document, piece) {
                    rest if self.blend.groups[group].counts_tokens && tokens - room > length => {
                        self.give_back(rest);
                    }
                    rest => pool.push(packer, rest, self.supply),
                }
            }
            room = room.saturating_sub(tokens);
            self.count_tokens(group, packer, &document);
            self.row.push(document);
        }
        Ok(())
    }

    /// Makes the rest of a long document wait for its source's next turn, so that it cannot crowd
    /// out the other sources.
    fn give_back(&mut self, rest: D) {
        self.streams[self.supply.source(&rest)].held.push_front(rest);
    }

    fn count_tokens(&mut self, group: usize, packer: &Packer, document: &D) {
        let own = &self.blend.groups[group];
        if own.counts_tokens
            && let Ok(member) = own.sources.binary_search(&self.supply.source(document))
        {
            self.counts.sources[group][member] += self.tokens(packer, document);
        }
    }

    /// The group's next document. `is_drained` says that none waits in its pool.
    fn draw(&mut self, group: usize, is_drained: bool) -> Result<Option<D>> {
        if let Some(passes) = &self.rules.passes {
            return self.draw_in_turn(group, passes, is_drained);
        }
        let (own, counts) = (&self.blend.groups[group], &mut self.counts.sources[group]);
        let member = match own.packer.filter(|_| own.counts_tokens) {
            Some(at) => own.mix.next_by_tokens(self.lane, counts, self.rules.packers[at].cells()),
            None => own.mix.next(self.lane, counts),
        };
        counts[member] += u64::from(!own.counts_tokens);
        let source = own.sources[member];
        let mut document = self.streams[source].held.pop_front();
        while document.is_none() {
            document = self.streams[source].draw(source, self.supply)?;
        }
        Ok(document)
    }

    fn draw_in_turn(
        &mut self,
        group: usize,
        passes: &Passes,
        is_drained: bool,
    ) -> Result<Option<D>> {
        for &source in &self.blend.groups[group].sources {
            let samples = passes.samples[source];
            while self.streams[source].cursor < samples.saturating_mul(passes.epochs) {
                let cursor = self.streams[source].cursor;
                if cursor > 0 && cursor.is_multiple_of(samples) {
                    let is_fresh = passes.fresh_starts.contains(&(cursor / samples));
                    if !is_drained || is_fresh && !self.opens_step() {
                        return Ok(None);
                    }
                }
                let document = self.streams[source].draw(source, self.supply)?;
                if document.is_some() {
                    return Ok(document);
                }
            }
        }
        Ok(None)
    }

    /// Whether the next document would be the first since the last step's end.
    fn opens_step(&self) -> bool {
        let place = self.rules.timeline.locate(self.lane, self.number);
        !self.is_open() && place.is_none_or(|place| place.row == 0)
    }
}
