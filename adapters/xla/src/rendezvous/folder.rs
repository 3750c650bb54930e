//! A store in a shared folder: a file for each key, named by its hash.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use feedline_core::{Error, Fingerprint, Result};
use feedline_storage::file;

#[derive(Debug)]
pub(super) struct Folder(PathBuf);

impl Folder {
    /// Each rank creates a marker file, so that an earlier launch's folder is refused.
    pub(super) fn claim(path: PathBuf, rank: usize) -> Result<Self> {
        file::create_folder(&path)?;
        match File::create_new(path.join(format!("rank-{rank}"))) {
            Ok(_) => Ok(Self(path)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::new(format!("{}: a rank {rank} has met here before", path.display()))
                    .cure("give each launch a new folder, and each process its own rank"))
            }
            Err(error) => Err(Error::at(path.display(), error)),
        }
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.0.join(format!("v1-{:016x}", Fingerprint::new().bytes(key).finish()))
    }

    pub(super) fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        file::write(&self.path(key), |out| out.write_all(value))
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let path = self.path(key);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            value => value.map(Some).map_err(|error| Error::at(path.display(), error)),
        }
    }
}
