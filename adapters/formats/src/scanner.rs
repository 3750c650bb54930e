//! Takes from a format where a file's records lie.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::{Blob, Reader};

use crate::chunks::file::ChunkedFile;
use crate::groups::Groups;
use crate::index::entry::Entry;
use crate::index::summary::{GroupSizes, Signature, Summary};
use crate::padding;
use crate::preview::meter::Meter;
use crate::stream::{self, Compression, Counted, Input};
use crate::table::Table;

/// A compressed file whose records cannot be read in one pass is inflated whole, up to this size.
pub(crate) const MAX_INFLATED_BYTES: u64 = 4 << 30;

/// Where a file's records lie.
#[derive(Debug)]
pub(crate) enum Records {
    Entries(Box<[Entry]>),
    Table(Table),
    Groups(Arc<Groups>),
    Lookup(Lookup),
    Chunks(Box<ChunkedFile>),
    /// The files of a folder.
    Members(Arc<[Member]>),
}

type Find = dyn Fn(&[u64], &dyn Fn() -> Result<()>) -> Result<Vec<Range<u64>>> + Send + Sync;

/// The index that a format has of its own.
pub(crate) struct Lookup {
    records: u64,
    fingerprint: u64,
    find: Box<Find>,
}

impl Lookup {
    /// The entries of these records.
    pub(crate) fn entries(
        &self,
        records: &[u64],
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<impl Iterator<Item = Entry>> {
        let sealed = |(range, &number)| {
            let entry = entry(range, 0);
            Entry { check: entry.seal(number), ..entry }
        };
        Ok((self.find)(records, still_wanted)?.into_iter().zip(records).map(sealed))
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").field("records", &self.records).finish_non_exhaustive()
    }
}

/// A file that is one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    /// Its path from the folder.
    pub(crate) name: Box<str>,
    pub(crate) size: Option<u64>,
    /// What the folder's index says.
    pub(crate) crc: Option<u32>,
}

/// What a scan found.
#[derive(Debug)]
pub(crate) struct Scan {
    pub(crate) summary: Summary,
    pub(crate) records: Records,
    pub(crate) notes: Notes,
}

/// What a user would want to know of a file.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    /// The first part of the file that was left out, and why.
    pub(crate) left_out: Option<String>,
    /// How many samples have the key of an earlier one, and the first such key.
    pub(crate) repeated: Option<(u64, String)>,
}

/// What happens during a scan.
pub(crate) enum Event<'a> {
    /// The whole file is about to be read.
    Streaming,
    /// The next record has this key.
    Key(&'a [u8]),
}

