use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use feedline_core::{Error, Result};

pub(crate) fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::at(folder.display(), error))
}

/// Writes a file that readers see whole or not at all.
pub(crate) fn write_whole(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<AtomicWriteFile>) -> io::Result<()>,
) -> Result<()> {
    let write = || {
        let mut out = BufWriter::new(AtomicWriteFile::open(path)?);
        fill(&mut out)?;
        out.into_inner()?.commit()
    };
    write().map_err(|error| Error::at(path.display(), error))
}

/// A file that grows by one write a record. Nothing is buffered, so a killed job loses nothing.
#[derive(Debug)]
pub(crate) struct Appender {
    path: PathBuf,
    file: File,
}

impl Appender {
    pub(crate) fn open(folder: &Path, name: &str) -> Result<Self> {
        create_folder(folder)?;
        let path = folder.join(name);
        let file = File::options().append(true).create(true).open(&path);
        Ok(Self { file: file.map_err(|error| Error::at(path.display(), error))?, path })
    }

    pub(crate) fn append(&mut self, record: &[u8]) -> Result<()> {
        self.file.write_all(record).map_err(|error| Error::at(self.path.display(), error))
    }
}
