//! One shard: opening it with its index or by a scan, and getting at its entries and bytes.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use feedline_core::{Error, Result};
use feedline_loader::file::{self, Map};

use crate::gzip;
use crate::handles::Handle;
use crate::index::{ENTRY_BYTES, Entry, SUMMARY_BYTES, Summary};
use crate::scan::{Input, Scan, scan};

/// Above this mean size, a sample costs so much more than a system call that a map gains nothing.
const MAPPED_SAMPLE_BYTES: u64 = 32 << 10;
/// A shard is mapped once this fraction of it has been read, so that a short look stays small.
const MAP_AFTER: u64 = 128;

pub(crate) const INDEX_SUFFIX: &str = ".fidx";

pub(crate) fn index_path(shard: &Path) -> PathBuf {
    let mut path = shard.as_os_str().to_owned();
    path.push(INDEX_SUFFIX);
    path.into()
}

/// Opens a regular file. Opening a pipe would wait for its writer.
pub(crate) fn open_file(path: &Path) -> Result<(File, Metadata)> {
    let open = || match path.metadata()? {
        metadata if metadata.is_file() => {
            File::open(path).and_then(|file| file.metadata().map(|now| (file, now)))
        }
        _ => Err(io::Error::other("not a regular file")),
    };
    open().map_err(|error| Error::at(path.display(), error))
}

/// A plain archive, whose members' data a scan seeks past.
struct Seekable<'a> {
    file: &'a File,
    left: u64,
}

impl Read for Seekable<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes).inspect(|&len| self.left = self.left.saturating_sub(len as u64))
    }
}

impl Input for Seekable<'_> {
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        let bytes = bytes.min(self.left);
        self.left -= bytes;
        self.file.seek(SeekFrom::Current(bytes as i64)).map(|_| bytes)
    }
}

/// Reads all of a shard's headers.
pub(crate) fn scan_file(path: &Path, on_sample: impl FnMut(&[u8])) -> Result<Scan> {
    let (file, metadata) = open_file(path)?;
    let (file_bytes, mut magic) = (metadata.len(), [0; 2]);
    if file_bytes >= 2 {
        file::read_at(&file, path, 0, &mut magic)?;
    }
    let compressed = magic == gzip::MAGIC;
    let scanned = match compressed {
        true => scan(gzip::inflate(&file), on_sample),
        false => scan(Seekable { file: &file, left: file_bytes }, on_sample),
    };
    let mut scanned = scanned.map_err(|error| error.context(path.display()))?;
    let summary = &mut scanned.summary;
    (summary.gzip, summary.file_bytes) = (compressed, file_bytes);
    if compressed {
        summary.probes = Summary::gzip_probes(file_bytes);
    }
    summary.probe_hash =
        summary.probe(|offset, bytes| file::read_at(&file, path, offset, bytes))?;
    Ok(scanned)
}

/// How a shard's entries came to be known.
#[derive(Debug)]
pub(crate) enum Origin {
    Index,
    Scan,
    /// By a scan, since the index could not be used for this reason.
    Rescan(Error),
}

#[derive(Debug)]
pub(crate) struct Shard {
    /// The path that its samples' keys start with.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) summary: Summary,
    /// The samples that the data set leaves out, ascending.
    pub(crate) excluded: Vec<u32>,
    /// A scattered compressed shard, while some stream holds it in memory.
    pub(crate) inflated: Mutex<Weak<Vec<u8>>>,
    modified: Option<SystemTime>,
    /// The entries, if there is no index to read them from.
    scanned: Option<Box<[Entry]>>,
    data: Handle,
    index: Handle,
    reads: AtomicU32,
    maps: OnceLock<Box<[Option<Map>; 2]>>,
}

impl Shard {
    pub(crate) fn open(name: String, path: &Path) -> Result<(Self, Origin)> {
        let (file, metadata) = open_file(path)?;
        let (indexed, origin) = match trusted_summary(&file, path, metadata.len()) {
            Ok(summary) => (Some(summary), Origin::Index),
            Err(error)
                if error.cause().is_some_and(|io: &io::Error| io.kind() == ErrorKind::NotFound) =>
            {
                (None, Origin::Scan)
            }
            Err(error) => (None, Origin::Rescan(error)),
        };
        let (summary, scanned) = match indexed {
            Some(summary) => (summary, None),
            None => {
                scan_file(path, |_| ()).map(|scan| (scan.summary, Some(scan.entries.into())))?
            }
        };
        gzip::check_size(path, &summary)?;
        let (excluded, inflated, data, index, reads, maps) = Default::default();
        let (path, modified) = (path.into(), metadata.modified().ok());
        Ok((
            Self {
                name,
                path,
                summary,
                excluded,
                inflated,
                modified,
                scanned,
                data,
                index,
                reads,
                maps,
            },
            origin,
        ))
    }

    /// The samples that the data set has of this shard.
    pub(crate) fn samples(&self) -> u64 {
        self.summary.samples - self.excluded.len() as u64
    }

    /// The entry of the data set's sample number `sample` of this shard.
    pub(crate) fn entry_number(&self, sample: u32) -> u32 {
        self.excluded
            .iter()
            .fold(sample, |number, &excluded| number + u32::from(excluded <= number))
    }

