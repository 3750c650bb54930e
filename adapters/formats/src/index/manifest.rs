//! The summaries of a folder's indexes, in one file, in versions 1 and 2.
//!
//! `feedline.manifest` has at most 1 GiB. All integers are little-endian.
//!
//! | Bytes | Meaning |
//! | --- | --- |
//! | 8, 8 | `FEEDMANI`, and the version: 2 if any of its shards' indexes has version 2 |
//! | 8 | Flags: 1 if the folder was indexed as a whole, plus 2 if it has Energon's splits |
//! | For each shard: 112 or 152 | The 14 or 19 words that its index starts with |
//! | 4, and that many | The length of its name, and the name in UTF-8: its path from the manifest's folder, with no part that is empty, `.` or `..` |
//! | 4 | The CRC-32 of all before it |
//!
//! The shards are in the order of their names' bytes, each once.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};

use super::summary::Summary;

pub(crate) const MANIFEST: &str = "feedline.manifest";
const MAGIC: &[u8; 8] = b"FEEDMANI";
const LATEST_VERSION: u64 = 2;
/// About seven million shards.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    /// Whether the folder was indexed as a whole, and not only some of its shards.
    pub(crate) whole: bool,
    /// Whether Energon has prepared the folder, so that its shards are of several splits.
    pub(crate) has_splits: bool,
    /// Each shard's summary, by its path from the folder.
    pub(crate) shards: BTreeMap<String, Summary>,
}

impl Manifest {
    pub(crate) fn read(file: &Location) -> Result<Self> {
        Self::from_bytes(&file.read(MAX_BYTES)?).map_err(|error| error.context(file))
    }

    /// The manifest in `folder`, if it has one. One that cannot be read is passed over with a warning.
    pub(crate) fn find(folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(MANIFEST);
        let bytes = match file.read(MAX_BYTES) {
            Err(error) if file.is_absent(&error) => return Ok(None),
            // The store is unreachable, so fail instead of scanning the shards.
            Err(error)
                if error
                    .cause()
                    .is_none_or(|io: &io::Error| io.kind() == ErrorKind::NotConnected) =>
            {
                return Err(error);
            }
            bytes => bytes,
        };
        let read = bytes.and_then(|bytes| Self::from_bytes(&bytes).map_err(|it| it.context(&file)));
        Ok(read.inspect_err(|error| warn(format_args!("going on without {error}"))).ok())
    }

    /// Refuses the manifest of `folder` as a list of its shards, if they are of several splits.
    pub(crate) fn check_no_splits(&self, folder: &Location) -> Result<()> {
        if self.has_splits {
            let problem = format!("{folder} has splits, and its manifest lists the shards of all");
            return Err(Error::new(problem)
                .cure("name the folder alone, and let its .nv-meta/split.yaml be read"));
        }
        Ok(())
    }

    /// The highest version among its summaries.
    fn version(&self) -> u64 {
        self.shards.values().map(Summary::version).max().unwrap_or(1)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let flags = u64::from(self.whole) | u64::from(self.has_splits) << 1;
        let mut bytes = [*MAGIC, self.version().to_le_bytes(), flags.to_le_bytes()].concat();
        for (name, summary) in &self.shards {
            bytes.extend(summary.to_bytes());
            bytes.extend((name.len() as u32).to_le_bytes());
            bytes.extend(name.as_bytes());
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::new("it is damaged").cure("run `feedline index` again");
        let rest =
            bytes.strip_prefix(MAGIC).ok_or_else(|| Error::new("it is not a feedline manifest"))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u64::from_le_bytes(*version);
        if !(1..=LATEST_VERSION).contains(&version) {
            return Err(Error::new(format!(
                "it has format version {version}, and this feedline reads up to version {LATEST_VERSION}"
            ))
            .cure("upgrade feedline"));
        }
        let (rest, sum) = rest.split_last_chunk().ok_or_else(damaged)?;
        let (flags, mut rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let flags = u64::from_le_bytes(*flags);
        if flags > 3 || crc32fast::hash(&bytes[..bytes.len() - 4]) != u32::from_le_bytes(*sum) {
            return Err(damaged());
        }
        let mut shards: Vec<(String, Summary)> = Vec::new();
        while !rest.is_empty() {
            let (name, summary) = record(&mut rest).ok_or_else(damaged)?;
            if shards.last().is_some_and(|(last, _)| last.as_str() >= name) {
                return Err(damaged());
            }
            shards.push((name.into(), summary));
        }
        let manifest = Self {
            whole: flags & 1 != 0,
            has_splits: flags & 2 != 0,
            shards: shards.into_iter().collect(),
        };
        (manifest.version() == version).then_some(manifest).ok_or_else(damaged)
    }
}

/// Takes one shard from the start of `bytes`.
fn record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, Summary)> {
    let summary = Summary::from_bytes(bytes).ok()?;
    bytes.split_off(..summary.stored_bytes())?;
    let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    let name = str::from_utf8(bytes.split_off(..len as usize)?).ok()?;
    is_within(name).then_some((name, summary))
}

/// Whether a path stays within the folder that it starts from.
pub(crate) fn is_within(name: &str) -> bool {
    name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
