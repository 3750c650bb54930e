//! The settings of a packer.

use std::fmt::Display;

use feedline_core::lane::{PackLong, PackMode, Packer, Weigh};
use feedline_core::{Error, Result};

/// Which fields to pack, and into rows of what length.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Packing {
    pub(crate) names: Vec<String>,
    pub(crate) lengths: Vec<usize>,
    pub(super) pool: Option<usize>,
    pub(crate) long: PackLong,
    pub(crate) mode: PackMode,
    pub(crate) weigh: Weigh,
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

    /// How rows are filled. The default is best fit.
    pub fn mode(self, mode: PackMode) -> Self {
        Self { mode, ..self }
    }

    /// What the weights of a mix count. The default is samples.
    pub fn weigh(self, weigh: Weigh) -> Self {
        Self { weigh, ..self }
    }

    /// Starts a new row whenever the next document does not fit, as big_vision does.
    pub fn next_fit(self) -> Self {
        self.pool(1)
    }

    pub(crate) fn packer(&self, mode: PackMode) -> Result<Packer> {
        let columns: Vec<_> = self.names.iter().flat_map(|name| Self::columns_of(name)).collect();
        if let Some(twice) = (1..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
            return Err(Error::new(format!("two keys would be packed into {}", columns[twice])));
        }
        let packer = Packer::new(&self.lengths)?.with_long(self.long);
        let pool = self.pool.unwrap_or(packer.pool());
        packer.with_pool(pool)?.with_mode(mode)
    }

    /// The tokens that a row has room for, over all keys.
    pub(crate) fn cells(&self) -> u64 {
        self.lengths.iter().map(|&length| length as u64).sum()
    }

    /// The keys and their lengths, as a pipeline file would have them.
    pub(crate) fn table(&self) -> String {
        inline_table(self.names.iter().map(String::as_str).zip(&self.lengths))
    }

    /// The names of the three arrays of `key`.
    pub(crate) fn columns_of(key: &str) -> [String; 3] {
        ["", "_seg", "_pos"].map(|end| format!("{key}{end}"))
    }
}

/// An inline table of TOML, for messages.
pub(super) fn inline_table<'a>(
    entries: impl IntoIterator<Item = (&'a str, impl Display)>,
) -> String {
    let entry = |(key, value): (&str, _)| match key
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        true => format!("{key} = {value}"),
        false => format!("{key:?} = {value}"),
    };
    format!("{{ {} }}", entries.into_iter().map(entry).collect::<Vec<_>>().join(", "))
}
