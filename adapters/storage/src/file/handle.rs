//! A file that is opened when needed, so that any number of them fit under `ulimit -n`.

use std::fs::File;
use std::hint::black_box;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use feedline_core::{Error, Result};
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, UnitWeighter};
use rustix::process::{Resource, getrlimit};

use super::{Map, Stamp, changed, disk, open, read_at};
use crate::PerProcess;

const MAX_OPEN: u64 = 16_384;

/// The open files of all datasets, which leave most of the process's limit to the rest of it.
static OPEN: PerProcess<Cache<u64, Arc<File>>> = PerProcess::new(|| {
    let mut options = OptionsBuilder::new();
    options.estimated_items_capacity(max_open() as usize).weight_capacity(max_open());
    // By default a new entry has so little room that it is evicted between two reads.
    let options = options.hot_allocation(0.5).build().expect("both capacities are set");
    Cache::with_options(options, UnitWeighter, Default::default(), Default::default())
});

/// Asked at each opening, since a program may change its limit while it runs.
fn max_open() -> u64 {
    MAX_OPEN.min(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4)
}

/// Makes room for about `files` open files in one step. Linux otherwise doubles its table several
/// times, and in a process with threads each time waits for tens of milliseconds.
pub fn reserve_descriptors(files: usize) {
    if files > 32
        && let Ok(any) = File::open("/")
    {
        let _ = rustix::io::fcntl_dupfd_cloexec(any, (files as u64).min(max_open()) as i32 + 64);
    }
}

#[derive(Debug)]
pub(crate) struct FileHandle {
    /// Its key among the open files.
    id: u64,
    pub(crate) path: PathBuf,
    pub(crate) expected_size: Option<u64>,
    /// Whether another file of the same size may take its place.
    pub(crate) replaceable: bool,
    /// As it was when it was first opened.
    stamp: OnceLock<Stamp>,
    map: OnceLock<Option<Box<Map>>>,
    /// A map that only fills the page cache.
    hint_map: OnceLock<Option<Box<Map>>>,
}

impl FileHandle {
    pub(crate) fn new(id: u64, path: &Path) -> Self {
        let (stamp, map, hint_map) = Default::default();
        let path = path.into();
        Self { id, path, expected_size: None, replaceable: false, stamp, map, hint_map }
    }

    fn file(&self) -> Result<Arc<File>> {
        OPEN.get_or_insert_with(&self.id, || {
            let max = max_open();
            if OPEN.capacity().abs_diff(max) >= OPEN.num_shards() as u64 {
                OPEN.set_capacity(max);
            }
            let (file, metadata) = open(&self.path)?;
            if let Some(size) = self.expected_size.filter(|&size| size != metadata.len()) {
                let (path, bytes) = (self.path.display(), metadata.len());
                let problem = format!(
                    "{path} has {bytes} bytes, not {size}: it was changed after it was indexed"
                );
                return Err(
                    Error::new(problem).cure("restore the file, or run `feedline index` again")
                );
            }
            let stamp = self.stamp.get_or_init(|| Stamp::of(&metadata));
            if !self.replaceable {
                stamp.check(&self.path, Ok(metadata))?;
            }
            Ok(Arc::new(file))
        })
    }

    pub(crate) fn size(&self) -> Result<u64> {
        loop {
            match self.expected_size.or(self.stamp.get().map(|stamp| stamp.bytes())) {
                Some(size) => return Ok(size),
                None => self.file()?,
            };
        }
    }

    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let now =
            || OPEN.get(&self.id).map_or_else(|| self.path.metadata(), |file| file.metadata());
        self.stamp.get().map_or(Ok(()), |stamp| stamp.check(&self.path, now()))
    }

    pub(crate) fn close(&self) {
        OPEN.remove(&self.id);
    }

    pub(crate) fn try_map(&self, set_bytes: u64, is_verified: bool) -> Result<()> {
        if self.map.get().is_none() && Map::suits(set_bytes) {
            let new = if is_verified { Map::without_sentinel } else { Map::new };
            // Another thread may get there first.
            let _ = self.map.set(new(&*self.file()?, &self.path, set_bytes).map(Box::new));
        }
        Ok(())
    }

    pub(crate) fn hint_in_huge_pages(&self, set_bytes: u64) -> Result<()> {
        if self.hint_map.get().is_none() && self.map().is_none() && Map::suits(set_bytes) {
            let map = Map::new(&*self.file()?, &self.path, set_bytes);
            let _ = self.hint_map.set(map.inspect(Map::stop_read_ahead).map(Box::new));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn map(&self) -> Option<&Map> {
        self.map.get()?.as_deref()
    }

    #[inline]
    pub(crate) fn prefetch(&self, range: Range<u64>) {
        if let Some(map) = self.map() {
            map.prefetch(range.start as usize..range.end as usize);
        }
    }

    /// Has a map read `range` from the disk, in the huge pages that any other read would break up.
    fn fault_in(&self, range: Range<u64>) {
        if let Some(map) = self.map().or_else(|| self.hint_map.get()?.as_deref()) {
            let places = range.clone().step_by(1 << 20).chain(range.rev().take(1));
            let touch = |bytes: &[u8], at| _ = black_box(bytes.get(at as usize).copied());
            let _ = map.read(|bytes| places.for_each(|at| touch(bytes, at)));
        }
    }

    pub(crate) fn will_read(&self, range: Range<u64>) {
        self.fault_in(range.clone());
        // Before Linux 5.18, a fault in the map for hints brings in one small page.
        if self.map().is_none()
            && let Ok(file) = self.file()
        {
            disk::will_need(&file, range);
        }
    }

    #[inline]
    pub(crate) fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let Some(map) = self.map() else {
            self.fault_in(offset..offset.saturating_add(out.len() as u64));
            return read_at(&*self.file()?, &self.path, offset, out);
        };
        let copy = |bytes: &[u8]| {
            let stored = bytes.get(offset as usize..)?.get(..out.len())?;
            out.copy_from_slice(stored);
            Some(())
        };
        map.read(copy)?.ok_or_else(|| changed(&self.path))
    }
}

impl Drop for FileHandle {
    fn drop(&mut self) {
        self.close();
    }
}
