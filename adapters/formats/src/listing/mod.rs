//! From what the user named to a list of shards.

pub(crate) mod card;
mod choice;
mod detect;
pub(crate) mod energon;
mod folder;
mod named;
pub(crate) mod names;
pub(crate) mod repeats;
pub(crate) mod splits;
mod summaries;

use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::{DiskCache, Expanded, Location, warn};

use self::detect::detect;
use self::folder::{files_in, shards_among};
use self::named::Named;
use self::names::{BESIDE, Endings, ends_with};
use self::splits::ALL;
pub(crate) use self::splits::Wanted;
use crate::format::{Format, Listed, Splits};
use crate::index::manifest::MANIFEST;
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
    /// Whether metadata lists the shards, which are then taken as they are.
    pub(crate) is_split: bool,
    /// The names of all splits, and that of the shards' own, unless splits lie within files.
    pub(crate) splits: Vec<String>,
    pub(crate) split: Option<String>,
    /// The files of the splits that were not chosen, as far as they were listed.
    pub(crate) others: Splits,
    /// The shards that version 1 of the order read, if it took several splits for one.
    pub(crate) read_together: Option<Vec<Listed>>,
    /// Whether the format has kept every file that was found.
    is_complete: bool,
}

impl Listing {
    fn of(format: &Arc<dyn Format>, shards: Vec<Listed>, folder: Option<Location>) -> Self {
        Self {
            format: Arc::clone(format),
            shards,
            folder,
            listed: Vec::new(),
            markers: Vec::new(),
            is_split: false,
            splits: Vec::new(),
            split: None,
            others: Splits::new(),
            read_together: None,
            is_complete: false,
        }
    }

    /// The shards of one split that `names` stand for, in one of `formats`.
    pub(crate) fn new(
        names: &[PathBuf],
        formats: &[Arc<dyn Format>],
        wanted: Wanted<'_>,
        cache: Option<&DiskCache>,
    ) -> Result<Self> {
        let mut expanded = Vec::new();
        for name in names {
            expanded.append(&mut Location::expand_each(name)?);
        }
        if let Some(cache) = cache {
            expanded.iter_mut().for_each(|name| name.set_cache(cache));
        }
        let locations = expanded.iter().flat_map(|expanded| match expanded {
            Expanded::Name(location) => std::slice::from_ref(location),
            Expanded::Glob(glob) => &glob.matches,
        });
        let all_endings: Vec<&str> = formats.iter().flat_map(|it| it.endings()).copied().collect();
        let (all_endings, usual) = (Endings(&all_endings), &formats[0]);
        let is_alone = locations.clone().nth(1).is_none();
        for folder in locations.clone().filter(|it| all_endings.is_folder(it)) {
            if let Some(listing) = Self::of_energon(folder, formats, wanted, is_alone)? {
                return Ok(listing);
            }
        }

        // If no name shows the format, the first folder's files do. It is listed only once.
        let is_file =
            |it: &&Location| !matches!(it, Location::Path(path) if is_alone && path.is_dir());
        let mut format = detect(formats, locations.clone().filter(is_file))?;
        let has_files =
            |it: &&Location| all_endings.is_folder(it) || is_alone && it.file_name() == MANIFEST;
        let mut first_folder = None;
        if format.is_none()
            && let Some(folder) = locations.clone().find(has_files)
        {
            let files = files_in(folder);
            let found = files.iter().flatten().map(Listed::location);
            format = detect(formats, found).map_err(|it| it.context(folder))?;
            // A web server lists no files, but may have a format's own list of them.
            let may_have_list = is_alone && format.is_none() && folder.file_name() != MANIFEST;
            let is_on_web = matches!(folder, Location::Url(url) if !url.can_list());
            for format in formats.iter().filter(|_| may_have_list && (files.is_ok() || is_on_web)) {
                if let Some(splits) = format.splits(folder, &[])? {
                    let listing = Self::of(format, Vec::new(), Some(folder.clone()));
                    return listing.with_own_splits(splits, wanted);
                }
            }
            let files = files?;
            if format.is_none() && formats.len() > 1 && files.iter().all(|it| it.summary.is_none())
            {
                // A download that is under way shows the format.
                all_endings
                    .check_none_missing(files.iter().map(Listed::location), [].into_iter())?;
                let names: Vec<&str> = formats.iter().map(|it| it.name()).collect();
                return Err(Error::new(format!(
                    "{folder} holds no .tar file, nor data in another known format"
                ))
                .cure(format!(
                    "if the files' endings do not say, give `format`: {}",
                    names.join(", ")
                )));
            }
            first_folder = Some((folder.clone(), files));
        }
        let format = format.unwrap_or(usual);
        let named = Named::new(expanded, Endings(format.endings()))?;
        Self::of_named(format, named, first_folder, wanted)
    }

