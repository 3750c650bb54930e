//! The documents that wait in a lane's packer, and the choice among them.

use alloc::vec::Vec;

use super::{PackLong, Packer, Supply};

const FILLED: &str = "a waiting document's slot is filled";
/// Flags in a document's first length. Either makes it fit in no row, at no cost to the search.
/// The first marks a document that has whole rows left to be cut off.
const LONG: u32 = 1 << 30;
/// The second marks one that waits for an earlier epoch of its source to be packed.
const EARLY: u32 = 1 << 31;

/// The waiting documents, and the room left in the row being filled.
#[derive(Clone, Debug)]
pub(super) struct Pool<D> {
    /// A document stays in its slot, so that taking one moves only a few numbers.
    slots: Vec<Option<D>>,
    /// The [`Supply::epoch`] of the document in each slot.
    epochs: Vec<Option<(u32, u64)>>,
    free: Vec<u32>,
    /// The slots of the waiting documents, oldest first. The next two lists are in that order too.
    waiting: Vec<u32>,
    /// Each document's length in each key, cut to the row's.
    lengths: Vec<u32>,
    /// The parts of a row that each document fills, summed over the keys, in units of 2^-32.
    sizes: Vec<u64>,
    room: Vec<u32>,
    /// The number of documents marked [`LONG`].
    long: usize,
}

impl<D> Pool<D> {
    pub(super) fn new() -> Self {
        Self {
            slots: Vec::new(),
            epochs: Vec::new(),
            free: Vec::new(),
            waiting: Vec::new(),
            lengths: Vec::new(),
            sizes: Vec::new(),
            room: Vec::new(),
            long: 0,
        }
    }

    /// Whether to draw another document. A long one is cut first, so that few tokens wait.
    pub(super) fn has_room(&self, packer: &Packer) -> bool {
        self.waiting.len() < packer.pool() && self.long == 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Takes out all the documents, oldest first.
    pub(super) fn drain(&mut self) -> Vec<D> {
        let Self { mut slots, waiting, .. } = core::mem::replace(self, Self::new());
        waiting.iter().map(|&slot| slots[slot as usize].take().expect(FILLED)).collect()
    }

    pub(super) fn documents(&self) -> impl ExactSizeIterator<Item = &D> {
        self.waiting.iter().map(|&slot| self.slots[slot as usize].as_ref().expect(FILLED))
    }

    pub(super) fn push(
        &mut self,
        packer: &Packer,
        document: D,
        supply: &impl Supply<Document = D>,
    ) {
        let (at, keys, epoch) =
            (self.waiting.len(), packer.lengths().len(), supply.epoch(&document));
        self.lengths.resize((at + 1) * keys, 0);
        self.sizes.push(0);
        self.measure(packer, at, &document, supply);
        if epoch.is_some_and(|(source, own)| self.oldest_epoch(source).is_some_and(|old| old < own))
        {
            self.lengths[at * keys] |= EARLY;
        }
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.epochs.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(document);
        self.epochs[slot as usize] = epoch;
        self.waiting.push(slot);
    }

    /// Sets the lengths and the size of waiting document number `at`.
    fn measure(
        &mut self,
        packer: &Packer,
        at: usize,
        document: &D,
        supply: &impl Supply<Document = D>,
    ) {
        let lengths = &mut self.lengths[at * packer.lengths().len()..];
        let mut size = 0;
        for (key, &row) in packer.lengths().iter().enumerate() {
            let length = supply.length(document, key);
            lengths[key] = length.min(row) as u32;
            size += (u64::from(lengths[key]) << 32) / row as u64;
            if key == 0 && length > row && packer.long() == PackLong::Split {
                lengths[0] |= LONG;
                self.long += 1;
            }
        }
        self.sizes[at] = size;
    }

    /// Cuts a whole row off the oldest long document, if there is one, and says where the rest is.
    pub(super) fn cut_row(
        &mut self,
        packer: &Packer,
        supply: &mut impl Supply<Document = D>,
    ) -> Option<(usize, D)> {
        if self.long == 0 {
            return None;
        }
        let mut first_lengths = self.lengths.iter().step_by(packer.lengths().len());
        let at = first_lengths.position(|length| length & (LONG | EARLY) == LONG)?;
        let slot = self.waiting[at] as usize;
        let mut document = self.slots[slot].take().expect(FILLED);
        let piece = supply.split(&mut document, packer.lengths()[0]);
        self.long -= 1;
        self.measure(packer, at, &document, supply);
        self.slots[slot] = Some(document);
        Some((at, piece))
    }

    /// Starts a row with the oldest document, unless the pool is empty.
    pub(super) fn open_row(&mut self, packer: &Packer) -> Option<D> {
        self.room.clear();
        self.room.extend(packer.lengths().iter().map(|&length| length as u32));
        (!self.waiting.is_empty()).then(|| self.take(0))
    }

    /// The largest document that still fits, and the oldest of equals.
    pub(super) fn take_best(&mut self) -> Option<D> {
        let best = match self.room[..] {
            // With one key the longest is the largest, and finding it is a vectorised loop.
            [room] => {
                let fitting =
                    self.lengths.iter().map(|&length| if length <= room { length } else { 0 });
                let longest = fitting.max().filter(|&length| length > 0)?;
                self.lengths.iter().position(|&length| length == longest)
            }
            _ => {
                let fits = |&at: &usize| {
                    let lengths = &self.lengths[at * self.room.len()..];
                    self.sizes[at] > 0
                        && lengths.iter().zip(&self.room).all(|(length, room)| length <= room)
                };
                (0..self.waiting.len()).rev().filter(fits).max_by_key(|&at| self.sizes[at])
            }
        };
        best.map(|at| self.take(at))
    }

    fn take(&mut self, at: usize) -> D {
        let keys = self.room.len();
        for (room, length) in self.room.iter_mut().zip(&self.lengths[at * keys..]) {
            *room -= length;
        }
        self.remove(at)
    }

    /// Takes out waiting document number `at`.
    pub(super) fn remove(&mut self, at: usize) -> D {
        let keys = self.lengths.len() / self.waiting.len();
        self.long -= usize::from(self.lengths[at * keys] & LONG != 0);
        self.lengths.drain(at * keys..(at + 1) * keys);
        self.sizes.remove(at);
        let slot = self.waiting.remove(at);
        self.free.push(slot);
        if let Some((source, epoch)) = self.epochs[slot as usize]
            && let Some(next) = self.oldest_epoch(source).filter(|&next| next > epoch)
        {
            for (at, &slot) in self.waiting.iter().enumerate() {
                if self.epochs[slot as usize] == Some((source, next)) {
                    self.lengths[at * keys] &= !EARLY;
                }
            }
        }
        self.slots[slot as usize].take().expect(FILLED)
    }

    /// The epoch of the oldest waiting document of `source`. A lane draws its epochs in order.
    fn oldest_epoch(&self, source: u32) -> Option<u64> {
        let mut epochs = self.waiting.iter().filter_map(|&slot| self.epochs[slot as usize]);
        epochs.find(|epoch| epoch.0 == source).map(|epoch| epoch.1)
    }
}
