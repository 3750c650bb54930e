//! A file, a mapped file or an object, read by byte range.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_core::Result;

use crate::file::FileHandle;
use crate::range::length;
use crate::remote::{Fetched, Object, fetch};
use crate::{DiskCache, Location};

/// How many ranges ahead of the copy the processor is asked to load.
const PREFETCH_RANGES: usize = 4;
/// The processor's own prefetcher takes over in a longer range.
const PREFETCH_BYTES: u64 = 4096;
/// Reading a gap of up to this size costs a disk less than another request.
const MERGED_GAP_BYTES: u64 = 8 << 10;

/// Bytes of a fixed size and version. Only this type knows whether they are a file, a map or an
/// object. A file is opened when it is read, and closed again at the limit on open files.
#[derive(Debug)]
pub struct Blob {
    pub(crate) id: u64,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    File(FileHandle),
    Object(Box<Object>),
}

impl Blob {
    /// The bytes at `location`, which are not touched yet.
    pub fn new(location: &Location) -> Self {
        Self::with_size(location, None)
    }

    /// As [`Blob::new`], with the size that a listing or an index gives. A read fails on another.
    pub fn with_size(location: &Location, size: Option<u64>) -> Self {
        Self::of(location, size, false)
    }

    /// Bytes that may be written again at the same size, for a reader that checks them itself.
    pub fn replaceable(location: &Location, size: u64) -> Self {
        Self::of(location, Some(size), true)
    }

