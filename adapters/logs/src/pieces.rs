//! Counts a document that was split into several rows once in each epoch.
//!
//! A log lists a document once for each piece, and does not say which piece. But the packer cuts a
//! document into whole rows, which are consecutive in their lane, and one last piece, which may
//! come later. A piece that cannot be one of those is a repeat. Ranks may share a lane, so it does
//! not matter which rank a piece is on.

use std::mem;

use feedline_core::log::{Header, Pieces};
use hashbrown::{HashMap, HashSet};

use crate::spool::Record;

/// One key's state in 32 consecutive epochs, with a bit for each.
#[derive(Clone, Copy, Default)]
struct EpochBlock {
    started: u32,
    /// A piece came after a step without one, so it was the last.
    finished: u32,
}

/// Takes the later pieces of documents out of batches, which must come in order of step.
pub(crate) struct FirstPieces<'a> {
    run: &'a Header,
    /// Whether a step without a piece proves nothing: pieces are scattered, or logs are absent.
    has_gaps: bool,
    /// By key and block number. Lanes drift apart, so any number of epochs may be in flight.
    blocks: HashMap<(u32, u32), EpochBlock>,
    step: u64,
    /// The key and epoch of each document in this step, and in the one logged before it.
    this_step: HashSet<(u32, u32)>,
    previous_step: HashSet<(u32, u32)>,
    /// The pieces in this step whose document has another in it. Each takes a whole row.
    whole_rows: u64,
    keys: Vec<u32>,
    epochs: Vec<u32>,
}

impl<'a> FirstPieces<'a> {
    pub(crate) fn new(run: &'a Header, is_partial: bool) -> Self {
        Self {
            run,
            has_gaps: is_partial || run.has_pieces() == Pieces::Scattered,
            blocks: HashMap::new(),
            step: 0,
            this_step: HashSet::new(),
            previous_step: HashSet::new(),
            whole_rows: 0,
            keys: Vec::new(),
            epochs: Vec::new(),
        }
    }

    /// The first pieces in `batch`, and the repeats.
    pub(crate) fn keep(&mut self, batch: Record<'_>) -> Record<'_> {
        if batch.step != self.step {
            mem::swap(&mut self.this_step, &mut self.previous_step);
            self.this_step.clear();
            (self.step, self.whole_rows) = (batch.step, 0);
        }
        self.keys.clear();
        self.epochs.clear();
        for (&key, &epoch) in batch.keys.iter().zip(batch.epochs) {
            if self.is_first_or_repeat(key, epoch) {
                self.keys.push(key);
                self.epochs.push(epoch);
            }
        }
        Record { step: batch.step, keys: &self.keys, epochs: &self.epochs }
    }

    /// Records a piece, and says whether the audit must count it.
    fn is_first_or_repeat(&mut self, key: u32, epoch: u32) -> bool {
        let block = self.blocks.entry((key, epoch / u32::BITS)).or_default();
        let bit = 1 << (epoch % u32::BITS);
        if block.finished & bit != 0 {
            return true;
        }
        if !self.this_step.insert((key, epoch)) {
            self.whole_rows += 1;
            // The step's other pieces need at least one row.
            return self.whole_rows >= self.run.batch_at(self.step);
        }
        let is_first = block.started & bit == 0;
        block.started |= bit;
        if !is_first && !self.has_gaps && !self.previous_step.contains(&(key, epoch)) {
            block.finished |= bit;
        }
        is_first
    }
}
