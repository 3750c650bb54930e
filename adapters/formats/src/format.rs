//! What a file format must say, for a [`FileSet`](crate::FileSet) to read it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Fingerprint, Result};
use feedline_loader::{Arrays, Example, Info};
use feedline_storage::Location;

use crate::chunks::settings::Chunks;
use crate::columns::Columns;
use crate::index::summary::Summary;
use crate::sample::{Fields, Sample};
use crate::scanner::{Member, Scanner};
use crate::table::StoredRows;

/// A way in which records are laid out in a file. Most formats need only the first four methods.
///
/// A [`FileSet`](crate::FileSet) lists, reads and indexes the files. Only a format with metadata of
/// its own opens any itself.
pub trait Format: Debug + Send + Sync + 'static {
    /// The name by which `format` chooses it.
    fn name(&self) -> &str;

    /// The endings of its files' names, in lower case, such as `.tsv` and `.tsv.gz`.
    fn endings(&self) -> &[&str];

    /// Tells `file` where each of its records lies. It runs when a file has no index.
    fn scan(&self, file: &mut Scanner<'_>) -> Result<()>;

    /// Names the fields within a record's bytes. A field is decoded by the ending of its name, as a
    /// tar's member is. A format that scans a [`Table`](crate::Table) has a field for each column.
    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        fields.add("bytes", 0..record.len());
        Ok(())
    }

    /// A sample's values, for a format whose fields are not decoded by their endings. It may leave
    /// out those that `columns` does not want.
    fn decode(&self, _sample: &Sample, _columns: &Columns) -> Option<Result<Example>> {
        None
    }

    /// Whether only [`Format::decode`] shows that a record is sound. `feedline run` then calls it
    /// even if nothing needs the values.
    fn is_typed(&self) -> bool {
        false
    }

    /// Whether a file with one of its endings is in this format, when none is named. It is asked of
    /// the first such file. Of the formats that recognize one file, the first is taken.
    fn recognizes(&self, _file: &Location) -> Result<bool> {
        Ok(true)
    }

    /// The files of each split, if `folder` has metadata that lists them. `files` are the format's
    /// files that were found there, and are none if the folder cannot be listed. With `None`, the
    /// files' names decide.
    fn splits(&self, _folder: &Location, _files: &[Listed]) -> Result<Option<Splits>> {
        Ok(None)
    }

    /// The format set up for one file, if that takes metadata from beside it. It is not called
    /// after [`Listed::with_format`].
    fn for_file(&self, _file: &Location) -> Result<Option<Arc<dyn Format>>> {
        Ok(None)
    }

    /// Whether each file is one record, which [`Format::splits`] gathers into folders.
    #[doc(hidden)]
    fn files_are_records(&self) -> bool {
        false
    }

    /// Its way of writing whole batches, if it has one.
    fn columnar(&self) -> Option<&dyn Columnar> {
        None
    }

    /// Drops, replaces or reorders the files that were found. `folder_split` is the split that is
    /// wanted, if a whole folder was named.
    fn select(&self, _files: &mut Vec<Listed>, _folder_split: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Which of a file's `records` belong to `split`, for a format whose splits lie within files.
    fn split(&self, _file: &str, _records: u64, _split: &str) -> Option<Result<Range<u64>>> {
        None
    }

    /// What the loader is told of these files. A checkpoint holds the fingerprint, so it must never
    /// change.
    fn describe(&self, parts: &[Part<'_>]) -> Info {
        let fingerprint = parts.iter().fold(Fingerprint::new(), |hash, part| {
            let mut hash = hash.word(part.records).word(part.structure).word(part.probes);
            if part.rows != (0..part.records) {
                hash = hash.word(part.rows.start).word(part.rows.end);
            }
            part.excluded.iter().fold(hash, |hash, &record| hash.word(record))
        });
        Part::info(parts, fingerprint)
    }

    /// The same files with chunks for their records, if they hold tokens end to end.
    #[doc(hidden)]
    fn chunked(&self, _chunks: Chunks) -> Option<Arc<dyn Format>> {
        None
    }

    /// How its files are cut, if it came from [`Format::chunked`].
    #[doc(hidden)]
    fn chunks(&self) -> Option<Chunks> {
        None
    }

    /// What an index holds of the format. An index with another tag is not used.
    #[doc(hidden)]
    fn index_tag(&self) -> u32 {
        Summary::tag(self.name())
    }

    /// The CRC-32 of the headers in one range of a record, which guards data that has no checksums.
    #[doc(hidden)]
    fn headers_crc(&self, _range: &[u8]) -> Option<u32> {
        Some(0)
    }
}

/// The files of each split, by its name.
pub type Splits = BTreeMap<String, Vec<Listed>>;

/// A file that was found, and is not opened yet.
#[derive(Clone, Debug)]
pub struct Listed {
    pub(crate) location: Location,
    /// What the shard's keys start with.
    pub(crate) name: String,
    /// What a store's listing says.
    pub(crate) size: Option<u64>,
    /// What a manifest says.
    pub(crate) summary: Option<Box<Summary>>,
    /// The keys of the samples to leave out.
    pub(crate) excluded: Vec<String>,
    /// The number of the name or the glob that it came from.
    pub(crate) argument: usize,
    /// Its place among all the files that were found.
    pub(crate) found_at: usize,
    pub(crate) format: Option<Arc<dyn Format>>,
    /// The number of records that its folder's metadata promises.
    pub(crate) records: Option<u64>,
    /// If it is a folder whose files are its records: those, and their mean size.
    pub(crate) members: Option<(Arc<[Member]>, u64)>,
}

impl Listed {
    /// What a manifest says of the file, if that holds for `format`.
    pub(crate) fn usable_summary(&self, format: &dyn Format) -> Option<&Summary> {
        self.summary.as_deref().filter(|it| !it.may_lack_links() && it.format == format.index_tag())
    }

    /// The file at `location`.
    pub fn at(location: Location) -> Self {
        Self {
            location,
            name: String::new(),
            size: None,
            summary: None,
            excluded: Vec::new(),
            argument: 0,
            found_at: 0,
            format: None,
            records: None,
            members: None,
        }
    }

    /// Gives the file a format that is set up for it.
    #[must_use]
    pub fn with_format(self, format: Arc<dyn Format>) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Says how many records the file must have.
    #[must_use]
    pub fn with_records(self, records: u64) -> Self {
        Self { records: Some(records), ..self }
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Makes it stand for the file at `location`.
    pub fn replace(&mut self, location: Location) {
        if location != self.location {
            *self = Self { argument: self.argument, found_at: self.found_at, ..Self::at(location) };
        }
    }

    /// The format that reads this file, in a set of `format`.
    pub(crate) fn own_format(&self, format: &Arc<dyn Format>) -> Result<Arc<dyn Format>> {
        match &self.format {
            Some(own) => Ok(Arc::clone(own)),
            None => Ok(format.for_file(&self.location)?.unwrap_or_else(|| Arc::clone(format))),
        }
    }
}

/// How a format of [`Table`](crate::Table)s writes batches with no value for each sample.
pub trait Columnar {
    /// Writes a batch of `rows` rows from stored ones. The rows after those are padding.
    fn fill(&self, stored: &[StoredRows<'_>], rows: usize, out: &mut Arrays) -> Result<()>;

    /// Appends each stored row to `out` as its sample holds it: in one field, of one size.
    fn convert(&self, stored: &StoredRows<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Writes a batch from such samples, as [`Columnar::fill`] would. `None` is padding.
    fn collate(&self, samples: &[Option<&Sample>], out: &mut Arrays) -> Result<()>;
}

/// One file of a set, as [`Format::describe`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part<'a> {
    /// What its samples' keys start with.
    pub name: &'a str,
    /// Its place among the files before [`Format::select`].
    pub found_at: usize,
    /// The number of its records.
    pub records: u64,
    /// The records of the chosen split.
    pub rows: Range<u64>,
    /// The records that are left out, in ascending order.
    pub excluded: &'a [u64],
    /// A hash of where its records lie, or a table's fingerprint.
    pub structure: u64,
    /// A hash of a few pieces of the file.
    pub probes: u64,
    /// The bytes that reading all its records takes.
    pub bytes: u64,
    pub(crate) sequential: bool,
    pub(crate) remote: bool,
}

impl Part<'_> {
    /// The number of samples that the set has from this file.
    pub fn samples(&self) -> u64 {
        (self.rows.end - self.rows.start).saturating_sub(self.excluded.len() as u64)
    }

    /// The sizes and the ways of reading of `parts`, with this fingerprint.
    pub fn info(parts: &[Self], fingerprint: Fingerprint) -> Info {
        let sum = |of: fn(&Self) -> u64| parts.iter().map(of).fold(0, u64::saturating_add);
        let mut info = Info::new(sum(Self::samples), fingerprint)
            .with_bytes(sum(|part| part.bytes))
            .with_parts(parts.iter().map(|part| (part.name.into(), part.samples())));
        if parts.iter().any(|part| part.sequential) {
            info = info.sequential();
        }
        if parts.iter().any(|part| part.remote) {
            info = info.remote();
        }
        info
    }
}
