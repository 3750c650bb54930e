//! The shards in a folder: on a disk, in a store, or by its manifest on a web server.

use std::io::{self, ErrorKind};
use std::path::Path;

use feedline_core::{Error, Result};
use feedline_storage::{Location, Url};
use walkdir::{DirEntry, WalkDir};

use crate::listing::{Listed, in_manifest};
use crate::manifest::{MANIFEST, Manifest};
use crate::names::{FileKind, check_none_missing};

/// The shards in a folder and its subfolders, in name order.
pub(crate) fn in_folder(folder: &Location) -> Result<Vec<Listed>> {
    let files = match folder {
        Location::Path(path) => on_disk(path)?,
        Location::Url(prefix) if prefix.can_list() => in_store(prefix)?,
        Location::Url(_) => {
            let manifest = Manifest::read(&folder.join(MANIFEST)).map_err(|error| {
                match error.cause().map(io::Error::kind) {
                    Some(ErrorKind::NotFound) => Error::new(format!("{folder} cannot be listed, and has no {MANIFEST}"))
                        .cure("name the shards, as in shard-{000..099}.tar, or serve what `feedline index` writes"),
                    _ => error,
                }
            })?;
            return in_manifest(folder, manifest);
        }
    };
    let (shards, others): (Vec<_>, Vec<_>) = files
        .into_iter()
        .partition(|file| FileKind::of(&file.location.file_name()) == FileKind::Shard);
    check_none_missing(
        others.iter().map(|file| &file.location),
        shards.iter().map(|file| &file.location),
    )?;
    if shards.is_empty() {
        return Err(Error::new(format!("{folder} holds no .tar, .tar.gz or .tgz file")));
    }
    Ok(shards)
}

/// All files but those in hidden folders. A hidden file may be an unfinished download.
fn on_disk(folder: &Path) -> Result<Vec<Listed>> {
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
