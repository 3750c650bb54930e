//! The settings of packing.

use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Fingerprint, Result};

const MAX_POOL: usize = 1 << 16;
const MAX_LENGTH: usize = 1 << 24;

/// What becomes of a document that is longer than a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PackLong {
    /// It is cut into whole rows and a last piece, which is packed as any document. No token is lost.
    #[default]
    Split,
    /// Its first row is kept, and the rest is lost.
    Truncate,
    /// It is left out.
    Drop,
}

impl fmt::Display for PackLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Split => "split",
            Self::Truncate => "truncate",
            Self::Drop => "drop",
        })
    }
}

/// How a packer fills its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PackMode {
    /// With whole documents, chosen from a pool so that little padding is left.
    #[default]
    BestFit,
    /// With documents end to end, cut wherever a row ends. There is no padding.
    Concat,
    /// With one document each.
    Single,
}

impl fmt::Display for PackMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BestFit => "best-fit",
            Self::Concat => "concat",
            Self::Single => "single",
        })
    }
}

/// How documents are packed into rows: each key's row length, and how many documents may wait.
///
/// A row opens with the oldest waiting document and is filled by best fit, so no document waits for
/// more such rows than the pool holds. The whole rows of a split document come between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packer {
    lengths: Vec<usize>,
    pool: usize,
    long: PackLong,
    mode: PackMode,
}

impl Packer {
    /// The documents that may wait in a lane, unless [`Packer::with_pool`] says otherwise.
    pub const DEFAULT_POOL: usize = 64;

    /// Rows with these lengths, one for each key, filled from a pool of 64 documents.
    pub fn new(lengths: &[usize]) -> Result<Self> {
        if lengths.is_empty() {
            return Err(Error::new("packing needs at least one key with its row length"));
        }
        if let Some(bad) = lengths.iter().find(|length| !(1..=MAX_LENGTH).contains(length)) {
            return Err(Error::new(format_args!(
                "a packed row must have a length from 1 to {MAX_LENGTH}, not {bad}"
            )));
        }
        let (long, mode) = (PackLong::default(), PackMode::default());
        Ok(Self { lengths: lengths.to_vec(), pool: Self::DEFAULT_POOL, long, mode })
    }

    /// Lets this many documents wait in each lane. A pool of 1 is next fit.
    pub fn with_pool(self, pool: usize) -> Result<Self> {
        if !(1..=MAX_POOL).contains(&pool) {
            return Err(Error::new(format_args!(
                "a packer's pool must hold from 1 to {MAX_POOL} documents, not {pool}"
            )));
        }
        Ok(Self { pool, ..self })
    }

    /// Says what becomes of a document that is longer than a row. To be split, it must have the
    /// same length in every key, as must the rows. The supply itself leaves out those to drop.
    #[must_use]
    pub fn with_long(self, long: PackLong) -> Self {
        Self { long, ..self }
    }

    /// Says how rows are filled. To be concatenated, a document must have the same length in every
    /// key, as must the rows.
    pub fn with_mode(self, mode: PackMode) -> Result<Self> {
        if mode == PackMode::Concat && self.lengths.iter().any(|&it| it != self.lengths[0]) {
            return Err(Error::new("concat cuts all keys at once, so their rows need one length"));
        }
        Ok(Self { mode, ..self })
    }

    /// How rows are filled.
    pub fn mode(&self) -> PackMode {
        self.mode
    }

    /// Whether a document may come in several pieces.
    pub fn splits(&self) -> bool {
        self.long == PackLong::Split || self.mode == PackMode::Concat
    }

    /// The tokens that a row has room for, over all keys.
    pub fn cells(&self) -> u64 {
        self.lengths.iter().map(|&length| length as u64).sum()
    }

    /// What becomes of a document that is longer than a row.
    pub fn long(&self) -> PackLong {
        self.long
    }

    /// Each key's row length.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// How many documents may wait in a lane.
    pub fn pool(&self) -> usize {
        if self.mode == PackMode::BestFit { self.pool } else { 1 }
    }

    /// Adds the pool's size and the rows' lengths to `hash`.
    pub fn fingerprint(&self, hash: Fingerprint) -> Fingerprint {
        let hash = hash.word(self.pool() as u64);
        self.lengths.iter().fold(hash, |hash, &length| hash.word(length as u64))
    }
}
