//! The small files that describe a folder of shards, such as `index.json`.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::Mutex;
use feedline_core::{Error, Result};
use feedline_storage::Location;
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 1 << 30;

/// The contents of a JSON file, or `None` if there is no such file.
pub(crate) fn read_json<T: DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    read_json_up_to(file, MAX_BYTES)
}

/// As [`read_json`], for a file that may have `max_bytes` bytes.
pub(crate) fn read_json_up_to<T: DeserializeOwned>(
    file: &Location,
    max_bytes: u64,
) -> Result<Option<T>> {
    let bytes = match file.read(max_bytes) {
        Err(error) if file.is_absent(&error) => return Ok(None),
        bytes => bytes?,
    };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(text).map(Some).map_err(|error| Error::at(file, error))
}

/// The file that metadata in `folder` calls `name`, which must not lead out of that folder.
pub(crate) fn file_within(folder: &Location, name: &str) -> Result<Location> {
    if name.split(['/', '\\']).any(|part| part.is_empty() || part == "..") {
        return Err(Error::new(format!("the shard {name:?} is not within its folder")));
    }
    Ok(folder.join(name))
}

type Slot<T> = Arc<Mutex<Option<T>>>;

/// What was read from each folder. Threads that want the same folder read it once.
#[derive(Debug)]
pub(crate) struct FolderCache<T>(Mutex<HashMap<Location, Slot<T>>>);

impl<T> Default for FolderCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> FolderCache<T> {
    pub(crate) fn get(&self, folder: &Location, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let slot = Arc::clone(self.0.lock().entry(folder.clone()).or_default());
        let mut slot = slot.lock();
        match &*slot {
            Some(known) => Ok(known.clone()),
            None => Ok(slot.insert(read()?).clone()),
        }
    }
}
