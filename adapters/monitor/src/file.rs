use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use feedline_core::{Error, Result};
use feedline_storage::file::create_folder;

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

    /// After a failed write the file is truncated, since a partial record would corrupt later ones.
    pub(crate) fn append(&mut self, record: &[u8]) -> Result<()> {
        let mut write = || -> io::Result<()> {
            let end = self.file.metadata()?.len();
            self.file.write_all(record).inspect_err(|_| drop(self.file.set_len(end)))
        };
        write().map_err(|error| Error::at(self.path.display(), error))
    }
}
