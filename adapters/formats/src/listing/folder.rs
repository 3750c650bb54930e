//! The files in a folder: on a disk, in a store, or by its manifest.

use std::io::{self, ErrorKind};
use std::path::{self, Path};

use feedline_core::{Error, Result};
use feedline_storage::{Location, Url, warn};
use walkdir::{DirEntry, WalkDir};

use super::names::{Endings, FileKind};
use crate::format::Listed;
use crate::index::manifest::{MANIFEST, Manifest};

/// The files in a folder and its subfolders, in name order; or those that a manifest names.
pub(crate) fn files_in(folder: &Location) -> Result<Vec<Listed>> {
    match folder {
        _ if folder.file_name() == MANIFEST => in_manifest(folder),
        Location::Path(path) => on_disk(path),
        Location::Url(prefix) if prefix.can_list() => in_store(prefix),
        Location::Url(_) => in_manifest(&folder.join(MANIFEST)).map_err(|error| {
            match error.cause().map(io::Error::kind) {
                Some(ErrorKind::NotFound) => Error::new(format!("{folder} cannot be listed, and has no {MANIFEST}"))
                    .cure("name the shards, as in shard-{000..099}.tar, or serve what `feedline index` writes"),
                _ => error,
            }
        }),
    }
}

/// The shards among a folder's files, unless one of the others should be a shard.
pub(crate) fn shards_among(
    files: Vec<Listed>,
    folder: &Location,
    endings: Endings<'_>,
) -> Result<Vec<Listed>> {
    let is_shard = |file: &Listed| {
        file.summary.is_some() || endings.kind(&file.location.file_name()) == FileKind::Shard
    };
    let (shards, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_shard);
    endings.check_none_missing(
        others.iter().map(Listed::location),
        shards.iter().map(Listed::location),
    )?;
    if shards.is_empty() {
        let error = Error::new(format!("{folder} holds no {endings} file"));
        return Err(match others.iter().any(|file| file.location.file_name().ends_with(".json")) {
            true => error.cure("name plain .json files with a glob, and give the format jsonl"),
            false => error,
        });
    }
    Ok(shards)
}

fn in_manifest(file: &Location) -> Result<Vec<Listed>> {
    let (manifest, folder) = (Manifest::read(file)?, file.parent().unwrap_or_else(|| file.clone()));
    manifest.check_no_splits(&folder)?;
    if !manifest.whole {
        let count = manifest.shards.len();
        warn(format_args!(
            "{folder} may have more shards than the {count} in its manifest; run `feedline index` on the folder"
        ));
    }
    let listed = |(name, summary): (String, _)| {
        let location = folder.join(&name);
        Listed { name, summary: Some(Box::new(summary)), ..Listed::at(location) }
    };
    Ok(manifest.shards.into_iter().map(listed).collect())
}

/// Hugging Face's client keeps unfinished downloads in a hidden folder at the top of its target.
fn check_no_hub_download(folder: &Path) -> Result<()> {
    let folder = path::absolute(folder).map_err(|error| Error::at(folder.display(), error))?;
    let downloads = |top: &Path| {
        Some(top.join(".cache/huggingface/download").join(folder.strip_prefix(top).ok()?))
    };
    let mut files = folder.ancestors().filter_map(downloads).flat_map(WalkDir::new).flatten();
    match files.find(|file| file.path().extension().is_some_and(|ending| ending == "incomplete")) {
        Some(file) => {
            Endings(&[]).check(&FileKind::Unfinished(None), &Location::Path(file.into_path()))
        }
        None => Ok(()),
    }
}

/// All files but those in hidden folders. A hidden file may be an unfinished download.
fn on_disk(folder: &Path) -> Result<Vec<Listed>> {
    check_no_hub_download(folder)?;
    let is_hidden_folder = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        is_hidden && entry.file_type().is_dir()
    };
    let walk = WalkDir::new(folder).follow_links(true).into_iter();
    let mut paths = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden_folder(entry)) {
        match entry {
            Ok(entry) => paths.extend((!entry.file_type().is_dir()).then(|| entry.into_path())),
            // A link to a folder that is being walked holds nothing more.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => return Err(Error::other(error)),
        }
    }
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths.into_iter().map(Location::Path).map(Listed::at).collect())
}

/// All objects but folder markers and those in hidden folders.
fn in_store(prefix: &Url) -> Result<Vec<Listed>> {
    let (folder, mut files) = (Location::Url(prefix.clone()), Vec::new());
    for (url, size) in prefix.list()? {
        let location = Location::Url(url);
        let name = location.name_in(Some(&folder))?;
        let is_marker = location.file_name().is_empty();
        if !is_marker && !name.rsplit('/').skip(1).any(|part| part.starts_with('.')) {
            files.push(Listed { name, size: Some(size), ..Listed::at(location) });
        }
    }
    Ok(files)
}