    fn of(location: &Location, size: Option<u64>, replaceable: bool) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        let kind = match location {
            Location::Path(path) => {
                let mut file = FileHandle::new(id, path);
                (file.expected_size, file.replaceable) = (size, replaceable);
                Kind::File(file)
            }
            Location::Url(url) => {
                let new = if replaceable { Object::unchecked } else { Object::new };
                Kind::Object(Box::new(match size {
                    Some(size) => new(url.clone()).with_size(size),
                    None => new(url.clone()),
                }))
            }
        };
        Self { id, kind }
    }

    /// Where it is.
    pub fn location(&self) -> Location {
        match &self.kind {
            Kind::File(file) => Location::Path(file.path.clone()),
            Kind::Object(object) => Location::Url(object.url().clone()),
        }
    }

    /// Whether a read waits for a network, so that it pays to ask for many ranges at once.
    pub fn is_remote(&self) -> bool {
        self.file().is_none()
    }

    /// The cache that it is read through.
    pub fn cache(&self) -> Option<&DiskCache> {
        match &self.kind {
            Kind::File(_) => None,
            Kind::Object(object) => object.url().cache(),
        }
    }

    #[inline]
    fn file(&self) -> Option<&FileHandle> {
        match &self.kind {
            Kind::File(file) => Some(file),
            Kind::Object(_) => None,
        }
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<u64> {
        match &self.kind {
            Kind::File(file) => file.size(),
            Kind::Object(object) => object.size(),
        }
    }

    /// The bytes of these ranges, end to end.
    pub fn read(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Vec<u8>> {
        let ranges: Vec<_> = ranges.into_iter().map(|range| (self, range)).collect();
        let mut bytes = vec![0; ranges.iter().map(|(_, range)| length(range)).sum()];
        copy_ranges(&ranges, &mut bytes, &|| Ok(()))?;
        Ok(bytes)
    }

    /// Fails if a file has been written to since it was first read. It takes a system call. An
    /// object is checked with each reply.
    pub fn check_unchanged(&self) -> Result<()> {
        self.file().map_or(Ok(()), FileHandle::check_unchanged)
    }

    /// Reads through a memory map from now on, if [`Map::new`](crate::file::Map::new) gives one for
    /// a dataset of `set_bytes` bytes. Says whether it does.
    pub fn map(&self, set_bytes: u64) -> Result<bool> {
        self.try_map(set_bytes, false)
    }

    /// As [`Blob::map`], for a reader that verifies all that it reads, since a file that is cut
    /// within a page then gives zeros. Each read touches one page fewer.
    pub fn map_verified(&self, set_bytes: u64) -> Result<bool> {
        self.try_map(set_bytes, true)
    }

    fn try_map(&self, set_bytes: u64, is_verified: bool) -> Result<bool> {
        let Some(file) = self.file() else { return Ok(false) };
        file.try_map(set_bytes, is_verified)?;
        Ok(file.map().is_some())
    }

    /// Has [`will_read`] bring in pieces of 2 MiB, which cost the disk and the kernel far less for
    /// each byte. It does so only where a dataset of `set_bytes` bytes could be mapped.
    pub fn hint_in_huge_pages(&self, set_bytes: u64) -> Result<()> {
        self.file().map_or(Ok(()), |file| file.hint_in_huge_pages(set_bytes))
    }

    /// Lends all the bytes where they lie, if they are mapped.
    pub fn in_place<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Option<Result<R>> {
        Some(self.file()?.map()?.read(read))
    }

    /// Leaves its place among the open files to another, until it is next needed.
    pub fn close(&self) {
        if let Some(file) = self.file() {
            file.close();
        }
    }

    #[inline]
    fn prefetch(&self, range: &Range<u64>, bytes: u64) {
        if let Some(file) = self.file() {
            file.prefetch(range.start..range.end.min(range.start + bytes));
        }
    }
}

/// Tells the kernel that these ranges of files will soon be read, so that the disk works on all of
/// them at once. Neighbours are merged, and those of a mapped file are waited for. An error is left
/// for the read to meet.
pub fn will_read(mut ranges: Vec<(&Blob, Range<u64>)>) {
    ranges.sort_unstable_by_key(|(blob, range)| (blob.id, range.start));
    ranges.dedup_by(|(blob, range), (earlier, merged)| {
        let is_near = blob.id == earlier.id && range.start <= merged.end + MERGED_GAP_BYTES;
        if is_near {
            merged.end = merged.end.max(range.end);
        }
        is_near
    });
    for (blob, range) in ranges {
        if let Some(file) = blob.file() {
            file.will_read(range);
        }
    }
}

/// Copies `ranges` end to end into `out`. Neighbours are read together, and requests are all under
/// way at once. `still_wanted` is called during a wait for a store, and its error ends the wait.
///
/// # Panics
///
/// If `out` is shorter than the ranges together.
pub fn copy_ranges(
    ranges: &[(&Blob, Range<u64>)],
    mut out: &mut [u8],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let mut remote = Vec::new();
    for (blob, range) in ranges {
        match &blob.kind {
            Kind::Object(object) => remote.push((&**object, range.clone())),
            // One byte of each range first, so that the walks of the page tables overlap.
            Kind::File(_) => blob.prefetch(range, 1),
        }
    }
    let fetched =
        if remote.is_empty() { Fetched::default() } else { fetch(&remote, still_wanted)? };
    let mut fetched = (0..remote.len()).map(|number| fetched.get(number));
    let mut later = ranges.iter();
    let mut prefetch_next =
        || later.next().map(|(blob, range)| blob.prefetch(range, PREFETCH_BYTES));
    (0..PREFETCH_RANGES).for_each(|_| _ = prefetch_next());
    let adjoins = |a: &(&Blob, Range<u64>), b: &(&Blob, Range<u64>)| {
        a.1.end == b.1.start && a.0.id == b.0.id && !a.0.is_remote()
    };
    for run in ranges.chunk_by(adjoins) {
        let (blob, start) = (run[0].0, run[0].1.start);
        let bytes = out.split_off_mut(..length(&(start..run[run.len() - 1].1.end)));
        let bytes = bytes.expect("the buffer holds all ranges");
        run.iter().for_each(|_| _ = prefetch_next());
        match blob.file() {
            Some(file) => file.read_at(start, bytes)?,
            None => bytes.copy_from_slice(fetched.next().unwrap_or_default()),
        }
    }
    Ok(())
}
