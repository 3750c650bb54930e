//! From what the user named to a list of shards.

pub(crate) mod energon;
mod folder;
pub(crate) mod listed;
mod named;
pub(crate) mod names;
pub(crate) mod repeats;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::{Expanded, Location, warn};

use self::folder::{files_in, shards_among};
use self::listed::Listed;
use self::named::Named;
use self::names::{BESIDE, Endings, FileKind, ends_with};
use crate::format::Format;
use crate::index::manifest::{MANIFEST, Manifest};
use crate::index::summary::INDEX_SUFFIX;

/// The folders that are searched for remote shards' manifest: their own, and those above it.
pub(crate) const MANIFEST_FOLDERS: usize = 3;

#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) shards: Vec<Listed>,
    /// The folder that the shards' names start from, if they have one in common.
    pub(crate) folder: Option<Location>,
    /// The folders that were listed, so that these are all the shards that they hold.
    pub(crate) listed: Vec<Location>,
    /// The folder markers that globs matched, each with the number of shards before it.
    markers: Vec<(usize, Location)>,
    /// Whether an Energon split lists the shards, which are then taken as they are.
    pub(crate) is_split: bool,
    /// Whether the format has kept every file that was found.
    is_complete: bool,
}

/// The one of `formats` that these files have. The first format wins over any other, since tar
/// shards often have other files beside them.
fn detect<'a, 'b>(
    formats: &'a [Arc<dyn Format>],
    files: impl Iterator<Item = &'b Location> + Clone,
) -> Result<Option<&'a Arc<dyn Format>>> {
    let occurs = |format: &&Arc<dyn Format>| {
        files
            .clone()
            .any(|file| Endings(format.endings()).kind(&file.file_name()) == FileKind::Shard)
    };
    if let Some(first) = formats.first().filter(occurs) {
        return Ok(Some(first));
    }
    match formats.iter().skip(1).filter(occurs).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        ref several => {
            let names: Vec<&str> = several.iter().map(|format| format.name()).collect();
            Err(Error::new(format!("the files are of several formats: {}", names.join(", ")))
                .cure("name only those of one, or give `format`"))
        }
    }
}

impl Listing {
    /// The shards that `names` stand for, in one of `formats`. A folder with splits gives `split`,
    /// or else `default_split`, or else all.
    pub(crate) fn new(
        names: &[PathBuf],
        formats: &[Arc<dyn Format>],
        split: Option<&str>,
        default_split: Option<&str>,
    ) -> Result<Self> {
        let mut expanded = Vec::new();
        for name in names {
            expanded.append(&mut Location::expand_each(name)?);
        }
        let locations = expanded.iter().flat_map(|expanded| match expanded {
            Expanded::Name(location) => std::slice::from_ref(location),
            Expanded::Glob(glob) => &glob.matches,
        });
        let all_endings: Vec<&str> = formats.iter().flat_map(|it| it.endings()).copied().collect();
        let (all_endings, usual) = (Endings(&all_endings), &formats[0]);
        let is_alone = locations.clone().nth(1).is_none();
        let mut folders = locations.clone().filter(|it| all_endings.is_folder(it));
        while let Some(wanted) = split.or(default_split)
            && let Some(folder) = folders.next()
        {
            let Some(file) = energon::split_file(folder)? else { continue };
            if !is_alone {
                return Err(Error::new(format!(
                    "{folder} has splits, which would be read together"
                ))
                .cure("name it alone, or make it a source of its own in a pipeline file"));
            }
            if split.is_none() {
                warn(format_args!("{folder} has splits and none is named, so {wanted} is used"));
            }
            let shards = energon::list(folder, file, wanted)?;
            let format =
                Arc::clone(detect(formats, shards.iter().map(Listed::location))?.unwrap_or(usual));
            let (folder, listed, markers) = (Some(folder.clone()), Vec::new(), Vec::new());
            return Ok(Self {
                format,
                shards,
                folder,
                listed,
                markers,
                is_split: true,
                is_complete: false,
            });
        }

        // If no name shows the format, the first folder's files do. It is listed only once.
        let (mut format, mut first_folder) = (detect(formats, locations.clone())?, None);
        let has_files =
            |it: &&Location| all_endings.is_folder(it) || is_alone && it.file_name() == MANIFEST;
        if format.is_none()
            && let Some(folder) = locations.clone().find(has_files)
        {
            let files = files_in(folder)?;
            format = detect(formats, files.iter().map(Listed::location))
                .map_err(|it| it.context(folder))?;
            first_folder = Some((folder.clone(), files));
        }
        let format = format.unwrap_or(usual);
        let named = Named::new(expanded, Endings(format.endings()))?;
        if let Some((split, first)) = split.zip(named.locations.first()) {
            format.split("", 0, split).map_err(|error| error.context(first))?;
        }
        Self::of_named(format, named, first_folder, split.or(default_split))
    }

