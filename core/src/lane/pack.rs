//! The choice of documents for a packed row.

use alloc::vec::Vec;

use crate::{Error, Fingerprint, Result};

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

/// The waiting documents, oldest first, and the room left in the row being filled.
#[derive(Clone, Debug)]
pub(super) struct Pool<D> {
    documents: Vec<D>,
    /// Each document's length in each key, cut to the row's.
    lengths: Vec<usize>,
    /// The parts of a row that each document fills, summed over the keys, in units of 2^-32.
    sizes: Vec<u64>,
    room: Vec<usize>,
}

impl<D> Pool<D> {
    pub(super) fn new() -> Self {
        Self { documents: Vec::new(), lengths: Vec::new(), sizes: Vec::new(), room: Vec::new() }
    }

    pub(super) fn documents(&self) -> &[D] {
        &self.documents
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
            self.lengths.push(length);
            size += ((length as u64) << 32) / row as u64;
        }
        self.sizes.push(size);
        self.documents.push(document);
    }

    /// Starts a row with the oldest document.
    pub(super) fn open_row(&mut self, packer: &Packer) -> D {
        self.room.clone_from(&packer.lengths);
        self.take(0)
    }

    /// The largest document that still fits, and the oldest of equals.
    pub(super) fn take_best(&mut self) -> Option<D> {
        let mut best = None;
        let mut largest = 0;
        let documents = self.lengths.chunks_exact(self.room.len()).zip(&self.sizes);
        for (at, (lengths, &size)) in documents.enumerate() {
            if size > largest && lengths.iter().zip(&self.room).all(|(length, room)| length <= room)
            {
                (best, largest) = (Some(at), size);
            }
        }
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
        self.documents.remove(at)
    }
}
