//! One file of a set: opening it with its index or by a scan.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, Weak};

use antidote::Mutex;
use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::{Blob, StillWanted};

use crate::chunks::file::ChunkedFile;
use crate::format::{Format, Listed, Part};
use crate::groups::Groups;
use crate::index::summary::{INDEX_SUFFIX, Signature, Summary};
use crate::scanner::{Event, Member, Notes, Records, Scan, Scanner};
use crate::table::Table;
use crate::{padding, stream};

/// Above this mean size, a sample costs so much more than a system call that a map gains nothing.
const MAX_MAPPED_SAMPLE_BYTES: u64 = 32 << 10;
/// Huge pages soon cover all of a set. For a larger one that would stall the first steps for too long.
const MAX_HUGE_PAGED_BYTES: u64 = 8 << 30;
/// A shard is mapped once this fraction of it has been read, so that a short look stays small.
const MAP_AFTER: u64 = 128;

/// How a shard's records came to be known.
#[derive(Debug)]
pub(crate) enum Origin {
    Manifest,
    Index,
    Scan,
    /// By a scan, since the index could not be used for this reason.
    Rescan(Error),
}

/// The index of a shard, which is read as its entries are needed.
#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) blob: Arc<Blob>,
    pub(crate) summary: Summary,
    /// The index of version 2 that took its place during the run.
    renewed: OnceLock<Box<Self>>,
}

impl Index {
    fn new(shard: &Blob, summary: Summary) -> Box<Self> {
        let location = shard.location().with_ending(INDEX_SUFFIX);
        let blob = Arc::new(Blob::replaceable(&location, summary.index_bytes()));
        Box::new(Self { blob, summary, renewed: OnceLock::new() })
    }
}

#[derive(Debug)]
pub(crate) struct Shard {
    /// The path that its samples' keys start with.
    pub(crate) name: String,
    found_at: usize,
    /// The set's format, or one that is set up for this file.
    pub(crate) format: Arc<dyn Format>,
    pub(crate) blob: Arc<Blob>,
    pub(crate) summary: Summary,
    /// The records of the chosen split, and those of them that are left out, in ascending order.
    pub(crate) rows: Range<u64>,
    pub(crate) excluded: Box<[u64]>,
    is_indexed: bool,
    index: OnceLock<Box<Index>>,
    /// What a scan found: of a file with no index, or of a table once it is read.
    pub(crate) scanned: OnceLock<Box<Records>>,
    /// Whether it has yet to be compared with the summary that a manifest gave.
    is_unprobed: AtomicBool,
    /// The reads left until it is mapped, or 0 if that is settled.
    reads_to_map: AtomicU32,
    /// A compressed shard that needs seeking, while some stream holds it in memory.
    pub(crate) inflated: Mutex<Weak<Vec<u8>>>,
}

