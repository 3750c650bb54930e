//! Files, for sources: positioned reads, a guarded memory map, and a stamp that shows a change.

mod disk;
mod handle;
mod map;
mod patterns;

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use atomic_write_file::AtomicWriteFile;
use feedline_core::{Error, Result};

pub use self::disk::disk_reads;
pub(crate) use self::handle::FileHandle;
pub use self::handle::reserve_descriptors;
pub use self::map::Map;
#[doc(hidden)]
pub use self::patterns::expand_braces;
pub(crate) use self::patterns::glob_matches;

/// What comes before `://`, in a name that is written as a URL.
pub(crate) fn url_scheme(name: &Path) -> Option<&str> {
    Some(name.to_str()?.split_once("://")?.0)
}

/// `path`, unless it is a URL, which a file system would take for a folder named `s3:`.
#[doc(hidden)]
pub fn local(path: &Path) -> Result<&Path> {
    // The rest of a URL may hold a secret.
    url_scheme(path).map_or(Ok(path), |scheme| {
        Err(Error::new(format!("{scheme}://...: this must be on a file system, not at a URL"))
            .cure("only data and pipeline files can be in a store"))
    })
}

/// Makes a folder, and those above it.
#[doc(hidden)]
pub fn create_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(local(path)?).map_err(|error| Error::at(path.display(), error))
}

/// Opens a regular file. It refuses a pipe without waiting for its writer.
pub fn open(path: &Path) -> Result<(File, Metadata)> {
    let path = local(path)?;
    let open = || {
        // The flag changes nothing for a regular file.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        match file.metadata()? {
            metadata if metadata.is_file() => Ok((file, metadata)),
            _ => Err(io::Error::other("not a regular file")),
        }
    };
    open().map_err(|error| match error.raw_os_error() {
        Some(libc::EMFILE) => Error::at(path.display(), error).cure("raise `ulimit -n`"),
        _ => Error::at(path.display(), error),
    })
}

/// The whole file at `path`, which may have at most `most` bytes.
pub fn read(path: &Path, most: u64) -> Result<Vec<u8>> {
    let ((file, metadata), mut bytes) = (open(path)?, Vec::new());
    if metadata.len() > most {
        return Err(Error::new(format!("{} has over {most} bytes", path.display())));
    }
    file.take(most).read_to_end(&mut bytes).map_err(|error| Error::at(path.display(), error))?;
    Ok(bytes)
}

/// Fills `bytes` from `offset` of `file`, which is at `path`. Threads may share the file.
pub fn read_at(file: &File, path: &Path, offset: u64, bytes: &mut [u8]) -> Result<()> {
    file.read_exact_at(bytes, offset).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => changed(path),
        _ => Error::at(path.display(), error),
    })
}

fn changed(path: &Path) -> Error {
    Error::new(format!("{} was truncated or rewritten during the run", path.display()))
        .cure("restore the file, and resume from the last checkpoint")
}

/// A file's size and time of writing. A write sets the time before it changes any byte, so if the
/// stamp still holds after a read, what was read is what the file had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    /// The stamp of a file as it is now.
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.len(), metadata.modified().ok())
    }

    /// The size in bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }

    /// Fails unless the file at `path`, whose metadata is `now`, still has this stamp.
    pub fn check(self, path: &Path, now: io::Result<Metadata>) -> Result<()> {
        let now = Self::of(&now.map_err(|error| Error::at(path.display(), error))?);
        if now == self { Ok(()) } else { Err(changed(path)) }
    }
}

/// A file that is being written.
#[doc(hidden)]
pub trait Output: Write + Seek {}

impl<W: Write + Seek> Output for W {}

/// Makes the file at `path` with `write`. It appears whole and synced to disk, or not at all.
#[doc(hidden)]
pub fn write(path: &Path, write: impl FnOnce(&mut dyn Output) -> io::Result<()>) -> Result<()> {
    let path = local(path)?;
    let attempt = || {
        let mut out = BufWriter::new(AtomicWriteFile::open(path)?);
        write(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.commit()
    };
    attempt().map_err(|error: io::Error| Error::at(path.display(), error))
}
