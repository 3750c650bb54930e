//! Keeps a cache within its size, by a ledger of the bytes in use that all its processes share.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use antidote::Mutex;

use super::lock::{self, Lock};
use crate::warn;

const LEDGER: &str = "ledger";
const OBJECT_ENDING: &str = "blocks";
/// What the folders and the ledger take, and what a file takes beyond its blocks.
const FOLDER_BYTES: u64 = 16 << 10;
const ENTRY_BYTES: u64 = 128;
/// A process that keeps the ledger for longer has been stopped.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The kernel stamps files by a clock that is up to a tick behind.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub(crate) struct Space {
    folder: PathBuf,
    pub(crate) capacity: u64,
    opened: SystemTime,
    /// The files that may be evicted, with the least recently used last. Listed when first needed.
    unused: Mutex<Option<Vec<PathBuf>>>,
    /// The bytes that this process is fetching.
    reserved: AtomicU64,
    has_failed: AtomicBool,
}

pub(crate) struct Reservation<'a>(&'a Space, u64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.fetch_sub(self.1, Relaxed);
    }
}

fn bytes_of(file: &Metadata) -> u64 {
    file.blocks() * 512 + ENTRY_BYTES
}

/// The files in `folder` that hold objects.
fn objects(folder: &Path) -> io::Result<impl Iterator<Item = (PathBuf, Metadata)>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == OBJECT_ENDING));
    Ok(paths.filter_map(|path| path.metadata().ok().map(|metadata| (path, metadata))))
}

/// The count of bytes in use, while this thread alone may change it.
struct Ledger {
    lock: Lock,
    used: u64,
}

impl Ledger {
    fn lock(folder: &Path) -> io::Result<Self> {
        let started = Instant::now();
        let lock = loop {
            match Lock::try_new(&folder.join(LEDGER))? {
                Some(lock) => break lock,
                None if started.elapsed() > LONGEST_WAIT => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                None => std::thread::sleep(Duration::from_micros(200)),
            }
        };
        // The count, and its complement.
        let mut stored = [0; 16];
        let is_whole = lock.0.read_exact_at(&mut stored, 0).is_ok();
        let stored = u128::from_le_bytes(stored);
        let mut ledger = Self { lock, used: stored as u64 };
        if !is_whole || (stored >> 64) as u64 != !ledger.used {
            ledger.set(objects(folder)?.map(|(_, file)| bytes_of(&file)).sum())?;
        }
        Ok(ledger)
    }

    fn set(&mut self, used: u64) -> io::Result<()> {
        self.used = used;
        self.lock.0.write_all_at(&(u128::from(!used) << 64 | u128::from(used)).to_le_bytes(), 0)
    }
}

impl Space {
    pub(crate) fn open(folder: &Path, capacity: Option<u64>) -> io::Result<Self> {
        let (disk, mut ledger) = (rustix::fs::statvfs(folder)?, Ledger::lock(folder)?);
        let free = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(ledger.used);
        let space = Self {
            folder: folder.into(),
            capacity: capacity.unwrap_or(free / 2),
            opened: SystemTime::now() - CLOCK_TICK,
            unused: Mutex::default(),
            reserved: 0.into(),
            has_failed: false.into(),
        };
        space.make_room(&mut ledger, 0)?;
        Ok(space)
    }

    pub(crate) fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}.{OBJECT_ENDING}"))
    }

    /// Keeps the runs that are under way from evicting this object.
    pub(crate) fn mark_used(&self, key: u128) {
        let _ = File::open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Sets room aside for a block that is about to be fetched, if evicting unused objects makes any.
    pub(crate) fn reserve(&self, bytes: u64) -> Option<Reservation<'_>> {
        let (others, own) = (self.reserved.fetch_add(bytes, Relaxed), Reservation(self, bytes));
        let fits =
            self.attempt(|| self.make_room(&mut Ledger::lock(&self.folder)?, others + bytes));
        fits?.then_some(own)
    }

    /// Lets `write` add `bytes` bytes to an object's file, if they fit.
    pub(crate) fn store(&self, key: u128, bytes: u64, write: impl FnOnce(&File) -> io::Result<()>) {
        self.attempt(|| {
            let (path, mut ledger) = (self.path(key), Ledger::lock(&self.folder)?);
            if !self.make_room(&mut ledger, bytes)? {
                return Ok(());
            }
            let others = ledger.used.saturating_sub(path.metadata().map_or(0, |it| bytes_of(&it)));
            // Counted first, so that a kill leaves the count too high and not too low.
            ledger.set(ledger.used + bytes + ENTRY_BYTES)?;
            let file = lock::open(&path)?;
            write(&file)?;
            ledger.set(others + bytes_of(&file.metadata()?))
        });
    }

    /// Does `work`, unless the disk has failed before. Reads go on from the store without it.
    pub(crate) fn attempt<R>(&self, work: impl FnOnce() -> io::Result<R>) -> Option<R> {
        if self.has_failed.load(Relaxed) {
            return None;
        }
        let report = |error: &io::Error| {
            if !self.has_failed.swap(true, Relaxed) {
                let folder = self.folder.display();
                warn(format_args!("{folder}: {error}; this run adds nothing more to the cache"));
            }
        };
        work().inspect_err(report).ok()
    }

    /// Evicting what this run reads would fetch a whole block for each sample of a larger set.
    fn make_room(&self, ledger: &mut Ledger, bytes: u64) -> io::Result<bool> {
        let needed = bytes + ENTRY_BYTES + FOLDER_BYTES;
        while ledger.used.saturating_add(needed) > self.capacity {
            // The ledger's lock is held, so no other thread has this one, and a fork rarely finds it taken.
            let Ok(mut unused) = self.unused.try_lock() else { return Ok(false) };
            let Some(paths) = &mut *unused else {
                let mut files: Vec<_> = objects(&self.folder)?.collect();
                ledger.set(files.iter().map(|(_, file)| bytes_of(file)).sum())?;
                files.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
                *unused = Some(files.into_iter().map(|(path, _)| path).collect());
                continue;
            };
            let Some(path) = paths.pop() else { return Ok(false) };
            match path.metadata() {
                Ok(file) if file.modified()? < self.opened => {
                    fs::remove_file(&path)?;
                    ledger.set(ledger.used.saturating_sub(bytes_of(&file)))?;
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(true)
    }
}
