//! From what the user named to a list of shards.

use std::collections::HashSet;

use feedline_core::{Error, Result};
use feedline_loader::warn;
use feedline_storage::Location;

use crate::folder::in_folder;
use crate::index::{INDEX_SUFFIX, Summary};
use crate::manifest::{MANIFEST, Manifest};
use crate::named::Named;
use crate::names::{FileKind, SHARD_ENDINGS, ends_with};
use crate::shard::is_absent;

/// What `set/*` also matches beside the shards.
pub(crate) const BESIDE: [&str; 3] = [INDEX_SUFFIX, ".tar.idx", MANIFEST];
/// The folders that are searched for remote shards' manifest: their own, and those above it.
pub(crate) const MANIFEST_FOLDERS: usize = 3;

#[derive(Debug)]
pub(crate) struct Listed {
    /// What the shard's keys start with.
    pub(crate) name: String,
    pub(crate) location: Location,
    /// What a store's listing says.
    pub(crate) size: Option<u64>,
    /// What a manifest says.
    pub(crate) summary: Option<Summary>,
    /// The keys of the samples to leave out.
    pub(crate) excluded: Vec<String>,
    /// The number of the name or the glob that it came from.
    pub(crate) argument: usize,
}

impl Listed {
    pub(crate) fn at(location: Location) -> Self {
        Self {
            name: String::new(),
            location,
            size: None,
            summary: None,
            excluded: Vec::new(),
            argument: 0,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) shards: Vec<Listed>,
    /// The folder that the shards' names start from, if they have one in common.
    pub(crate) folder: Option<Location>,
    /// The folders that were listed, so that these are all the shards that they hold.
    pub(crate) listed: Vec<Location>,
    /// The folder markers that globs matched, each with the number of shards before it.
    pub(crate) markers: Vec<(usize, Location)>,
    /// Whether an Energon split lists the shards, which are then taken as they are.
    pub(crate) is_split: bool,
}

/// A store has no folders, so a URL is taken for a prefix unless it is named as a file is.
pub(crate) fn is_folder(location: &Location) -> bool {
    let is_file = |name: &str| {
        ends_with(name, &SHARD_ENDINGS)
            || ends_with(name, &BESIDE)
            || matches!(FileKind::of(name), FileKind::Compressed | FileKind::Unfinished(Some(_)))
    };
    match location {
        Location::Path(path) => path.is_dir(),
        Location::Url(_) => !is_file(&location.file_name()),
    }
}

impl Listing {
    pub(crate) fn new(Named { locations: named, arguments, markers }: Named) -> Result<Self> {
        let (mut shards, folder) = match &named[..] {
            [file] if file.file_name() == MANIFEST => {
                let folder = file.parent().ok_or_else(|| Error::new("it has no folder"))?;
                (in_manifest(&folder, Manifest::read(file)?)?, Some(folder))
            }
            [folder] if is_folder(folder) => (in_folder(folder)?, Some(folder.clone())),
            _ => (Vec::new(), None),
        };
        let (whole, first) = (folder.is_some(), named.first().map(Location::to_string));
        let mut starts = vec![0; named.len() + 1];
        for (at, location) in named.iter().enumerate().filter(|_| !whole) {
            if is_folder(location) {
                shards.extend(in_folder(location)?);
            } else if !ends_with(&location.file_name(), &BESIDE) {
                shards.push(Listed::at(location.clone()));
            } else if let Some(folder) =
                location.parent().filter(|_| location.file_name() == MANIFEST)
            {
                // Beside an index or a folder of its own folder, it is only a match of `set/*`.
                let is_match = |other: &Location| {
                    other.parent().as_ref() == Some(&folder)
                        && (other.file_name().ends_with(INDEX_SUFFIX) || is_folder(other))
                };
                if !named.iter().any(is_match) {
                    shards.extend(in_manifest(&folder, Manifest::read(location)?)?);
                }
            }
            shards[starts[at]..].iter_mut().for_each(|shard| shard.argument = arguments[at]);
            starts[at + 1] = shards.len();
        }
        let markers = markers.into_iter().map(|(at, folder)| (starts[at], folder)).collect();
        if shards.is_empty() {
            return Err(Error::new(format!(
                "there is no shard in [{}]",
                first.unwrap_or_default()
            )));
        }

        let locations = shards.iter().map(|shard| &shard.location);
        let folder = if whole { folder } else { Location::common_folder(locations)? };
        for shard in shards.iter_mut().filter(|shard| !whole || shard.name.is_empty()) {
            shard.name = shard.location.name_in(folder.as_ref())?;
        }
        let on_web =
            |location: &Location| matches!(location, Location::Url(url) if !url.can_list());
        let listed = named.into_iter().filter(|it| !on_web(it) && is_folder(it)).collect();
        Ok(Self { shards, folder, listed, markers, is_split: false })
    }

