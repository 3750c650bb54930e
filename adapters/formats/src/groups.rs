//! Files that are stored in groups of rows, each of which is decoded from its start.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use feedline_core::{Error, Result};
use feedline_storage::{Blob, StillWanted, copy_ranges};

use crate::columns::Columns;
use crate::index::summary::{PIECE_BYTES, Summary};

/// Gives a group's next records: at least one, until the group ends.
pub type GroupReader = Box<dyn FnMut(&mut RecordBuffer) -> Result<()> + Send>;

type Open = Box<dyn Fn(GroupRead) -> Result<GroupReader> + Send + Sync>;

/// The groups of one file. Its sizes decide the order, so they must follow from the file alone, and
/// not from the columns that are wanted.
pub struct Groups {
    /// The first row of each group, and then the total.
    pub(crate) starts: Vec<u64>,
    pub(crate) fingerprint: u64,
    pub(crate) decoded_bytes: u64,
    pub(crate) metadata_bytes: u64,
    pub(crate) reader_bytes: u64,
    pub(crate) schema: Vec<(String, Option<String>)>,
    pub(crate) open: Open,
    /// The first rows of the groups that start within a stored group, and so take a seek.
    pub(crate) inner_starts: Vec<u64>,
}

impl Groups {
    /// Groups with these numbers of rows, which `open` starts to read. `metadata` is the stored
    /// bytes that describe them.
    pub fn new(
        rows: impl IntoIterator<Item = u64>,
        metadata: &[u8],
        open: impl Fn(GroupRead) -> Result<GroupReader> + Send + Sync + 'static,
    ) -> Self {
        let mut starts = vec![0u64];
        for (group, rows) in rows.into_iter().enumerate() {
            starts.push(starts[group].saturating_add(rows));
        }
        Self {
            starts,
            fingerprint: crc32fast::hash(metadata).into(),
            decoded_bytes: 0,
            metadata_bytes: metadata.len() as u64,
            reader_bytes: 0,
            schema: Vec::new(),
            open: Box::new(open),
            inner_starts: Vec::new(),
        }
    }

    /// About how large all records are, and how much memory it takes to read one group.
    #[must_use]
    pub fn with_sizes(self, decoded_bytes: u64, reader_bytes: u64) -> Self {
        Self { decoded_bytes, reader_bytes, ..self }
    }

    /// Each field's name and type, which all files of a set must agree on. A field of nulls has none.
    #[must_use]
    pub fn with_schema(self, schema: Vec<(String, Option<String>)>) -> Self {
        Self { schema, ..self }
    }

    pub(crate) fn rows(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The group that holds `row`, and its rows.
    pub(crate) fn around(&self, row: u64) -> (usize, Range<u64>) {
        let group = self.starts.partition_point(|&start| start <= row) - 1;
        (group, self.starts[group]..self.starts[group + 1])
    }
}

impl fmt::Debug for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Groups").field("rows", &self.rows()).finish_non_exhaustive()
    }
}

/// What is wanted of one group.
#[derive(Debug)]
#[non_exhaustive]
pub struct GroupRead {
    /// The group's number.
    pub group: usize,
    /// The rows to pass over at its start.
    pub skip: u64,
    /// About how many records to give at a time.
    pub batch: usize,
    /// The fields to read.
    pub columns: Columns,
    /// The file.
    pub file: FileBytes,
}

/// Records, end to end, as [`Format::fields`](crate::Format::fields) will be given them.
#[derive(Debug, Default)]
pub struct RecordBuffer {
    /// Append a record's bytes here.
    pub bytes: Vec<u8>,
    pub(crate) ends: Vec<usize>,
}

impl RecordBuffer {
    /// Ends the record whose bytes were appended since the last one.
    pub fn end_record(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn get(&self, at: usize) -> &[u8] {
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }
}

/// A file's stored bytes, which are checked against its index if it has one.
#[derive(Clone)]
pub struct FileBytes {
    pub(crate) blob: Arc<Blob>,
    /// The index, and the hash of its contents.
    pub(crate) index: Option<(Arc<Blob>, u64)>,
    pub(crate) still_wanted: StillWanted,
}

impl FileBytes {
    /// The bytes of `blob`, with no check.
    pub fn new(blob: &Arc<Blob>) -> Self {
        Self { blob: Arc::clone(blob), index: None, still_wanted: Arc::new(|| Ok(())) }
    }

    /// The size of the file.
    pub fn size(&self) -> Result<u64> {
        self.blob.size()
    }

    /// Whether each read waits for a network.
    pub fn is_remote(&self) -> bool {
        self.blob.is_remote()
    }

    /// One range of the file.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.read_many(std::slice::from_ref(&range)).map(|mut read| read.remove(0))
    }

    /// These ranges, all in one call. Together they may be no larger than the file.
    pub fn read_many(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (size, mut total) = (self.size()?, 0u64);
        for Range { start, end } in ranges {
            total = total.saturating_add(end.wrapping_sub(*start));
            if start > end || *end > size || total > size {
                return Err(Error::new(format!(
                    "it is cut short or damaged: bytes {start} to {end} are wanted, of {size}"
                )));
            }
        }
        // With an index, whole pieces are read, and then their checksums.
        let unit = if self.index.is_some() { PIECE_BYTES } else { 1 };
        let pieces = |range: &Range<u64>| range.start / unit..range.end.div_ceil(unit);
        let widen = |it: Range<u64>| it.start * unit..size.min(it.end * unit);
        let mut wanted: Vec<_> = ranges.iter().map(|it| (&*self.blob, widen(pieces(it)))).collect();
        if let Some((index, _)) = &self.index {
            wanted.extend(ranges.iter().map(|it| (&**index, Summary::piece_checks(pieces(it)))));
        }
        let lengths = || wanted.iter().map(|(_, range)| (range.end - range.start) as usize);
        let mut bytes = vec![0; lengths().sum()];
        copy_ranges(&wanted, &mut bytes, &*self.still_wanted)?;
        let mut bytes = Bytes::from(bytes);
        let mut read: Vec<Bytes> = lengths().map(|len| bytes.split_to(len)).collect();
        let checks = read.split_off(ranges.len());
        let Some((_, contents)) = self.index else {
            return self.blob.check_unchanged().map(|()| read);
        };
        for ((range, data), checks) in ranges.iter().zip(&mut read).zip(checks) {
            let each = pieces(range).zip(data.chunks(unit as usize)).zip(checks.as_chunks().0);
            for ((number, piece), &check) in each {
                if crc32fast::hash(piece) ^ Summary::seal(contents, number)
                    != u32::from_le_bytes(check)
                {
                    return Err(Summary::mismatch(&self.blob));
                }
            }
            let start = (range.start % unit) as usize;
            *data = data.slice(start..start + (range.end - range.start) as usize);
        }
        Ok(read)
    }
}

impl fmt::Debug for FileBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileBytes").field("blob", &self.blob).finish_non_exhaustive()
    }
}
