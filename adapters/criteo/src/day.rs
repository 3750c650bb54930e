//! DLRM's `day_N_reordered.npz`: three columns, inflated side by side and joined into rows.

use std::path::{Path, PathBuf};

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::file::{self, Stamp};

use crate::layout::{CATEGORIES, DENSE, FIELDS, FIRST_CATEGORY, Words};
use crate::math::Modulus;
use crate::npz::{Member, Table};

/// The rows that are inflated at once: few enough to stay in a core's own cache.
const CHUNK: usize = 1024;

#[derive(Debug)]
pub(crate) struct Day {
    path: PathBuf,
    stamp: Stamp,
    labels: Member,
    dense: Member,
    categories: Member,
}

impl Day {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let stamp = Stamp::of(&file::open(path)?.1);
        let dense = Member::find(path, "X_int", DENSE)?;
        let categories = Member::find(path, "X_cat", CATEGORIES)?;
        let labels = Member::find(path, "y", 1)?;
        let lengths = [("X_int", dense.rows), ("X_cat", categories.rows), ("y", labels.rows)];
        check_lengths(lengths).map_err(|error| error.context(path.display()))?;
        Ok(Self { path: path.into(), stamp, labels, dense, categories })
    }

    /// To be called after a read, since a member's checksum comes only at its end.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(&self.path, self.path.metadata())
    }

    pub(crate) fn rows(&self) -> u64 {
        self.labels.rows
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let members = [&self.labels, &self.dense, &self.categories];
        members.iter().fold(Fingerprint::new(), |hash, member| hash.word(member.crc.into()))
    }

    /// `modulus` is only for categories that would not fit otherwise.
    pub(crate) fn stream(&self, modulus: Option<Modulus>) -> Result<DayStream> {
        let (labels, dense) = (self.labels.open(CHUNK)?, self.dense.open(CHUNK)?);
        // Inflating the categories is half of all the work, and cannot be shared out.
        let categories = self.categories.open(CHUNK)?.ahead()?;
        let (scratch, rows) = Default::default();
        Ok(DayStream { labels, dense, categories, modulus, scratch, rows, first: 0 })
    }
}

/// Refuses the columns of one day if they differ in length.
pub(crate) fn check_lengths(columns: [(&str, u64); 3]) -> Result<()> {
    if columns.iter().all(|(_, rows)| *rows == columns[0].1) {
        return Ok(());
    }
    let lengths = columns.map(|(name, rows)| format!("{name} has {rows} rows")).join(", ");
    Err(Error::new(format_args!("the columns are of unequal length: {lengths}")))
}

/// A day being read forward, a chunk of rows at a time.
pub(crate) struct DayStream {
    labels: Table,
    dense: Table,
    categories: Table,
    modulus: Option<Modulus>,
    scratch: [Vec<i32>; 3],
    rows: Vec<Words>,
    first: u64,
}

impl DayStream {
    /// The number of the chunk's first row, and the chunk, which is empty at first.
    pub(crate) fn chunk(&self) -> (u64, &[Words]) {
        (self.first, &self.rows)
    }

    /// Moves on to the next chunk. Returns false at the end of the day.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let [labels, dense, categories] = &mut self.scratch;
        self.labels.read(None, labels)?;
        if labels.is_empty() {
            return Ok(false);
        }
        self.dense.read(None, dense)?;
        self.categories.read(self.modulus, categories)?;

        self.first += self.rows.len() as u64;
        self.rows.resize(labels.len(), [0; FIELDS]);
        let features =
            dense.as_chunks::<DENSE>().0.iter().zip(categories.as_chunks::<CATEGORIES>().0);
        for ((row, &label), (dense, categories)) in self.rows.iter_mut().zip(&*labels).zip(features)
        {
            row[0] = label;
            row[1..FIRST_CATEGORY].copy_from_slice(dense);
            row[FIRST_CATEGORY..].copy_from_slice(categories);
        }
        Ok(true)
    }
}