    /// The shards that `folder` lists, if Energon has prepared it.
    fn of_energon(
        folder: &Location,
        formats: &[Arc<dyn Format>],
        wanted: Wanted<'_>,
        is_alone: bool,
    ) -> Result<Option<Self>> {
        let Some(split) = wanted.name() else { return Ok(None) };
        let Some(file) = energon::split_file(folder)? else { return Ok(None) };
        if !is_alone {
            return Err(Error::new(format!("{folder} has splits, which would be read together"))
                .cure("name it alone, or make it a source of its own in a pipeline file"));
        }
        if wanted == Wanted::Default {
            warn(format_args!("{folder} has splits and none is named, so {split} is used"));
        }
        let (shards, splits) = energon::list(folder, file, split)?;
        let format = detect(formats, shards.iter().map(Listed::location))?.unwrap_or(&formats[0]);
        let listing = Self::of(format, shards, Some(folder.clone()));
        Ok(Some(Self { is_split: true, splits, split: Some(split.into()), ..listing }))
    }

    fn of_named(
        format: &Arc<dyn Format>,
        Named { locations: named, arguments, markers }: Named,
        mut first_folder: Option<(Location, Vec<Listed>)>,
        wanted: Wanted<'_>,
    ) -> Result<Self> {
        let endings = Endings(format.endings());
        let (mut shards, mut starts, mut folder) = (Vec::new(), vec![0], None);
        let mut has_card = false;
        // Beside an index or a folder of its own folder, a manifest is only a match of `set/*`.
        let is_meant = |manifest: &Location| {
            !named.iter().any(|other| {
                other.parent() == manifest.parent()
                    && (other.file_name().ends_with(INDEX_SUFFIX) || endings.is_folder(other))
            })
        };
        for (location, &argument) in named.iter().zip(&arguments) {
            let (start, name) = (shards.len(), location.file_name());
            if endings.is_folder(location) || name == MANIFEST && is_meant(location) {
                let known = first_folder.take_if(|(folder, _)| folder == location);
                let files = known.map_or_else(|| files_in(location), |(_, files)| Ok(files))?;
                let card = location.join(card::CARD);
                has_card = files.iter().any(|file| file.location == card);
                shards.extend(shards_among(files, location, endings)?);
                if has_card && named.len() > 1 && wanted != Wanted::Everything {
                    card::check_beside_others(location, &shards[start..])?;
                }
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
        format.select(&mut shards, wanted.name().filter(|&split| is_whole && split != ALL))?;
        if shards.is_empty() {
            let first = named.first().map(Location::to_string).unwrap_or_default();
            return Err(Error::new(format!("there is no shard in [{first}]")));
        }
        if !is_whole {
            folder = Location::common_folder(shards.iter().map(Listed::location))?;
        }
        let own = match &folder {
            Some(folder) if is_whole || format.files_are_records() => {
                format.splits(folder, &shards)?
            }
            _ => None,
        };
        for shard in
            shards.iter_mut().filter(|it| own.is_none() && (!is_whole || it.name.is_empty()))
        {
            shard.name = shard.location.name_in(folder.as_ref())?;
        }
        let on_web = |it: &Location| matches!(it, Location::Url(url) if !url.can_list());
        let listing = Self {
            is_complete: shards.len() == found,
            listed: named.into_iter().filter(|it| !on_web(it) && endings.is_folder(it)).collect(),
            markers: markers.into_iter().map(|(at, folder)| (starts[at], folder)).collect(),
            ..Self::of(format, shards, folder)
        };
        match own {
            Some(splits) => listing.with_own_splits(splits, wanted),
            None if is_whole && has_card && wanted != Wanted::Everything => {
                listing.with_card(wanted)
            }
            None => listing.with_named_splits(wanted, is_whole),
        }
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_read_the_shards_of_a_marked_folder_twice() {
        let at = |name: &str| Location::new(format!("s3://bucket/{name}")).unwrap();
        let shards = ["a/0.tar", "a/1.tar", "b/0.tar", "c/0.tar"].map(|name| Listed::at(at(name)));
        let format: Arc<dyn Format> = Arc::new(crate::Tar::default());
        let markers = vec![(0, at("a/")), (3, at("c/"))];
        let listing = Listing { markers, ..Listing::of(&format, shards.into(), None) };
        assert_eq!(listing.with_marked_folders(), [0, 1, 0, 1, 2, 3, 3]);
    }
}
