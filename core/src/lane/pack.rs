//! The choice of documents for a packed row.

use alloc::vec::Vec;

use crate::{Error, Fingerprint, Result};

const FILLED: &str = "a waiting document's slot is filled";
const DEFAULT_POOL: usize = 64;
const MOST_POOL: usize = 1 << 16;
const MOST_LENGTH: usize = 1 << 24;

/// How documents are packed into rows: each key's row length, and how many documents may wait.
///
/// A row opens with the oldest waiting document and is filled by best fit, so no document waits for
/// more rows than the pool holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packer {
    lengths: Vec<usize>,
    pool: usize,
}

impl Packer {
    /// Rows with these lengths, one for each key, filled from a pool of 64 documents.
    pub fn new(lengths: &[usize]) -> Result<Self> {
        if lengths.is_empty() {
            return Err(Error::new("packing needs at least one key with its row length"));
        }
        if let Some(bad) = lengths.iter().find(|length| !(1..=MOST_LENGTH).contains(length)) {
            return Err(Error::new(format_args!(
                "a packed row must have a length from 1 to {MOST_LENGTH}, not {bad}"
            )));
        }
        Ok(Self { lengths: lengths.to_vec(), pool: DEFAULT_POOL })
    }

    /// Lets this many documents wait in each lane. A pool of 1 is next fit.
    pub fn with_pool(self, pool: usize) -> Result<Self> {
        if !(1..=MOST_POOL).contains(&pool) {
            return Err(Error::new(format_args!(
                "a packer's pool must hold from 1 to {MOST_POOL} documents, not {pool}"
            )));
        }
        Ok(Self { pool, ..self })
    }

    /// Each key's row length.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// How many documents may wait in a lane.
    pub fn pool(&self) -> usize {
        self.pool
    }

    /// Adds what decides the rows to `hash`.
    pub fn fingerprint(&self, hash: Fingerprint) -> Fingerprint {
        let hash = hash.word(self.pool as u64);
        self.lengths.iter().fold(hash, |hash, &length| hash.word(length as u64))
    }
}

/// The waiting documents, and the room left in the row being filled.
#[derive(Clone, Debug)]
pub(super) struct Pool<D> {
    /// A document stays in its slot, so that taking one moves only a few numbers.
    slots: Vec<Option<D>>,
    free: Vec<u32>,
    /// The slots of the waiting documents, oldest first. The next two lists are in that order too.
    waiting: Vec<u32>,
    /// Each document's length in each key, cut to the row's.
    lengths: Vec<u32>,
    /// The parts of a row that each document fills, summed over the keys, in units of 2^-32.
    sizes: Vec<u64>,
    room: Vec<u32>,
}

impl<D> Pool<D> {
    pub(super) fn new() -> Self {
        let (slots, free, waiting, lengths, sizes, room) = Default::default();
        Self { slots, free, waiting, lengths, sizes, room }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn documents(&self) -> impl ExactSizeIterator<Item = &D> {
        self.waiting.iter().map(|&slot| self.slots[slot as usize].as_ref().expect(FILLED))
    }

    pub(super) fn push(
        &mut self,
        packer: &Packer,
        document: D,
        length: impl Fn(&D, usize) -> usize,
    ) {
        let mut size = 0;
        for (key, &row) in packer.lengths.iter().enumerate() {
            let length = length(&document, key).min(row);
            self.lengths.push(length as u32);
            size += ((length as u64) << 32) / row as u64;
        }
        self.sizes.push(size);
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(document);
        self.waiting.push(slot);
    }

    /// Starts a row with the oldest document.
    pub(super) fn open_row(&mut self, packer: &Packer) -> D {
        self.room.clear();
        self.room.extend(packer.lengths.iter().map(|&length| length as u32));
        self.take(0)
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
                (0..self.len()).rev().filter(fits).max_by_key(|&at| self.sizes[at])
            }
        };
        best.map(|at| self.take(at))
    }

    fn take(&mut self, at: usize) -> D {
        let keys = self.room.len();
        for (room, length) in
            self.room.iter_mut().zip(self.lengths.drain(at * keys..(at + 1) * keys))
        {
            *room -= length;
        }
        self.sizes.remove(at);
        let slot = self.waiting.remove(at);
        self.free.push(slot);
        self.slots[slot as usize].take().expect(FILLED)
    }
}
