//! The file that asks a running job for a profile.
//!
//! A request is empty, or a JSON object with the optional fields `version`, `seconds` and `ranks`.
//! It is new when the file's modification time changes, and that time, in milliseconds since 1970,
//! names its subfolder `request-TIME`. An empty one starts at the second poll, since a shell
//! empties a file before writing it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use feedline_core::{Error, Result};
use feedline_storage::file;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::clock::unix_time;

const FILE: &str = "request";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// Asks a running job for a profile, through the folder given to [`Profiles`](crate::Profiles).
///
/// It is the file `request` there, so from a shell `touch traces/request` does the same.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Request {
    pub(super) duration: Duration,
    pub(super) ranks: Option<Vec<usize>>,
}

impl Default for Request {
    fn default() -> Self {
        Self { duration: Duration::from_secs(3), ranks: None }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    #[serde(rename = "version")]
    _version: Option<u64>,
    seconds: Option<f64>,
    ranks: Option<Vec<usize>>,
}

impl Request {
    /// Three seconds, on the ranks that the job profiles.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long each rank profiles.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    /// Which ranks profile.
    pub fn ranks(mut self, ranks: impl IntoIterator<Item = usize>) -> Self {
        self.ranks = Some(ranks.into_iter().collect());
        self
    }

    /// Puts the request in the job's folder of profiles.
    pub fn send(&self, folder: impl AsRef<Path>) -> Result<()> {
        file::create_folder(folder.as_ref())?;
        let seconds = self.duration.as_secs_f64();
        let fields = json!({"version": VERSION, "seconds": seconds, "ranks": self.ranks});
        file::write(&folder.as_ref().join(FILE), |out| writeln!(out, "{fields}"))
    }

    fn read(file: File) -> Result<Self> {
        let mut text = String::new();
        file.take(MAX_BYTES).read_to_string(&mut text).map_err(Error::other)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        let value: Value = serde_json::from_str(text).map_err(Error::other)?;
        if let Some(version) = value.get("version").filter(|&version| version != VERSION) {
            let message =
                format!("has version {version}, and this feedline reads version {VERSION}");
            return Err(Error::new(message));
        }
        let Fields { seconds, ranks, .. } = Fields::deserialize(value).map_err(Error::other)?;
        let duration =
            seconds.map(Duration::try_from_secs_f64).transpose().map_err(Error::other)?;
        Ok(Self { duration: duration.unwrap_or(Self::default().duration), ranks })
    }
}

/// Notices each new request once.
///
/// A request is known by its file's time of change, which all hosts read alike however their
/// clocks differ. No rank may delete the file, since others may not have seen it yet.
pub(super) struct Inbox {
    path: PathBuf,
    seen: Option<SystemTime>,
    /// The time of an empty request that has been looked at once.
    empty: Option<SystemTime>,
}

impl Inbox {
    /// A request that is already there was meant for an earlier run.
    pub(super) fn new(folder: &Path) -> Self {
        let mut inbox = Self { path: folder.join(FILE), seen: None, empty: None };
        inbox.poll();
        inbox.seen = inbox.seen.or(inbox.empty);
        inbox
    }

    /// A new request, with the name of its profile's folder.
    pub(super) fn poll(&mut self) -> Option<Result<(String, Request)>> {
        // Opening, unlike `stat`, gets past the attribute cache of a network file system.
        let file = File::open(&self.path).ok()?;
        let metadata = file.metadata().ok()?;
        let changed = metadata.modified().ok()?;
        // A shell's `>` empties the file before it writes, so an empty one needs a second poll.
        if metadata.len() == 0 && self.empty.replace(changed) != Some(changed) {
            return None;
        }
        if self.seen.replace(changed) == Some(changed) {
            return None;
        }
        let name = format!("request-{}", unix_time(changed).as_millis());
        Some(Request::read(file).map(|request| (name, request)).map_err(|error| {
            let cure = r#"leave it empty, or write {"seconds": 3, "ranks": [0, 1]}"#;
            error.context(self.path.display()).cure(cure)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_is_caught_half_written_counts_once_with_its_text() {
        let folder = tempfile::tempdir().unwrap();
        let mut inbox = Inbox::new(folder.path());
        std::fs::write(&inbox.path, "").unwrap();
        assert!(inbox.poll().is_none());
        std::fs::write(&inbox.path, r#"{"seconds": 10}"#).unwrap();
        assert_eq!(inbox.poll().unwrap().unwrap().1.duration.as_secs(), 10);
        assert!(inbox.poll().is_none());
    }

    #[test]
    fn an_empty_request_from_before_the_run_is_ignored() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(FILE), "").unwrap();
        let mut inbox = Inbox::new(folder.path());
        assert!(inbox.poll().is_none() && inbox.poll().is_none());
    }
}
