//! DLRM's `day_N_reordered.npz`: three columns, inflated side by side and joined into rows.

use std::io::{self, Read};
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::{Blob, Reader, StillWanted};

use crate::layout::{CATEGORIES, DENSE, FIELDS, FIRST_CATEGORY, Words};
use crate::math::Modulus;
use crate::npz::{Member, Table};

/// The rows that are inflated at once: few enough to stay in a core's own cache.
const CHUNK: usize = 1024;

#[derive(Debug)]
pub(crate) struct Day {
    blob: Arc<Blob>,
    labels: Member,
    dense: Member,
    categories: Member,
}

impl Day {
    pub(crate) fn open(blob: &Arc<Blob>) -> Result<Self> {
        let dense = Member::find(blob, "X_int", DENSE)?;
        let categories = Member::find(blob, "X_cat", CATEGORIES)?;
        let labels = Member::find(blob, "y", 1)?;
        let lengths = [("X_int", dense.rows), ("X_cat", categories.rows), ("y", labels.rows)];
        check_lengths(lengths).map_err(|error| error.context(blob.location()))?;
        Ok(Self { blob: Arc::clone(blob), labels, dense, categories })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.labels.rows
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let members = [&self.labels, &self.dense, &self.categories];
        members.iter().fold(Fingerprint::new(), |hash, member| hash.word(member.crc.into()))
    }

    /// `modulus` is only for categories that would not fit otherwise.
    pub(crate) fn stream(
        &self,
        modulus: Option<Modulus>,
        still_wanted: &StillWanted,
    ) -> Result<DayStream> {
        let open = |member: &Member| {
            member.open(Reader::new(Arc::clone(&self.blob), Arc::clone(still_wanted))?, CHUNK)
        };
        Ok(DayStream {
            labels: open(&self.labels)?,
            dense: open(&self.dense)?,
            // Inflating the categories is half of all the work, and cannot be shared out.
            categories: open(&self.categories)?.ahead()?,
            modulus,
            scratch: Default::default(),
            rows: Vec::new(),
            bytes_read: 0,
        })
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
    /// How much of `rows` has been read as bytes.
    bytes_read: usize,
}

impl DayStream {
    /// The current chunk, which is empty at first.
    pub(crate) fn chunk(&self) -> &[Words] {
        &self.rows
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

        self.bytes_read = 0;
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

/// The rows, as a `.bin` file would hold them.
impl Read for DayStream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.bytes_read == size_of_val(self.chunk())
            && !self.advance().map_err(io::Error::other)?
        {
            return Ok(0);
        }
        let len = (&bytemuck::cast_slice(&self.rows)[self.bytes_read..]).read(out)?;
        self.bytes_read += len;
        Ok(len)
    }
}