    /// The numbers of the shards that version 1 of the order read: it took a folder's marker for
    /// the folder, and so read those shards again.
    pub(crate) fn with_marked_folders(&self) -> Vec<usize> {
        let mut markers: Vec<_> =
            self.markers.iter().map(|(at, it)| (*at, it.to_string())).collect();
        markers.sort_by(|a, b| {
            (a.0, a.1.trim_end_matches('/')).cmp(&(b.0, b.1.trim_end_matches('/')))
        });
        let (mut numbers, mut next) = (Vec::new(), 0);
        for (at, folder) in markers {
            numbers.extend(std::mem::replace(&mut next, at)..at);
            let rest = (at..self.shards.len())
                .take_while(|&number| self.shards[number].argument == self.shards[at].argument);
            let is_within =
                |number: &usize| self.shards[*number].location.to_string().starts_with(&folder);
            numbers.extend(rest.skip_while(|it| !is_within(it)).take_while(is_within));
        }
        numbers.extend(next..self.shards.len());
        numbers
    }

    /// Takes remote shards' summaries from the nearest manifest. It never decides which shards there
    /// are, so that one that was added later is not left out.
    pub(crate) fn consult_manifest(&mut self) -> Result<()> {
        let remote = self.folder.clone().filter(|folder| matches!(folder, Location::Url(_)));
        for folder in std::iter::successors(remote, Location::parent).take(MANIFEST_FOLDERS) {
            if self.shards.iter().all(|shard| shard.summary.is_some()) {
                break;
            }
            let Some(manifest) = Manifest::find(&folder)? else { continue };
            if self.listed.contains(&folder) {
                check_splits(&folder, &manifest)?;
                self.check_complete(&folder, &manifest)?;
            }
            for shard in self.shards.iter_mut().filter(|shard| shard.summary.is_none()) {
                let summary = manifest.shards.get(&shard.location.name_in(Some(&folder))?).copied();
                shard.summary =
                    summary.filter(|it| shard.size.is_none_or(|size| size == it.file_bytes));
            }
        }
        Ok(())
    }

    /// A store may end a listing early with no sign of it. A shard that was deleted is no fault.
    fn check_complete(&self, folder: &Location, manifest: &Manifest) -> Result<()> {
        let listed: HashSet<&Location> = self.shards.iter().map(|shard| &shard.location).collect();
        let is_hidden = |name: &str| name.split('/').any(|part| part.starts_with('.'));
        let names = manifest
            .shards
            .keys()
            .filter(|name| !is_hidden(name) && ends_with(name, &SHARD_ENDINGS));
        let missing: Vec<Location> =
            names.map(|name| folder.join(name)).filter(|it| !listed.contains(it)).collect();
        let Some(last) = missing.last() else { return Ok(()) };
        match last.start(1) {
            Ok(_) => Err(Error::new(format!(
                "the store's listing of {folder} lacks {last}, which exists"
            ))
            .cure(format!("name the shards by a brace pattern or by their {MANIFEST}"))),
            Err(error) if is_absent(last, &error) => {
                let count = missing.len();
                warn(format_args!(
                    "shards that are in the manifest and not in the store: {count}, such as {last}; finish the upload, or run `feedline index --keep-indexes`"
                ));
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}

fn check_splits(folder: &Location, manifest: &Manifest) -> Result<()> {
    if manifest.has_splits {
        return Err(Error::new(format!(
            "{folder} has splits, and its manifest lists the shards of all"
        ))
        .cure("name the folder alone, and let its .nv-meta/split.yaml be read"));
    }
    Ok(())
}

pub(crate) fn in_manifest(folder: &Location, manifest: Manifest) -> Result<Vec<Listed>> {
    check_splits(folder, &manifest)?;
    if !manifest.whole {
        let count = manifest.shards.len();
        warn(format_args!(
            "{folder} may have more shards than the {count} in its manifest; run `feedline index` on the folder"
        ));
    }
    let listed = |(name, summary): (String, Summary)| {
        let location = folder.join(&name);
        Listed { name, summary: Some(summary), ..Listed::at(location) }
    };
    Ok(manifest.shards.into_iter().map(listed).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_read_the_shards_of_a_marked_folder_twice() {
        let at = |name: &str| Location::new(format!("s3://bucket/{name}")).unwrap();
        let shards = ["a/0.tar", "a/1.tar", "b/0.tar", "c/0.tar"].map(|name| Listed::at(at(name)));
        let listing = Listing {
            shards: shards.into(),
            folder: None,
            listed: Vec::new(),
            markers: vec![(0, at("a/")), (3, at("c/"))],
            is_split: false,
        };
        assert_eq!(listing.with_marked_folders(), [0, 1, 0, 1, 2, 3, 3]);
    }
}
