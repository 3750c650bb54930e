//! Counts a document that was split into several rows once in each epoch.

use crate::spool::Record;

/// The epochs in which a key has come.
#[derive(Clone, Copy, Default)]
struct Seen {
    latest_epoch: u32,
    /// Bit i is set if the key has come in the epoch i before the latest. Lanes drift apart, so the
    /// pieces of two epochs may alternate.
    epochs: u32,
    /// The low bits of the step, and the rank, of the key's latest piece.
    step: u32,
    rank: u32,
}

impl Seen {
    /// Notes a piece, and says whether it is the first of its epoch.
    fn add(&mut self, epoch: u32) -> bool {
        if epoch > self.latest_epoch {
            self.epochs = self.epochs.unbounded_shl(epoch - self.latest_epoch);
            self.latest_epoch = epoch;
        }
        let bit = 1u32.unbounded_shl(self.latest_epoch - epoch);
        let first = self.epochs & bit == 0;
        self.epochs |= bit;
        first
    }
}

/// Takes the later pieces of documents out of batches, which must come in order of step.
#[derive(Default)]
pub(crate) struct FirstPieces {
    seen: Vec<Seen>,
    keys: Vec<u32>,
    epochs: Vec<u32>,
}

impl FirstPieces {
    pub(crate) fn keep(&mut self, rank: u32, batch: Record<'_>) -> Record<'_> {
        self.keys.clear();
        self.epochs.clear();
        for (&key, &epoch) in batch.keys.iter().zip(batch.epochs) {
            self.seen.resize(self.seen.len().max(key as usize + 1), Seen::default());
            let seen = &mut self.seen[key as usize];
            // A document's pieces stay in one lane, so two ranks never have them in one step.
            let on_two_ranks = (seen.step, seen.latest_epoch) == (batch.step as u32, epoch)
                && seen.rank != rank
                && seen.epochs != 0;
            if seen.add(epoch) || on_two_ranks {
                self.keys.push(key);
                self.epochs.push(epoch);
            }
            if epoch == seen.latest_epoch {
                (seen.step, seen.rank) = (batch.step as u32, rank);
            }
        }
        Record { step: batch.step, keys: &self.keys, epochs: &self.epochs }
    }
}