    /// The numbers of the entries whose sample has one of `keys`, each with that key's place.
    pub(crate) fn find(&self, keys: &[&str]) -> Result<Vec<(u32, usize)>> {
        let (mut number, mut found) = (0, Vec::new());
        let scanned = scan_file(&self.path, |key| {
            let key = String::from_utf8_lossy(key);
            found.extend(keys.iter().position(|one| *one == key).map(|place| (number, place)));
            number += 1;
        })?;
        if scanned.summary == self.summary { Ok(found) } else { Err(self.changed()) }
    }

    /// Opens the shard again, which must be the file that it was.
    pub(crate) fn reopen(&self) -> Result<File> {
        let (file, now) = open_file(&self.path)?;
        if (now.len(), now.modified().ok()) != (self.summary.file_bytes, self.modified) {
            return Err(Error::new(format!("{} was changed during the run", self.path.display()))
                .cure("restore the file, and resume from the last checkpoint"));
        }
        Ok(file)
    }

    pub(crate) fn changed(&self) -> Error {
        let path = self.path.display();
        match self.scanned {
            Some(_) => Error::new(format!("{path} was changed during the run")),
            None => Error::new(format!(
                "{path} does not match its index: one of them was changed or damaged"
            ))
            .cure("run `feedline index` on it again"),
        }
    }

    fn index_file(&self) -> Result<Arc<File>> {
        self.index.get(|| Ok(open_file(&index_path(&self.path))?.0))
    }

    /// Counts a read, and maps the shard and its index once that is likely to pay.
    pub(crate) fn note_read(&self, set_bytes: u64) -> Result<()> {
        let Summary { samples, tar_bytes, gzip, .. } = self.summary;
        if self.maps.get().is_some() || gzip || tar_bytes > samples * MAPPED_SAMPLE_BYTES {
            return Ok(());
        }
        if u64::from(self.reads.fetch_add(1, Ordering::Relaxed)) > (samples / MAP_AFTER).max(16) {
            let data = Map::new(&*self.data.get(|| self.reopen())?, &self.path, set_bytes);
            let index = match data.is_some() && self.scanned.is_none() {
                true => Map::new(&*self.index_file()?, &index_path(&self.path), set_bytes),
                false => None,
            };
            // Another thread may have got there first.
            let _ = self.maps.set(Box::new([data, index]));
        }
        Ok(())
    }

    fn map(&self, which: usize) -> Option<&Map> {
        self.maps.get()?[which].as_ref()
    }

    pub(crate) fn prefetch_entry(&self, number: u32) {
        let at = SUMMARY_BYTES + number as usize * ENTRY_BYTES;
        self.map(1).into_iter().for_each(|map| map.prefetch(at..at + ENTRY_BYTES));
    }

    /// Entry `number`, which lies within the archive, and whose next entry is a later one.
    pub(crate) fn entry(&self, number: u32) -> Result<Entry> {
        if let Some(entries) = &self.scanned {
            return Ok(entries[number as usize]);
        }
        let (at, mut bytes) =
            (SUMMARY_BYTES as u64 + u64::from(number) * ENTRY_BYTES as u64, [0; ENTRY_BYTES]);
        match self.map(1) {
            Some(map) => self.copy_mapped(map, at, &mut bytes)?,
            None => file::read_at(&*self.index_file()?, Path::new(INDEX_SUFFIX), at, &mut bytes)
                .map_err(|_| self.changed())?,
        }
        let entry = Entry::from_bytes(&bytes);
        let sound = entry.offset.saturating_add(entry.len()) <= self.summary.tar_bytes
            && (entry.next == 0
                || (entry.next > number && u64::from(entry.next) < self.summary.entries));
        if sound { Ok(entry) } else { Err(self.changed()) }
    }

    /// Asks the processor to load up to `bytes` bytes from the start of a run.
    pub(crate) fn prefetch(&self, entry: Entry, bytes: u64) {
        let (start, len) = (entry.offset as usize, entry.len().min(bytes) as usize);
        self.map(0).into_iter().for_each(|map| map.prefetch(start..start + len));
    }

    /// Fills `bytes` from `offset` of a plain shard.
    pub(crate) fn copy(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        match self.map(0) {
            Some(map) => self.copy_mapped(map, offset, bytes),
            None => file::read_at(&*self.data.get(|| self.reopen())?, &self.path, offset, bytes),
        }
    }

    #[inline]
    fn copy_mapped(&self, map: &Map, offset: u64, out: &mut [u8]) -> Result<()> {
        let copy = |bytes: &[u8]| {
            let stored = bytes.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
            stored.map(|stored| out.copy_from_slice(stored))
        };
        map.read(copy)?.ok_or_else(|| self.changed())
    }
}

/// The summary in a shard's index, if the shard still has the size and the probed bytes that it had.
fn trusted_summary(shard: &File, path: &Path, file_bytes: u64) -> Result<Summary> {
    let index = index_path(path);
    let (file, metadata) = open_file(&index)?;
    let mut bytes = [0; SUMMARY_BYTES];
    let bytes = &mut bytes[..metadata.len().min(SUMMARY_BYTES as u64) as usize];
    file::read_at(&file, &index, 0, bytes)?;
    let summary = Summary::from_bytes(bytes, metadata.len())
        .map_err(|error| error.context(index.display()))?;
    let fresh = summary.file_bytes == file_bytes
        && summary.probe(|offset, bytes| file::read_at(shard, path, offset, bytes))?
            == summary.probe_hash;
    fresh
        .then_some(summary)
        .ok_or_else(|| Error::new(format!("{}: the shard has changed since", index.display())))
}
