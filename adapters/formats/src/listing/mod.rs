//! From what the user named to a list of shards.

mod detect;
pub(crate) mod energon;
mod folder;
mod named;
pub(crate) mod names;
pub(crate) mod repeats;
pub(crate) mod splits;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::{Expanded, Location, warn};

use self::detect::detect;
use self::folder::{files_in, shards_among};
use self::named::Named;
use self::names::{BESIDE, Endings, ends_with};
use self::splits::{ALL, TRAIN};
use crate::format::{Format, Listed, Splits};
use crate::index::manifest::{MANIFEST, Manifest};
use crate::index::summary::{INDEX_SUFFIX, Summary};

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

/// Which split to list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wanted<'a> {
    Named(&'a str),
    /// `train`, with a warning if there are others.
    Default,
    /// Every file, to be indexed.
    Everything,
}

impl<'a> Wanted<'a> {
    fn name(self) -> Option<&'a str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Default => Some(TRAIN),
            Self::Everything => None,
        }
    }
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
            if format.is_none() && formats.len() > 1 {
                shards_among(files.clone(), folder, Endings(usual.endings())).map_err(|error| {
                    let names: Vec<&str> = formats.iter().map(|it| it.name()).collect();
                    match error.to_string().contains("holds no") {
                        true => error.cure(format!(
                            "nor does it hold data in another format; `format` names one of: {}",
                            names.join(", ")
                        )),
                        false => error,
                    }
                })?;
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
            None => listing.with_named_splits(wanted, is_whole),
        }
    }

    /// Takes its shards from the splits that the format's metadata lists.
    fn with_own_splits(mut self, splits: Splits, wanted: Wanted<'_>) -> Result<Self> {
        (self.is_split, self.is_complete) = (true, false);
        self.choose(splits, wanted, |splits| splits.into_values().flatten().collect())?;
        for shard in self.shards.iter_mut().filter(|shard| shard.name.is_empty()) {
            shard.name = shard.location.name_in(self.folder.as_ref())?;
        }
        Ok(self)
    }

    /// Keeps the shards whose names show that they are of the wanted split.
    fn with_named_splits(mut self, wanted: Wanted<'_>, is_whole: bool) -> Result<Self> {
        if self.format.split("", 0, TRAIN).is_some() {
            return Ok(self);
        }
        let (all, is_tar) = (std::mem::take(&mut self.shards), self.format.name() == "webdataset");
        let mut splits = splits::group(&all);
        // Version 1 of the order took all tar shards. That stays, unless it plainly mixed splits.
        if is_tar && wanted == Wanted::Default && splits.len() > 1 {
            let names = splits::of_each(&all);
            match is_whole && splits.contains_key(TRAIN) && names.iter().all(Option::is_some) {
                true => self.read_together = Some(all.clone()),
                false => splits = Splits::from([(TRAIN.into(), all.clone())]),
            }
        }
        // One file is whatever split its user takes it for.
        if let (1, Wanted::Named(TRAIN), false) = (splits.len(), wanted, is_whole) {
            splits = Splits::from([(TRAIN.into(), all.clone())]);
        }
        let found = all.len();
        self.choose(splits, wanted, |_| all)?;
        self.is_complete &= self.shards.len() == found;
        if is_whole && !is_tar {
            splits::check_series(&self.shards)?;
        }
        Ok(self)
    }

    /// Takes the wanted one of `splits`, or what `all` makes of them.
    fn choose(
        &mut self,
        mut splits: Splits,
        wanted: Wanted<'_>,
        all: impl FnOnce(Splits) -> Vec<Listed>,
    ) -> Result<()> {
        self.splits = splits.keys().cloned().collect();
        let first = splits.values().flatten().next().map(|file| &file.location);
        let place =
            match self.folder.as_ref().filter(|_| splits.values().flatten().nth(1).is_some()) {
                Some(folder) => folder.to_string(),
                None => first.or(self.folder.as_ref()).map(Location::to_string).unwrap_or_default(),
            };
        let named = match wanted {
            Wanted::Named(name) if name != ALL || splits.contains_key(ALL) => Some(name),
            Wanted::Default => None,
            _ => {
                (self.split, self.shards) = (Some(ALL.into()), all(splits));
                return Ok(());
            }
        };
        let name = splits::choose(&self.splits, named).map_err(|error| error.context(&place))?;
        if self.splits.len() > 1 {
            // The other splits' shards stay in the manifest.
            self.listed.clear();
            if named.is_none() {
                let all = self.splits.join(", ");
                warn(format_args!(
                    "{place} has the splits {all} and none is named, so {name} is used"
                ));
            }
        }
        (self.split, self.shards) = (Some(name.into()), splits.remove(name).unwrap_or_default());
        self.others = splits;
        match self.shards.is_empty() {
            true => Err(Error::new(format!("{place}: the split {name} has no file"))),
            false => Ok(()),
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

    /// Takes remote shards' summaries from the nearest manifest. It never decides which shards there
    /// are, so that one that was added later is not left out.
    pub(crate) fn consult_manifest(&mut self) -> Result<()> {
        let remote = self.folder.clone().filter(Location::is_remote);
        for folder in std::iter::successors(remote, Location::parent).take(MANIFEST_FOLDERS) {
            if self.shards.iter().all(|shard| shard.summary.is_some() || shard.members.is_some()) {
                break;
            }
            let Some(manifest) = Manifest::find(&folder)? else { continue };
            if self.listed.contains(&folder) && self.is_complete {
                manifest.check_no_splits(&folder)?;
                self.check_complete(&folder, &manifest)?;
            }
            for shard in self.shards.iter_mut().filter(|shard| shard.summary.is_none()) {
                let summary = manifest.shards.get(&shard.location.name_in(Some(&folder))?).copied();
                let fits = |it: &Summary| shard.size.is_none_or(|size| size == it.file_bytes);
                shard.summary = summary.filter(fits).map(Box::new);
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
        let format: Arc<dyn Format> = Arc::new(crate::Tar::default());
        let markers = vec![(0, at("a/")), (3, at("c/"))];
        let listing = Listing { markers, ..Listing::of(&format, shards.into(), None) };
        assert_eq!(listing.with_marked_folders(), [0, 1, 0, 1, 2, 3, 3]);
    }
}
