//! Files whose records all have one size, so that none needs an entry in an index.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use feedline_core::Result;
use feedline_storage::{Blob, StillWanted};

type Unpack = Box<dyn Fn(StillWanted) -> Result<Box<dyn Read + Send>> + Send + Sync>;

/// One field of every row, stored end to end.
#[derive(Debug)]
pub struct TableColumn {
    /// The field's name.
    pub name: String,
    /// The file that holds it, which may be another than the one that was scanned.
    pub blob: Arc<Blob>,
    /// Where its first row starts.
    pub start: u64,
    /// The bytes of one row.
    pub width: usize,
}

/// The rows of a file.
pub struct Table {
    pub(crate) rows: u64,
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) fingerprint: u64,
    pub(crate) unpack: Option<Unpack>,
}

impl Table {
    /// `rows` rows of these columns. The fingerprint should come from a little of their contents.
    pub fn new(rows: u64, columns: Vec<TableColumn>, fingerprint: u64) -> Self {
        Self { rows, columns, fingerprint, unpack: None }
    }

    /// Says that the only column lies in the stream that `open` gives, and not in its file. The
    /// file is then read from its start.
    #[must_use]
    pub fn unpacked_by(
        self,
        open: impl Fn(StillWanted) -> Result<Box<dyn Read + Send>> + Send + Sync + 'static,
    ) -> Self {
        Self { unpack: Some(Box::new(open)), ..self }
    }

    pub(crate) fn row_bytes(&self) -> u64 {
        self.columns.iter().map(|column| column.width as u64).sum()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("rows", &self.rows).finish_non_exhaustive()
    }
}

/// Rows of one table that come one after the other in a request.
#[derive(Debug)]
pub struct StoredRows<'a> {
    /// The table's columns.
    pub columns: &'a [TableColumn],
    /// Each column's bytes, aligned as in its file. [`StoredRows::place`] finds a row in them.
    pub data: &'a [&'a [u8]],
    pub(crate) shard: usize,
    pub(crate) indices: &'a [u64],
    /// What to add to a sample's index to get its row.
    pub(crate) shift: u64,
    /// Whether `data` is the whole of each column, and not a copy of these rows.
    pub(crate) in_place: bool,
}

impl StoredRows<'_> {
    /// The number of rows.
    pub fn count(&self) -> usize {
        self.indices.len()
    }

    /// The number that row `at` of these has in its file.
    #[inline(always)]
    pub fn row(&self, at: usize) -> u64 {
        self.indices[at].wrapping_add(self.shift)
    }

    /// How many rows of [`StoredRows::data`] come before row `at` of these.
    #[inline(always)]
    pub fn place(&self, at: usize) -> usize {
        if self.in_place { self.row(at) as usize } else { at }
    }

    /// The bytes of row `at` in `column`.
    pub fn cell(&self, at: usize, column: usize) -> &[u8] {
        let width = self.columns[column].width;
        &self.data[column][self.place(at) * width..][..width]
    }
}
