//! Which format some files are in.

use std::collections::HashSet;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::Location;

use super::names::has_ending;
use crate::format::{Format, Listed};

/// Formats whose files often lie beside other data, as weights, statistics or illustrations. The
/// first wins over the second.
const WEAK_FORMATS: [&str; 2] = ["criteo", "images"];
/// What the names of files that describe other files hold.
const SIDE_WORDS: [&str; 6] = ["meta", "manifest", "stats", "index", "info", "sizes"];

/// The one of `formats` that `files` are in, if any has its endings.
pub(super) fn detect<'a, 'b>(
    formats: &'a [Arc<dyn Format>],
    files: impl Iterator<Item = &'b Location>,
) -> Result<Option<&'a Arc<dyn Format>>> {
    let named = files.map(|file| (file.file_name().to_ascii_lowercase(), file));
    let files: Vec<(String, &Location)> = named.filter(|it| !it.0.starts_with('.')).collect();
    let names_of = |format: &'a Arc<dyn Format>| {
        files.iter().filter(|(name, _)| has_ending(name, format.endings()))
    };
    let mut found: Vec<&Arc<dyn Format>> = Vec::new();
    for format in formats {
        let Some((name, file)) = names_of(format).next() else { continue };
        let is_taken = found.iter().any(|earlier| has_ending(name, earlier.endings()));
        if !is_taken && (formats.len() == 1 || format.recognizes(file)?) {
            found.push(format);
        }
    }
    if found.len() > 1 {
        // img2dataset writes 00000.parquet beside 00000.tar.
        let stem = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
        let tars = found.iter().filter(|format| format.name() == "webdataset");
        let stems: HashSet<String> =
            tars.flat_map(|it| names_of(it)).map(|it| stem(&it.0)).collect();
        let is_side = |name: &str| {
            stems.contains(&stem(name)) || SIDE_WORDS.iter().any(|word| name.contains(word))
        };
        let strength = |format: &'a Arc<dyn Format>| match format.name() {
            "webdataset" => 3,
            name if name == WEAK_FORMATS[0] => 2,
            name if name == WEAK_FORMATS[1] => 1,
            _ if names_of(format).all(|(name, _)| is_side(name)) => 0,
            _ => 3,
        };
        let most = found.iter().map(|format| strength(format)).max();
        found.retain(|format| Some(strength(format)) == most);
    }
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let example = |format: &&'a Arc<dyn Format>| {
        let first = names_of(format).next().map(|(_, file)| file.file_name());
        format!("{} ({})", format.name(), first.unwrap_or_default())
    };
    let names: Vec<String> = found.iter().map(example).collect();
    Err(Error::new(format!("the files are of several formats: {}", names.join(", ")))
        .cure("name only those of one, or give `format`"))
}

/// Refuses a folder in which a file such as `metadata.jsonl` would be read as one more shard. Only
/// its name says that it is none, which is too little to leave it out.
pub(super) fn check_no_side_file(files: &[Listed]) -> Result<()> {
    let is_side = |file: &&Listed| {
        let name = file.location.file_name().to_ascii_lowercase();
        let stem = name.split('.').next().unwrap_or_default();
        let is_numbered = name.contains(|it: char| it.is_ascii_digit());
        !is_numbered && (stem == "metadata" || SIDE_WORDS.contains(&stem))
    };
    match files.iter().find(is_side).filter(|_| !files.iter().all(|it| is_side(&it))) {
        Some(Listed { location, .. }) => {
            Err(Error::new(format!("{location} seems to describe the files beside it"))
                .cure("name the shards with a glob, or give the split `all` to read it too"))
        }
        None => Ok(()),
    }
}