/// One file, as its [`Format`](crate::Format) scans it.
pub struct Scanner<'a> {
    blob: &'a Arc<Blob>,
    listener: &'a mut dyn FnMut(Event<'_>),
    pub(crate) summary: Summary,
    pub(crate) notes: Notes,
    /// Each record's first range, and the further ones. Until the end, `next` counts those from 1.
    first: Vec<Entry>,
    further: Vec<Entry>,
    /// Each record's last range among the further ones, from 1, or 0.
    last: Vec<u32>,
    /// Where the data ends, if padding follows it.
    pub(crate) end: Option<u64>,
    /// The bytes that the format has read of its newest stream, if the file is compressed.
    inflated: Arc<AtomicU64>,
    /// What stands in place of entries.
    other: Option<Records>,
    /// What stops the scan early, for a preview.
    pub(crate) meter: Option<&'a Meter>,
    /// The first record that gets another range once the whole file is scanned.
    pub(crate) first_unfinished: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(blob: &'a Arc<Blob>, listener: &'a mut dyn FnMut(Event<'_>)) -> Self {
        Self {
            blob,
            listener,
            summary: Summary::default(),
            notes: Notes::default(),
            first: Vec::new(),
            further: Vec::new(),
            last: Vec::new(),
            end: None,
            inflated: Arc::default(),
            other: None,
            meter: None,
            first_unfinished: usize::MAX,
        }
    }

    /// The file as it is stored, for a format that reads only its headers.
    pub fn blob(&self) -> &'a Arc<Blob> {
        self.blob
    }

    /// The file's bytes from its start, decompressed if they are in gzip or zstd. Ranges are of these bytes.
    pub fn stream(&mut self) -> Result<Box<dyn Input>> {
        (self.listener)(Event::Streaming);
        let (input, compression) = match self.meter {
            Some(meter) => meter.stream(self.blob)?,
            None => stream::open(self.blob, Arc::new(|| Ok(())))?,
        };
        let compressed = compression.is_some();
        self.summary.is_zstd = compression == Some(Compression::Zstd);
        (self.summary.compressed, self.inflated) = (compressed, Arc::default());
        Ok(if compressed { Box::new(Counted(input, Arc::clone(&self.inflated))) } else { input })
    }

    /// As [`Scanner::stream`], for a file that is known not to be compressed.
    pub fn stored(&mut self) -> Result<Box<dyn Input>> {
        (self.listener)(Event::Streaming);
        (self.summary.compressed, self.summary.is_zstd) = (false, false);
        match self.meter {
            Some(meter) => meter.stored(self.blob),
            None => Ok(Box::new(Reader::new(Arc::clone(self.blob), Arc::new(|| Ok(())))?)),
        }
    }

    /// Adds the next record, which is this range of bytes.
    pub fn record(&mut self, range: Range<u64>) {
        self.first.push(entry(range, 0));
        self.last.push(0);
    }

    /// Says which key the next record has, if [`Fields::set_key`](crate::Fields::set_key) gives one.
    pub fn key(&mut self, key: &[u8]) {
        (self.listener)(Event::Key(key));
    }

    /// Says that the file's records are the rows of `table`.
    pub fn table(&mut self, table: Table) {
        self.other = Some(Records::Table(table));
    }

    /// Says that the file's records are the rows of `groups`.
    pub fn groups(&mut self, groups: Groups) {
        self.other = Some(Records::Groups(Arc::new(groups)));
    }

    /// Says that the file's records are chunks of its tokens.
    pub(crate) fn chunks(&mut self, file: ChunkedFile) {
        self.other = Some(Records::Chunks(Box::new(file)));
    }

    /// Says that the file has an index of its own, from which `find` gives the ranges of the
    /// records with these numbers. Its second argument fails once they are no longer wanted.
    pub fn lookup(
        &mut self,
        records: u64,
        fingerprint: u64,
        find: impl Fn(&[u64], &dyn Fn() -> Result<()>) -> Result<Vec<Range<u64>>>
        + Send
        + Sync
        + 'static,
    ) {
        self.other = Some(Records::Lookup(Lookup { records, fingerprint, find: Box::new(find) }));
    }

    fn last_entry(&mut self, record: usize) -> &mut Entry {
        let last = self.last[record].checked_sub(1);
        last.map_or(&mut self.first[record], |at| &mut self.further[at as usize])
    }

    /// Adds to `record` a range of its own, whose headers have this CRC.
    pub(crate) fn push_range(&mut self, record: usize, range: Range<u64>, headers_crc: u32) {
        self.further.push(entry(range, headers_crc));
        let next = self.further.len() as u32;
        self.last_entry(record).next = next;
        self.last[record] = next;
    }

    /// Adds to `record` a range with these headers. It joins the last one if it follows that.
    pub(crate) fn extend(&mut self, record: usize, range: Range<u64>, headers: &[u8]) {
        if self.last_entry(record).range().end != range.start {
            self.push_range(record, range.start..range.start, 0);
        }
        let last = self.last_entry(record);
        let mut crc = crc32fast::Hasher::new_with_initial(last.check);
        crc.update(headers);
        (last.len, last.check) = (range.end - last.offset, crc.finalize());
    }

    /// Keeps only the whole records of a scan that was stopped, if there are any. Gives the mean
    /// distance between the records that were found.
    pub(crate) fn keep_whole_records(&mut self) -> Option<f64> {
        let (last, earlier) = self.first.split_last()?;
        let mean_bytes = (last.offset as f64 / earlier.len() as f64).max(1.0);
        self.first.truncate(earlier.len().min(self.first_unfinished));
        (!self.first.is_empty()).then_some(mean_bytes)
    }

    pub(crate) fn finish(self) -> Result<Scan> {
        let Self { blob, mut summary, notes, first: mut entries, further, .. } = self;
        summary.file_bytes = blob.size()?;
        summary.probes = Summary::spread_probes(summary.file_bytes);
        if let Some(records) = self.other {
            summarize(&records, blob, &mut summary)?;
            return Ok(Scan { summary, records, notes });
        }
        let records = entries.len();
        entries.extend(further);
        if u32::try_from(entries.len()).is_err() {
            return Err(too_many_records());
        }
        let last_byte = entries.iter().map(|entry| entry.range().end).max().unwrap_or(0);
        let whole = match summary.compressed {
            true if last_byte <= self.inflated.load(Relaxed) => last_byte,
            // The format has not read that far, so the file may be shorter than it claims.
            true => {
                let (mut input, _) = stream::open(blob, Arc::new(|| Ok(())))?;
                input.skip(last_byte).map_err(stream::read_error)?
            }
            false => summary.file_bytes,
        };
        summary.data_bytes = self.end.unwrap_or(whole);
        if last_byte > summary.data_bytes {
            return Err(
                Error::new("a record reaches past the end of the file").cure(stream::UNFINISHED)
            );
        }
        if !summary.compressed {
            let start = |record: usize| entries[..records].get(record).map_or(0, |it| it.offset);
            summary.probes =
                [start(records / 2), start(records.saturating_sub(1)), summary.data_bytes];
        }
        let mut structure = Fingerprint::new();
        for (entry, number) in entries.iter_mut().zip(0..) {
            entry.next += if entry.next > 0 { records as u32 - 1 } else { 0 };
            entry.check ^= entry.seal(number);
            structure = structure.word(entry.check.into());
        }
        summary.entries = entries.len() as u64;
        let (structure, probes) = (structure.finish(), summary.probe(blob)?);
        summary.signature = Signature { records: records as u64, structure, probes };
        if summary.compressed && summary.needs_seeking() && summary.data_bytes > MAX_INFLATED_BYTES
        {
            let problem = "it is compressed and over 4 GiB, and has links or samples whose members are not adjacent";
            return Err(Error::new(problem)
                .cure("decompress it, or make it with tar --sort=name -h --hard-dereference"));
        }
        padding::check(&summary)?;
        Ok(Scan { summary, records: Records::Entries(entries.into()), notes })
    }
}

