//! The splits of a data set that Energon has prepared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use feedline_core::{Error, Result};
use feedline_loader::file::expand_braces;
use serde::Deserialize;

use crate::listing::Listed;
use crate::shard::open_file;

const MOST_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Splits {
    split_parts: BTreeMap<String, Option<Vec<String>>>,
    /// Shards, and samples as `shard/key`.
    exclude: Option<Vec<String>>,
}

/// The file that defines the folder's splits, if Energon has prepared it.
pub(crate) fn split_file(folder: &Path) -> Option<PathBuf> {
    ["split.yaml", "split.json"]
        .map(|name| folder.join(".nv-meta").join(name))
        .into_iter()
        .find(|file| file.is_file())
}

pub(crate) fn list(folder: &Path, file: &Path, split: &str) -> Result<Vec<Listed>> {
    let text = io::read_to_string(open_file(file)?.0.take(MOST_BYTES + 1));
    let text = text.map_err(|error| Error::at(file.display(), error))?;
    if text.len() as u64 > MOST_BYTES {
        return Err(Error::new(format!("{}: a split file has at most 256 MiB", file.display())));
    }
    let splits: Splits =
        serde_yaml_ng::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let line = error.location().map_or(String::new(), |place| format!(":{}", place.line()));
            Error::at(format!("{}{line}", file.display()), error)
        })?;
    let expand = |patterns: &Option<Vec<String>>| {
        let names = patterns.iter().flatten().map(|pattern| expand_braces(pattern));
        names
            .collect::<Result<Vec<_>>>()
            .map(|names| names.concat())
            .map_err(|error| error.context(file.display()))
    };
    let names = splits.split_parts.get(split).map(expand).transpose()?.unwrap_or_default();
    let excluded: HashSet<String> = expand(&splits.exclude)?.into_iter().collect();

    // Both a shard's name and a key may hold slashes, so each slash is tried as the one between them.
    let mut keys: HashMap<&str, Vec<String>> = HashMap::new();
    for entry in &excluded {
        for (at, _) in entry.match_indices('/') {
            keys.entry(&entry[..at]).or_default().push(entry[at + 1..].into());
        }
    }
    let listed = |name: String| Listed {
        path: folder.join(&name),
        excluded: keys.get(&*name).cloned().unwrap_or_default(),
        name,
    };
    let listed: Vec<Listed> =
        names.into_iter().filter(|name| !excluded.contains(name)).map(listed).collect();
    if listed.is_empty() {
        let known: Vec<&str> = splits.split_parts.keys().map(String::as_str).collect();
        return Err(Error::new(format!("{}: the split {split} has no shard", file.display()))
            .cure(format!("the file lists: {}", known.join(", "))));
    }
    Ok(listed)
}
