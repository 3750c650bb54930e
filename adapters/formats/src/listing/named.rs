//! The files and folders that the user's names stand for, less the side files that a glob matches.

use std::collections::HashSet;
use std::path::PathBuf;

use feedline_core::Result;
use feedline_storage::{Expanded, Glob, Location};

use super::names::{BESIDE, Endings, FileKind, ends_with};

#[derive(Debug, Default)]
pub(crate) struct Named {
    pub(crate) locations: Vec<Location>,
    /// For each location, the number of the name or the glob that it came from.
    pub(crate) arguments: Vec<usize>,
    /// The folder markers that globs matched, each with the number of locations before it.
    pub(crate) markers: Vec<(usize, Location)>,
}

impl Named {
    pub(crate) fn new(expanded: Vec<Expanded>, endings: Endings<'_>) -> Result<Self> {
        // A shell expands a glob that is not quoted, so a shard's side files may be named with it.
        let shards: HashSet<PathBuf> = (expanded.iter())
            .filter_map(|it| match it {
                Expanded::Name(file) if endings.kind_at(file) == FileKind::Shard => {
                    shared_start(file)
                }
                _ => None,
            })
            .collect();
        let is_beside_shard = |file: &Location| {
            is_side_file(file, endings)
                && shared_start(file).is_some_and(|start| shards.contains(&start))
        };

        let mut named = Self::default();
        for (argument, expanded) in expanded.into_iter().enumerate() {
            match expanded {
                Expanded::Name(file) if is_beside_shard(&file) => {}
                Expanded::Name(file) => {
                    if !shards.is_empty()
                        && matches!(endings.kind_at(&file), FileKind::Unfinished(_))
                    {
                        endings.check(&endings.kind_at(&file), &file)?;
                    }
                    named.locations.push(file);
                }
                Expanded::Glob(glob) => named.add_glob(*glob, endings)?,
            }
            named.arguments.resize(named.locations.len(), argument);
        }
        Ok(named)
    }

    fn add_glob(&mut self, glob: Glob, endings: Endings<'_>) -> Result<()> {
        check_glob(&glob, endings)?;
        let mut places = Vec::new();
        for file in glob.matches {
            places.push(self.locations.len());
            self.locations.extend((!is_side_file(&file, endings)).then_some(file));
        }
        places.push(self.locations.len());
        self.markers.extend(glob.markers.into_iter().map(|(at, folder)| (places[at], folder)));
        Ok(())
    }
}

/// Indexes and manifests are kept, since they show the listing whether a manifest was meant.
fn is_side_file(file: &Location, endings: Endings<'_>) -> bool {
    let name = file.file_name();
    !ends_with(&name, &BESIDE) && !name.starts_with('.') && endings.kind_at(file) == FileKind::Side
}

/// `set/a` for each of `set/a.tar`, `set/a.tar.md5` and `set/a_stats.json`, on a disk.
fn shared_start(file: &Location) -> Option<PathBuf> {
    let Location::Path(path) = file else { return None };
    Some(path.with_file_name(file.file_name().split('.').next()?.trim_end_matches("_stats")))
}

/// Refuses a match that cannot be read, and a download that will match once it is finished.
fn check_glob(glob: &Glob, endings: Endings<'_>) -> Result<()> {
    let shards = glob.matches.iter().filter(|file| endings.kind_at(file) == FileKind::Shard);
    // With no usual name among them, a glob such as `*.tar.v2` means what it matches.
    let has_shards = shards.clone().next().is_some();
    for file in &glob.matches {
        match endings.kind_at(file) {
            FileKind::Suffixed(_) if !has_shards => {}
            kind => endings.check(&kind, file)?,
        }
    }
    let will_match = |file: &&Location| match (endings.kind(&file.file_name()), file.parent()) {
        (FileKind::Unfinished(Some(name)) | FileKind::Suffixed(name), Some(folder)) => {
            glob.would_match(&folder.join(&name))
                && !glob.would_match(file)
                && endings.kind_at(file) != FileKind::Unknown
        }
        _ => false,
    };
    endings.check_none_missing(glob.candidates.iter().filter(will_match), shards)
}