fn too_many_records() -> Error {
    Error::new("a file holds at most 2^32 records").cure("split it")
}

/// Completes the summary of a file whose records have no entries in memory.
fn summarize(records: &Records, blob: &Blob, summary: &mut Summary) -> Result<()> {
    let (records, structure) = match records {
        Records::Table(table) => {
            (summary.is_table, summary.compressed) = (true, table.unpack.is_some());
            summary.data_bytes = table.rows.saturating_mul(table.row_bytes());
            (table.rows, table.fingerprint)
        }
        // An index holds them as it does the rows of a table.
        Records::Chunks(file) => {
            summary.is_table = true;
            summary.data_bytes = file.count().saturating_mul(file.chunk_bytes());
            (file.count(), file.fingerprint)
        }
        Records::Groups(groups) => {
            let Groups { metadata_bytes, reader_bytes, decoded_bytes, .. } = **groups;
            if groups.rows() >= 1 << 48 {
                return Err(Error::new("it is damaged: it claims 2^48 rows or more"));
            }
            let count = groups.starts.len() as u64 - 1;
            summary.groups = Some(GroupSizes { count, metadata_bytes, reader_bytes });
            summary.data_bytes = decoded_bytes;
            (groups.rows(), groups.fingerprint)
        }
        Records::Lookup(lookup) => {
            u32::try_from(lookup.records).map_err(|_| too_many_records())?;
            (summary.entries, summary.data_bytes) = (lookup.records, summary.file_bytes);
            (lookup.records, lookup.fingerprint)
        }
        Records::Entries(_) | Records::Members(_) => unreachable!("no scan stands these in"),
    };
    // A table is probed only once it has an index.
    let probes = if summary.is_table { 0 } else { summary.probe(blob)? };
    summary.signature = Signature { records, structure, probes };
    Ok(())
}

fn entry(range: Range<u64>, check: u32) -> Entry {
    Entry { offset: range.start, len: range.end.saturating_sub(range.start), next: 0, check }
}

impl fmt::Debug for Scanner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scanner").field("blob", self.blob).finish_non_exhaustive()
    }
}
