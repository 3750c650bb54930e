//! A shard and its index on a file system, read by system calls or through memory maps.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use feedline_core::{Error, Result};
use feedline_storage::file::{self, Map, Stamp};

use crate::handles::Handle;
use crate::index::{ENTRY_BYTES, Entry, INDEX_SUFFIX, Summary};
use crate::scan::Input;
use crate::shard::Shard;

/// Above this mean size, a sample costs so much more than a system call that a map gains nothing.
const MAPPED_SAMPLE_BYTES: u64 = 32 << 10;
/// A shard is mapped once this fraction of it has been read, so that a short look stays small.
const MAP_AFTER: u64 = 128;

#[derive(Debug, Default)]
pub(crate) struct Local {
    pub(crate) path: PathBuf,
    /// The size that a manifest gives.
    listed_size: Option<u64>,
    /// Whether a shard that a manifest stands for has been compared with that.
    probed: AtomicBool,
    /// As it was when it was first opened.
    stamp: OnceLock<Stamp>,
    data: Handle,
    index: Handle,
    reads: AtomicU32,
    maps: OnceLock<Box<Maps>>,
}

#[derive(Debug)]
struct Maps {
    data: Option<Map>,
    index: Option<Map>,
}

impl Local {
    pub(crate) fn new(path: &Path, listed_size: Option<u64>) -> Self {
        Self { path: path.into(), listed_size, ..Self::default() }
    }

    /// Opens the shard, which must be the file that it was, and gives its size.
    fn open(&self) -> Result<(File, u64)> {
        let (file, metadata) = file::open(&self.path)?;
        let (stamp, bytes) = (self.stamp.get_or_init(|| Stamp::of(&metadata)), metadata.len());
        stamp.check(&self.path, Ok(metadata))?;
        if let Some(size) = self.listed_size.filter(|&size| size != bytes) {
            let path = self.path.display();
            return Err(Error::new(format!(
                "{path} has {bytes} bytes, and its manifest says {size}"
            ))
            .cure("restore the file, or run `feedline index` again"));
        }
        Ok((file, bytes))
    }

    pub(crate) fn size(&self) -> Result<u64> {
        self.stamp.get().map_or_else(|| Ok(self.open()?.1), |stamp| Ok(stamp.bytes()))
    }

    /// Fails if the shard has been written to, which its headers need not show.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let now = || self.data.if_open(File::metadata).unwrap_or_else(|| self.path.metadata());
        self.stamp.get().map_or(Ok(()), |stamp| stamp.check(&self.path, now()))
    }

    pub(crate) fn stream(&self) -> Result<impl Input + use<>> {
        self.open().map(|(file, left)| Seekable { file, left })
    }

    pub(crate) fn probe(&self, summary: &Summary) -> Result<u64> {
        let (file, _) = self.open()?;
        let piece = |range: std::ops::Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file::read_at(&file, &self.path, range.start, &mut bytes).map(|()| bytes)
        };
        let pieces = summary.probed().into_iter().map(piece).collect::<Result<Vec<_>>>()?;
        Ok(Summary::hash_of_probes(pieces.iter().map(Vec::as_slice)))
    }

    fn data_file(&self) -> Result<Arc<File>> {
        self.data.get(|| Ok(self.open()?.0))
    }

    fn index_path(&self) -> PathBuf {
        self.path.with_added_extension(&INDEX_SUFFIX[1..])
    }

    fn index_file(&self, shard: &Shard) -> Result<Arc<File>> {
        self.index.get(|| match file::open(&self.index_path())? {
            (file, metadata) if metadata.len() == shard.summary.index_bytes() => Ok(file),
            _ => Err(shard.changed()),
        })
    }

    /// Counts a read, and maps the shard and its index once that is likely to pay.
    pub(crate) fn note_read(&self, shard: &Shard, set_bytes: u64) -> Result<()> {
        let Summary { samples, tar_bytes, gzip, probe_hash, .. } = shard.summary;
        if self.listed_size.is_some() && !self.probed.load(Ordering::Relaxed) {
            if self.probe(&shard.summary)? != probe_hash {
                return Err(shard.changed());
            }
            self.probed.store(true, Ordering::Relaxed);
        }
        if self.maps.get().is_some() || gzip || tar_bytes > samples * MAPPED_SAMPLE_BYTES {
            return Ok(());
        }
        if u64::from(self.reads.fetch_add(1, Ordering::Relaxed)) > (samples / MAP_AFTER).max(16) {
            let data = Map::new(&*self.data_file()?, &self.path, set_bytes);
            let index = match data.is_some() && shard.scanned.is_none() {
                true => Map::new(&*self.index_file(shard)?, &self.index_path(), set_bytes),
                false => None,
            };
            // Another thread may have got there first.
            let _ = self.maps.set(Box::new(Maps { data, index }));
            // The shard's own file stays open, since that makes each check of its stamp cheaper.
            if self.index_map().is_some() {
                self.index.close();
            }
        }
        Ok(())
    }

    fn data_map(&self) -> Option<&Map> {
        self.maps.get()?.data.as_ref()
    }

    fn index_map(&self) -> Option<&Map> {
        self.maps.get()?.index.as_ref()
    }

    pub(crate) fn prefetch_entry(&self, shard: &Shard, number: u32) {
        let at = shard.summary.entry_offset(number.into()) as usize;
        self.index_map().into_iter().for_each(|map| map.prefetch(at..at + ENTRY_BYTES));
    }

    /// Entry `number`, as the index has it.
    pub(crate) fn entry(&self, shard: &Shard, number: u32) -> Result<Entry> {
        let (at, mut bytes) = (shard.summary.entry_offset(number.into()), [0; ENTRY_BYTES]);
        match self.index_map() {
            Some(map) => copy_mapped(shard, map, at, &mut bytes)?,
            None => file::read_at(&*self.index_file(shard)?, &self.path, at, &mut bytes)
                .map_err(|_| shard.changed())?,
        }
        Ok(Entry::from_bytes(&bytes))
    }

    /// Asks the processor to load up to `bytes` bytes from the start of a run.
    pub(crate) fn prefetch(&self, entry: Entry, bytes: u64) {
        let (start, len) = (entry.offset as usize, entry.len().min(bytes) as usize);
        self.data_map().into_iter().for_each(|map| map.prefetch(start..start + len));
    }

    /// Fills `bytes` from `offset` of a plain shard.
    pub(crate) fn copy(&self, shard: &Shard, offset: u64, bytes: &mut [u8]) -> Result<()> {
        match self.data_map() {
            Some(map) => copy_mapped(shard, map, offset, bytes),
            None => file::read_at(&*self.data_file()?, &self.path, offset, bytes),
        }
    }
}

#[inline]
fn copy_mapped(shard: &Shard, map: &Map, offset: u64, out: &mut [u8]) -> Result<()> {
    let copy = |bytes: &[u8]| {
        let stored = bytes.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
        stored.map(|stored| out.copy_from_slice(stored))
    };
    map.read(copy)?.ok_or_else(|| shard.changed())
}

/// A plain archive, whose members' data a scan seeks past.
struct Seekable {
    file: File,
    left: u64,
}

impl Read for Seekable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes).inspect(|&len| self.left = self.left.saturating_sub(len as u64))
    }
}

impl Input for Seekable {
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        let bytes = bytes.min(self.left);
        self.left -= bytes;
        self.file.seek(SeekFrom::Current(bytes as i64)).map(|_| bytes)
    }
}