/// Runs a format's scan.
pub(crate) fn scan(
    format: &dyn Format,
    blob: &Arc<Blob>,
    listener: &mut dyn FnMut(Event<'_>),
) -> Result<Scan> {
    let mut scanner = Scanner::new(blob, listener);
    scanner.summary.format = format.index_tag();
    format.scan(&mut scanner).and_then(|()| scanner.finish()).map_err(|error| in_file(blob, error))
}

/// Names the file in an error, unless it does already.
pub(crate) fn in_file(blob: &Blob, error: Error) -> Error {
    let place = blob.location().to_string();
    if error.to_string().starts_with(&place) { error } else { error.context(place) }
}

/// The summary in the index of `blob`, or why the file must be scanned. A file of the indexed size
/// that differs from its index is damaged.
pub(crate) fn stored_summary(
    format: &dyn Format,
    blob: &Blob,
    probe: bool,
) -> Result<Result<Summary, Origin>> {
    let (size, location) = (blob.size()?, blob.location());
    let rescan = |why: &str| Origin::Rescan(Error::new(format!("{location}{INDEX_SUFFIX}: {why}")));
    Ok(match Summary::read(&location) {
        Err(error) if location.is_absent(&error) => Err(Origin::Scan),
        Err(error) => Err(Origin::Rescan(error)),
        Ok(summary) if summary.file_bytes != size => Err(rescan("the shard has changed since")),
        Ok(summary) if summary.format != format.index_tag() => Err(rescan(match format.chunks() {
            Some(_) => "it was not made with this format, dtype, chunk, overlap and eos",
            None => "it is for another format",
        })),
        Ok(summary) if probe && summary.probe(blob)? != summary.signature.probes => {
            return Err(Summary::mismatch(blob));
        }
        Ok(summary) if summary.may_lack_links() => {
            Err(rescan("it is of version 1, and may leave out the shard's links"))
        }
        Ok(summary) => Ok(summary),
    })
}

/// Refuses a file that is not whole, by its padding or by its folder's metadata.
pub(crate) fn check(listed: &Listed, summary: &Summary) -> Result<()> {
    match listed.records.filter(|&promised| promised != summary.records()) {
        Some(promised) => {
            let records = summary.records();
            Err(Error::new(format!(
                "it has {records} records, and its dataset promises {promised}"
            ))
            .cure(stream::UNFINISHED))
        }
        None => padding::check(summary),
    }
}

impl Shard {
    /// `listener` hears of a scan, which runs if the shard has no index to go by.
    pub(crate) fn open(
        format: &Arc<dyn Format>,
        listed: &Listed,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<(Self, Origin)> {
        Self::open_or(format, listed, |format, blob| {
            Ok(Self::scan(format, listed, blob, listener)?.0)
        })
    }

    /// Opens the shard by its index, or else with `scan`.
    pub(crate) fn open_or(
        format: &Arc<dyn Format>,
        listed: &Listed,
        scan: impl FnOnce(Arc<dyn Format>, Arc<Blob>) -> Result<Self>,
    ) -> Result<(Self, Origin)> {
        let format = listed.own_format(format)?;
        if let Some((members, mean_bytes)) = &listed.members {
            return Ok((Self::of_members(format, listed, members, *mean_bytes), Origin::Manifest));
        }
        let size = listed.summary.as_ref().map(|summary| summary.file_bytes).or(listed.size);
        let blob = Arc::new(Blob::with_size(listed.location(), size));
        let known = match listed.usable_summary(&*format) {
            Some(&summary) => Ok((summary, Origin::Manifest)),
            // In a store, the probes would be four more requests. Each read is checked in any case.
            None => {
                stored_summary(&*format, &blob, !blob.is_remote())?.map(|it| (it, Origin::Index))
            }
        };
        match known {
            Ok((summary, origin)) => {
                check(listed, &summary).map_err(|error| in_file(&blob, error))?;
                let is_unprobed = matches!(origin, Origin::Manifest) && !blob.is_remote();
                let shard = Self::new(format, listed, blob, summary);
                Ok((Self { is_indexed: true, is_unprobed: is_unprobed.into(), ..shard }, origin))
            }
            Err(origin) => Ok((scan(format, blob)?, origin)),
        }
    }

    /// Opens the shard by a scan, whatever index it has.
    pub(crate) fn scan(
        format: Arc<dyn Format>,
        listed: &Listed,
        blob: Arc<Blob>,
        listener: &mut dyn FnMut(Event<'_>),
    ) -> Result<(Self, Notes)> {
        let Scan { summary, records, notes } = scan(&*format, &blob, listener)?;
        check(listed, &summary).map_err(|error| in_file(&blob, error))?;
        let shard = Self::new(format, listed, blob, summary);
        Ok((Self { scanned: Box::new(records).into(), ..shard }, notes))
    }

    /// A folder whose files are its records.
    fn of_members(
        format: Arc<dyn Format>,
        listed: &Listed,
        members: &Arc<[Member]>,
        mean_bytes: u64,
    ) -> Self {
        let (records, start) = (members.len() as u64, Fingerprint::new());
        let names = members.iter().fold(start, |hash, it| hash.bytes(it.name.as_bytes()));
        let contents = members.iter().try_fold(start, |hash, it| Some(hash.word(it.crc?.into())));
        let probes = start.bytes(listed.name.as_bytes()).word(mean_bytes).finish();
        let summary = Summary {
            format: format.index_tag(),
            data_bytes: mean_bytes.saturating_mul(records),
            signature: Signature { records, structure: names.finish(), probes },
            contents: contents.map(Fingerprint::finish),
            ..Summary::default()
        };
        let shard = Self::new(format, listed, Arc::new(Blob::new(listed.location())), summary);
        Self { scanned: Box::new(Records::Members(Arc::clone(members))).into(), ..shard }
    }

    pub(crate) fn new(
        format: Arc<dyn Format>,
        listed: &Listed,
        blob: Arc<Blob>,
        summary: Summary,
    ) -> Self {
        let records = summary.records();
        let may_map = !summary.is_sequential() && !summary.is_table && !blob.is_remote();
        Self {
            name: listed.name.clone(),
            found_at: listed.found_at,
            format,
            blob,
            summary,
            rows: 0..records,
            excluded: Box::default(),
            is_indexed: false,
            index: OnceLock::new(),
            scanned: OnceLock::new(),
            is_unprobed: false.into(),
            reads_to_map: if may_map { (records / MAP_AFTER).max(4) as u32 } else { 0 }.into(),
            inflated: Mutex::default(),
        }
    }

    pub(crate) fn part(&self) -> Part<'_> {
        let Summary { signature, data_bytes, linked_bytes, .. } = self.summary;
        Part {
            name: &self.name,
            found_at: self.found_at,
            records: signature.records,
            rows: self.rows.clone(),
            excluded: &self.excluded,
            structure: signature.structure,
            // A table is probed only once it has an index.
            probes: if self.summary.is_table { 0 } else { signature.probes },
            bytes: data_bytes.saturating_add(linked_bytes),
            sequential: self.is_plain_gzip(),
            remote: self.blob.is_remote(),
        }
    }

    /// Whether it is compressed in a way that version 1 of the order knew. It never takes `full`.
    pub(crate) fn is_plain_gzip(&self) -> bool {
        let Summary { compressed, is_zstd, is_table, format, .. } = self.summary;
        compressed && !is_zstd && (is_table || format == Summary::tag("webdataset"))
    }

    /// The shard as version 1 of the order saw it.
    pub(crate) fn part_without_links(&self) -> Part<'_> {
        let Some(signature) = self.summary.without_links else { return self.part() };
        let (records, structure, probes) =
            (signature.records, signature.structure, signature.probes);
        let bytes = self.summary.data_bytes;
        let excluded = &self.excluded[..self.excluded.partition_point(|&record| record < records)];
        Part { records, rows: 0..records, excluded, structure, probes, bytes, ..self.part() }
    }

    /// The record that is the set's sample number `sample` of this shard.
    #[inline]
    pub(crate) fn record(&self, sample: u64) -> u64 {
        let skip = |record: u64, &excluded: &u64| record + u64::from(excluded <= record);
        self.excluded.iter().fold(self.rows.start + sample, skip)
    }

    /// Keeps only these of its samples, which must not be none.
    pub(crate) fn keep_samples(&mut self, samples: Range<u64>) {
        self.rows = self.record(samples.start)..self.record(samples.end - 1) + 1;
        self.excluded = self.excluded.iter().copied().filter(|it| self.rows.contains(it)).collect();
    }

    /// What a scan found, if that is at hand.
    #[inline]
    pub(crate) fn records(&self) -> Option<&Records> {
        self.scanned.get().map(|records| &**records)
    }

    /// The records that have one of `keys`, each with that key's place.
    pub(crate) fn find(&self, keys: &[&str]) -> Result<Vec<(u64, usize)>> {
        if let Some(Records::Members(members)) = self.records() {
            let place = |member: &Member| keys.iter().position(|key| **key == *member.name);
            return Ok((0..)
                .zip(members.iter())
                .filter_map(|(at, it)| Some((at, place(it)?)))
                .collect());
        }
        let (mut named, mut found) = (0, Vec::new());
        let scanned = scan(&*self.format, &self.blob, &mut |event| {
            if let Event::Key(key) = event {
                let key = String::from_utf8_lossy(key);
                found.extend(keys.iter().position(|one| *one == key).map(|place| (named, place)));
                named += 1;
            }
        })?;
        self.check_scan(&scanned)?;
        if named == 0 {
            let number = |(key, place): (&&str, usize)| Some((key.parse().ok()?, place));
            found.extend(keys.iter().zip(0..).filter_map(number));
            found.retain(|(record, _)| *record < self.summary.records());
            found.sort_unstable();
        }
        Ok(found)
    }

    fn check_scan(&self, scan: &Scan) -> Result<()> {
        let shape =
            |summary: &Summary| (summary.records(), summary.signature.structure, summary.is_table);
        if shape(&scan.summary) == shape(&self.summary) { Ok(()) } else { Err(self.changed()) }
    }

    /// What a scan finds, for a shard whose scan reads only a header.
    fn scan_once(&self) -> Result<Option<&Records>> {
        if self.scanned.get().is_none() {
            let scanned = scan(&*self.format, &self.blob, &mut |_| ())?;
            self.check_scan(&scanned)?;
            self.scanned.get_or_init(|| Box::new(scanned.records));
        }
        Ok(self.records())
    }

    /// The rows of a shard that is a table.
    pub(crate) fn table(&self) -> Result<&Table> {
        match self.scan_once()? {
            Some(Records::Table(table)) => Ok(table),
            _ => Err(in_file(&self.blob, Error::new("it is no table, as the other files are"))),
        }
    }

    /// The tokens of a shard that is read in chunks.
    pub(crate) fn chunks(&self) -> Result<&ChunkedFile> {
        match self.scan_once()? {
            Some(Records::Chunks(file)) => Ok(file),
            _ => Err(self.changed()),
        }
    }

    /// The groups of a shard that has them, from its metadata if they are not at hand.
    pub(crate) fn groups(&self) -> Result<Arc<Groups>> {
        if let Some(Records::Groups(groups)) = self.records() {
            return Ok(Arc::clone(groups));
        }
        let scanned = scan(&*self.format, &self.blob, &mut |_| ())?;
        self.check_scan(&scanned)?;
        let Records::Groups(groups) = scanned.records else { return Err(self.changed()) };
        Ok(groups)
    }

    #[inline]
    pub(crate) fn index(&self) -> Option<&Index> {
        let index = self
            .is_indexed
            .then(|| self.index.get_or_init(|| Index::new(&self.blob, self.summary)))?;
        Some(index.renewed.get().unwrap_or(index))
    }

    /// Goes over to an index of version 2 that has replaced one of version 1 for the same file.
    /// Says whether there is such a one.
    pub(crate) fn renew_index(&self) -> bool {
        let Some(index) = self.index.get().filter(|index| index.summary.version() == 1) else {
            return false;
        };
        if let Ok(summary) = Summary::read(&self.blob.location())
            && summary.version() == 2
            && (summary.signature, summary.file_bytes)
                == (self.summary.signature, self.summary.file_bytes)
        {
            index.renewed.get_or_init(|| Index::new(&self.blob, summary));
        }
        index.renewed.get().is_some()
    }

    /// Does what is put off until a record is read: the probe, and the map once that would pay.
    #[inline]
    pub(crate) fn before_read(&self, set_bytes: u64) -> Result<()> {
        if self.is_unprobed.load(Relaxed) {
            if self.summary.probe(&self.blob)? != self.summary.signature.probes {
                return Err(self.changed());
            }
            self.is_unprobed.store(false, Relaxed);
        }
        let left = self.reads_to_map.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        let is_small = || {
            self.summary.data_bytes
                <= self.summary.records().saturating_mul(MAX_MAPPED_SAMPLE_BYTES)
        };
        if left == Ok(1) && is_small() { self.map(set_bytes) } else { Ok(()) }
    }

    /// Has a shard that is more than glanced at come from its disk in huge pages.
    pub(crate) fn before_cold_read(&self, set_bytes: u64) -> Result<()> {
        let is_due = self.reads_to_map.load(Relaxed) == 0 && set_bytes <= MAX_HUGE_PAGED_BYTES;
        if is_due { self.blob.hint_in_huge_pages(set_bytes) } else { Ok(()) }
    }

    fn map(&self, set_bytes: u64) -> Result<()> {
        let has_checksums = self.index().is_some_and(|index| index.summary.contents.is_some());
        let map = if has_checksums { Blob::map_verified } else { Blob::map };
        if map(&self.blob, set_bytes)?
            && let Some(index) = self.index()
        {
            if map(&index.blob, set_bytes)? {
                index.blob.close();
            }
            // Without checksums it stays open, which makes each look for a write cheaper.
            if has_checksums {
                self.blob.close();
            }
        }
        Ok(())
    }

    /// The bytes of a compressed shard, from their start.
    pub(crate) fn unpack(&self, still_wanted: &StillWanted) -> Result<Box<dyn Read + Send>> {
        match self.records() {
            Some(Records::Table(Table { unpack: Some(unpack), .. })) => {
                unpack(Arc::clone(still_wanted))
            }
            _ => Ok(stream::open(&self.blob, Arc::clone(still_wanted))?.0),
        }
    }

    /// The error for bytes that are not what a scan or the index says.
    pub(crate) fn changed(&self) -> Error {
        match self.is_indexed {
            true => Summary::mismatch(&self.blob),
            false => Error::new(format!("{} was changed during the run", self.blob.location())),
        }
    }
}