    fn of_named(
        format: &Arc<dyn Format>,
        Named { locations: named, arguments, markers }: Named,
        mut first_folder: Option<(Location, Vec<Listed>)>,
        split: Option<&str>,
    ) -> Result<Self> {
        let endings = Endings(format.endings());
        let (mut shards, mut starts, mut folder) = (Vec::new(), vec![0], None);
        for (location, &argument) in named.iter().zip(&arguments) {
            // Beside an index or a folder of its own folder, a manifest is only a match of `set/*`.
            let shows_glob = |other: &Location| {
                other.parent() == location.parent()
                    && (other.file_name().ends_with(INDEX_SUFFIX) || endings.is_folder(other))
            };
            let (start, name) = (shards.len(), location.file_name());
            if endings.is_folder(location) || name == MANIFEST && !named.iter().any(shows_glob) {
                let known = first_folder.take_if(|(folder, _)| folder == location);
                let files = known.map_or_else(|| files_in(location), |(_, files)| Ok(files))?;
                shards.extend(shards_among(files, location, endings)?);
                folder = if name == MANIFEST { location.parent() } else { Some(location.clone()) };
            } else if !ends_with(&name, &BESIDE) {
                shards.push(Listed::at(location.clone()));
            }
            for (found_at, shard) in shards.iter_mut().enumerate().skip(start) {
                (shard.argument, shard.found_at) = (argument, found_at);
            }
            starts.push(shards.len());
        }
        let is_whole = folder.is_some() && named.len() == 1;
        let found = shards.len();
        format.select(&mut shards, split.filter(|_| is_whole))?;
        if shards.is_empty() {
            let first = named.first().map(Location::to_string).unwrap_or_default();
            return Err(Error::new(format!("there is no shard in [{first}]")));
        }
        if !is_whole {
            folder = Location::common_folder(shards.iter().map(Listed::location))?;
        }
        for shard in shards.iter_mut().filter(|shard| !is_whole || shard.name.is_empty()) {
            shard.name = shard.location.name_in(folder.as_ref())?;
        }
        let on_web = |it: &Location| matches!(it, Location::Url(url) if !url.can_list());
        Ok(Self {
            format: Arc::clone(format),
            is_complete: shards.len() == found,
            shards,
            folder,
            listed: named.into_iter().filter(|it| !on_web(it) && endings.is_folder(it)).collect(),
            markers: markers.into_iter().map(|(at, folder)| (starts[at], folder)).collect(),
            is_split: false,
        })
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
        for (at, folder) in markers.into_iter().filter(|(at, _)| *at < self.shards.len()) {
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
        let remote = self.folder.clone().filter(Location::is_remote);
        for folder in std::iter::successors(remote, Location::parent).take(MANIFEST_FOLDERS) {
            if self.shards.iter().all(|shard| shard.summary.is_some()) {
                break;
            }
            let Some(manifest) = Manifest::find(&folder)? else { continue };
            if self.listed.contains(&folder) && self.is_complete {
                manifest.check_no_splits(&folder)?;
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
        let listed: HashSet<&Location> = self.shards.iter().map(Listed::location).collect();
        let is_hidden = |name: &str| name.split('/').any(|part| part.starts_with('.'));
        let names = manifest
            .shards
            .keys()
            .filter(|name| !is_hidden(name) && ends_with(name, self.format.endings()));
        let missing: Vec<Location> =
            names.map(|name| folder.join(name)).filter(|it| !listed.contains(it)).collect();
        let Some(last) = missing.last() else { return Ok(()) };
        match last.start(1) {
            Ok(_) => Err(Error::new(format!(
                "the store's listing of {folder} lacks {last}, which exists"
            ))
            .cure(format!("name the shards by a brace pattern or by their {MANIFEST}"))),
            Err(error) if last.is_absent(&error) => {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_read_the_shards_of_a_marked_folder_twice() {
        let at = |name: &str| Location::new(format!("s3://bucket/{name}")).unwrap();
        let shards = ["a/0.tar", "a/1.tar", "b/0.tar", "c/0.tar"].map(|name| Listed::at(at(name)));
        let listing = Listing {
            format: Arc::new(crate::Tar::default()),
            shards: shards.into(),
            folder: None,
            listed: Vec::new(),
            markers: vec![(0, at("a/")), (3, at("c/"))],
            is_split: false,
            is_complete: true,
        };
        assert_eq!(listing.with_marked_folders(), [0, 1, 0, 1, 2, 3, 3]);
    }
}
