//! The three `.bin` files, built in a folder of their own and given their names only when whole.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::num::NonZero;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result};

use crate::layout::{ROW_BYTES, Split, Words};

/// How many bytes are written before the disk is told to start on them.
const SEND_BYTES: u64 = 4 << 20;

/// What [`Prepare`](crate::Prepare) or [`Convert`](crate::Convert) wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    pub(crate) days: Vec<u64>,
    pub(crate) resumed: usize,
}

impl Written {
    /// The rows of each day.
    pub fn day_rows(&self) -> &[u64] {
        &self.days
    }

    /// The rows in a split's file.
    pub fn rows(&self, split: Split) -> u64 {
        let Some((&last, train)) = self.days.split_last() else { return 0 };
        let rows = split.of(if split == Split::Train { train.iter().sum() } else { last });
        rows.end - rows.start
    }

    /// How many days an earlier, interrupted run had already finished.
    pub fn resumed_days(&self) -> usize {
        self.resumed
    }
}

/// Whom a job tells how much it has done, and of how much.
#[derive(Clone, Default)]
pub(crate) struct Progress(pub(crate) Option<Arc<dyn Fn(u64, u64) + Send + Sync>>);

impl Progress {
    pub(crate) fn report(&self, done: u64, total: u64) {
        self.0.iter().for_each(|progress| progress(done, total));
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}

/// A job's number of threads, in which 0 means one for each core.
pub(crate) fn or_cores(threads: usize) -> usize {
    NonZero::new(threads).or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
}

/// Adds the cure for a full disk, whichever of a job's files met it.
pub(crate) fn with_cure(error: Error) -> Error {
    match error.cause().map(io::Error::kind) {
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            error.cure("make room (a row takes 160 bytes), and run it again")
        }
        _ => error,
    }
}

fn write_error(path: &Path, error: io::Error) -> Error {
    Error::at(path.display(), error)
}

/// The folder `unfinished-JOB` within the output folder, locked against a second run.
pub(crate) struct Staging {
    out: PathBuf,
    folder: PathBuf,
    lock: File,
}

impl Staging {
    pub(crate) fn open(out: &Path, job: &str) -> Result<Self> {
        let folder = out.join(format!("unfinished-{job}"));
        fs::create_dir_all(feedline_storage::file::local(&folder)?)
            .map_err(|error| write_error(out, error))?;
        let path = folder.join("lock");
        let lock = File::create(&path).map_err(|error| write_error(&path, error))?;
        // Some network file systems have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let busy = format_args!("another {job} is writing to this folder");
            return Err(Error::new(busy).context(out.display()));
        }
        Ok(Self { out: out.to_owned(), folder, lock })
    }

    /// Where the file that will be called `name` is built.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.part"))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Opens a split's file for writing from `row` on. The whole last day goes to `Split::Test`.
    pub(crate) fn writer(&self, split: Split, row: u64) -> Result<RowWriter> {
        let path = self.path(&split.file_name());
        let open = || {
            let mut options = File::options();
            let mut file = options.read(true).write(true).create(true).open(&path)?;
            file.seek(SeekFrom::Start(row * ROW_BYTES)).map(|_| file)
        };
        let file = open().map_err(|error| write_error(&path, error))?;
        Ok(RowWriter { file, path, unsent: row * ROW_BYTES..row * ROW_BYTES })
    }

    /// Halves the last day, and moves the splits and the `extra` files to the output folder.
    pub(crate) fn publish(&self, written: &Written, extra: &[&str]) -> Result<()> {
        let mut second_half = self.writer(Split::Test, written.rows(Split::Test))?;
        let mut val = self.writer(Split::Val, 0)?;
        io::copy(&mut second_half.file, &mut val.file).map_err(|e| write_error(&val.path, e))?;
        drop((second_half, val));
        for split in Split::ALL {
            // A killed run may have left more rows than this one wrote.
            let writer = self.writer(split, 0)?;
            let cut = writer.file.set_len(written.rows(split) * ROW_BYTES);
            cut.map_err(|error| write_error(&writer.path, error))?;
            writer.sync()?;
        }

        // Old files go first, so that a kill cannot leave a mix of two numberings. The training
        // rows come last, because a resumed run needs them where they are.
        let splits = [Split::Val, Split::Test, Split::Train].map(Split::file_name);
        let names = || extra.iter().copied().chain(splits.iter().map(String::as_str));
        for path in names().rev().map(|name| self.out.join(name)).filter(|path| path.exists()) {
            fs::remove_file(&path).map_err(|error| write_error(&path, error))?;
        }
        for name in names() {
            let path = self.out.join(name);
            fs::rename(self.path(name), &path).map_err(|error| write_error(&path, error))?;
        }
        // Some file systems cannot sync a folder, which is no reason to refuse them.
        let _ = File::open(self.out.join(".")).and_then(|folder| folder.sync_all());
        Ok(())
    }

    pub(crate) fn discard(self) {
        // What is left behind does no harm, and an error here would hide the one that matters.
        let _ = fs::remove_dir_all(&self.folder);
        // The lock kept a new run out until now, but on NFS it also kept the folder.
        drop(self.lock);
        let _ = fs::remove_dir(&self.folder);
    }
}

pub(crate) struct RowWriter {
    file: File,
    path: PathBuf,
    unsent: Range<u64>,
}

impl RowWriter {
    pub(crate) fn write(&mut self, rows: &[Words]) -> Result<()> {
        let written = self.file.write_all(bytemuck::cast_slice(rows));
        written.map_err(|error| write_error(&self.path, error))?;
        self.unsent.end += size_of_val(rows) as u64;
        if self.unsent.end - self.unsent.start >= SEND_BYTES {
            send_to_disk(&self.file, &self.unsent);
            self.unsent.start = self.unsent.end;
        }
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| write_error(&self.path, error))
    }
}

/// Starts writing these bytes out and does not wait, so that the disk works while the cores do.
#[allow(unsafe_code)]
fn send_to_disk(_file: &File, _bytes: &Range<u64>) {
    // SAFETY: the descriptor is open, and the call is given no memory. A write that fails is
    // reported by the sync that follows.
    #[cfg(target_os = "linux")]
    unsafe {
        let (file, len) = (std::os::fd::AsRawFd::as_raw_fd(_file), _bytes.end - _bytes.start);
        libc::sync_file_range(file, _bytes.start as _, len as _, libc::SYNC_FILE_RANGE_WRITE);
    }
}
