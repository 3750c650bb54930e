//! The splits of a dataset that Energon has prepared.

use std::collections::{BTreeMap, HashMap, HashSet};

use feedline_core::{Error, Result};
use feedline_storage::Location;
use feedline_storage::file::expand_braces;
use serde::Deserialize;

use super::splits::{ALL, choose};
use crate::format::Listed;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Splits {
    split_parts: BTreeMap<String, Option<Vec<String>>>,
    /// Shards, and samples as `shard/key`.
    exclude: Option<Vec<String>>,
}

/// The file that defines the folder's splits and its bytes, if Energon has prepared it.
pub(crate) fn split_file(folder: &Location) -> Result<Option<(Location, Vec<u8>)>> {
    for name in [".nv-meta/split.yaml", ".nv-meta/split.json"] {
        let file = folder.join(name);
        match file.read(MAX_BYTES) {
            Err(error) if file.is_absent(&error) => {}
            bytes => return Ok(Some((file, bytes?))),
        }
    }
    Ok(None)
}

/// The shards of `split`, by the folder's [`split_file`], and the names of all splits.
pub(crate) fn list(
    folder: &Location,
    (file, bytes): (Location, Vec<u8>),
    split: &str,
) -> Result<(Vec<Listed>, Vec<String>)> {
    let text = String::from_utf8(bytes).map_err(|error| Error::at(&file, error))?;
    let splits: Splits =
        serde_yaml_ng::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let line = error.location().map_or(String::new(), |place| format!(":{}", place.line()));
            Error::at(format!("{file}{line}"), error)
        })?;
    let expand = |patterns: &Option<Vec<String>>| {
        let names = patterns.iter().flatten().map(|pattern| expand_braces(pattern));
        names
            .collect::<Result<Vec<_>>>()
            .map(|names| names.concat())
            .map_err(|error| error.context(&file))
    };
    let known: Vec<String> = splits.split_parts.keys().cloned().collect();
    let name = choose(&known, Some(split)).ok();
    let parts =
        splits.split_parts.iter().filter(|it| name.map_or(split == ALL, |name| name == it.0));
    let names = parts.map(|(_, part)| expand(part)).collect::<Result<Vec<_>>>()?.concat();
    let excluded: HashSet<String> = expand(&splits.exclude)?.into_iter().collect();

    // Both a shard's name and a key may hold slashes, so each slash is tried as the one between them.
    let mut keys: HashMap<&str, Vec<String>> = HashMap::new();
    for entry in &excluded {
        for (at, _) in entry.match_indices('/') {
            keys.entry(&entry[..at]).or_default().push(entry[at + 1..].into());
        }
    }
    let listed = |name: String| {
        let (location, excluded) = (folder.join(&name), keys.get(&*name).cloned());
        Listed { name, excluded: excluded.unwrap_or_default(), ..Listed::at(location) }
    };
    let listed: Vec<Listed> =
        names.into_iter().filter(|name| !excluded.contains(name)).map(listed).collect();
    if listed.is_empty() {
        return Err(Error::new(format!("{file}: the split {split} has no shard"))
            .cure(format!("the file lists: {}", known.join(", "))));
    }
    Ok((listed, known))
}
