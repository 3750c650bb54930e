//! From what the user named to a list of shards.

use std::collections::HashSet;
use std::path::{self, Component, Path, PathBuf};

use feedline_core::{Error, Result};
use feedline_loader::{file, warn};
use walkdir::WalkDir;

use crate::shard::INDEX_SUFFIX;

const SHARD_ENDINGS: [&str; 3] = [".tar", ".tar.gz", ".tgz"];
/// Shards that cannot be read, or are not there yet. Leaving them out would shorten the epoch.
const OTHER_ENDINGS: [&str; 7] =
    [".tar.zst", ".tar.xz", ".tar.bz2", ".tar.lz4", ".tar.part", ".tar.crdownload", ".tar.tmp"];

#[derive(Debug)]
pub(crate) struct Listed {
    /// What the shard's keys start with.
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    /// The keys of the samples to leave out.
    pub(crate) excluded: Vec<String>,
}

fn ends_with(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

pub(crate) fn list(names: &[PathBuf]) -> Result<Vec<Listed>> {
    let mut paths = Vec::new();
    for name in names {
        for path in file::expand_path(name)? {
            if path.is_dir() {
                paths.extend(in_folder(&path)?);
            // `set/*` also matches the indexes beside the shards.
            } else if !ends_with(&path, &[INDEX_SUFFIX, ".tar.idx"]) {
                paths.push(path);
            }
        }
    }
    if paths.is_empty() {
        let names: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
        return Err(Error::new(format!("there is no shard in [{}]", names.join(", "))));
    }

    let here =
        |path: &PathBuf| path::absolute(path).map_err(|error| Error::at(path.display(), error));
    let absolute = paths.iter().map(here).collect::<Result<Vec<PathBuf>>>()?;
    let depth = match names {
        [folder] if folder.is_dir() => here(folder)?.components().count(),
        _ => absolute.iter().map(|path| shared_folders(&absolute[0], path)).min().unwrap_or(0),
    };
    let mut seen = HashSet::new();
    if let Some(again) = absolute.iter().find(|path| !seen.insert(*path)) {
        warn(format_args!(
            "{} is named more than once, so its samples come more often",
            again.display()
        ));
    }
    let listed = |(path, absolute): (PathBuf, &PathBuf)| {
        let name =
            absolute.components().skip(depth).collect::<PathBuf>().to_string_lossy().into_owned();
        Listed { name, path, excluded: Vec::new() }
    };
    Ok(paths.into_iter().zip(&absolute).map(listed).collect())
}

/// How many leading folders two files' paths have in common.
fn shared_folders(first: &Path, second: &Path) -> usize {
    fn folders(path: &Path) -> impl Iterator<Item = Component<'_>> {
        path.parent().into_iter().flat_map(Path::components)
    }
    folders(first).zip(folders(second)).take_while(|(a, b)| a == b).count()
}

/// The shards in a folder and its subfolders, in name order.
fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let (mut paths, mut unread) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(visible) {
        let entry = entry.map_err(Error::other)?;
        if !entry.file_type().is_dir() && ends_with(entry.path(), &SHARD_ENDINGS) {
            paths.push(entry.into_path());
        } else if ends_with(entry.path(), &OTHER_ENDINGS) {
            unread.push(entry.into_path());
        }
    }
    if let Some(first) = unread.iter().min() {
        warn(format_args!(
            "{} files such as {} are left out: a shard is a .tar, .tar.gz or .tgz",
            unread.len(),
            first.display()
        ));
    }
    if paths.is_empty() {
        return Err(Error::new(format!(
            "{} holds no .tar, .tar.gz or .tgz file",
            folder.display()
        )));
    }
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}
