//! The settings of a packer.

use feedline_core::lane::{PackLong, Packer};
use feedline_core::{Error, Result};

/// Which fields to pack, and into rows of what length.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Packing {
    pub(crate) names: Vec<String>,
    pub(crate) lengths: Vec<usize>,
    pool: Option<usize>,
    pub(crate) long: PackLong,
}

impl Packing {
    /// Packing by best fit, with no key yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Packs the field `name`, a list of integers, into the `i32` arrays `name`, `name_seg` (the
    /// document's number in its row, from 1) and `name_pos`. All three are padded with 0.
    pub fn key(mut self, name: impl Into<String>, length: usize) -> Self {
        self.names.push(name.into());
        self.lengths.push(length);
        self
    }

    /// How many documents may wait in each lane. The default is 64. More fill the rows better.
    pub fn pool(self, documents: usize) -> Self {
        Self { pool: Some(documents), ..self }
    }

    /// What becomes of a document that is longer than a row. By default it is split, and each piece
    /// is a segment of its own. That needs the same length in every key, of the rows too.
    pub fn long(self, long: PackLong) -> Self {
        Self { long, ..self }
    }

    /// Starts a new row whenever the next document does not fit, as big_vision does.
    pub fn next_fit(self) -> Self {
        self.pool(1)
    }

    pub(crate) fn packer(&self) -> Result<Packer> {
        let columns: Vec<_> = self.names.iter().flat_map(|name| Self::columns_of(name)).collect();
        if let Some(twice) = (1..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
            return Err(Error::new(format!("two keys would be packed into {}", columns[twice])));
        }
        let packer = Packer::new(&self.lengths)?.with_long(self.long);
        let pool = self.pool.unwrap_or(packer.pool());
        packer.with_pool(pool)
    }

    /// The names of the three arrays of `key`.
    pub(crate) fn columns_of(key: &str) -> [String; 3] {
        ["", "_seg", "_pos"].map(|end| format!("{key}{end}"))
    }
}
