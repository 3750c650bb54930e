//! A shard in a store, read from its start or in a few pieces.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use feedline_core::Result;
use feedline_storage::{Fetched, Object, fetch};

use crate::index::Summary;
use crate::scan::Input;

const PIECE_BYTES: u64 = 4 << 20;

pub(crate) fn probe(object: &Object, summary: &Summary) -> Result<u64> {
    let ranges = summary.probed().map(|range| (object, range));
    let fetched = fetch(&ranges, || Ok(()))?;
    Ok(Summary::hash_of_probes((0..ranges.len()).map(|at| fetched.get(at))))
}

/// An object's bytes in order, a piece to a request.
pub(crate) struct Stream<F> {
    object: Arc<Object>,
    still_wanted: F,
    /// What is not read yet, and the part of the object that `piece` holds.
    left: Range<u64>,
    held: Range<u64>,
    piece: Fetched,
}

impl<F> Stream<F> {
    pub(crate) fn new(object: &Arc<Object>, still_wanted: F) -> Result<Self> {
        let (left, held, piece) = (0..object.size()?, 0..0, Fetched::default());
        Ok(Self { object: Arc::clone(object), still_wanted, left, held, piece })
    }
}

impl<F: Fn() -> Result<()>> Read for Stream<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Range { start, end } = self.left;
        if start == end {
            return Ok(0);
        }
        if !self.held.contains(&start) {
            let range = start..end.min(start + PIECE_BYTES);
            let piece = fetch(&[(&self.object, range.clone())], &self.still_wanted);
            (self.piece, self.held) = (piece.map_err(io::Error::other)?, range);
        }
        let len = (&self.piece.get(0)[(start - self.held.start) as usize..]).read(bytes)?;
        self.left.start += len as u64;
        Ok(len)
    }
}

impl<F: Fn() -> Result<()>> Input for Stream<F> {
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        let bytes = bytes.min(self.left.end - self.left.start);
        self.left.start += bytes;
        Ok(bytes)
    }
}
