//! Opening and indexing many shards at once.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Instant;

use feedline_core::{Error, Result};
use feedline_loader::{Info, parallel_map};
use feedline_storage::{redact, warn};

use crate::file_set::FileSet;
use crate::format::Format;
use crate::listing::Listing;
use crate::listing::listed::Listed;
use crate::listing::repeats::{self, Repeats};
use crate::read::files::Files;
use crate::report::{IndexReport, report};
use crate::scanner::Event;
use crate::shard::{Origin, Shard, in_file};
use crate::webdataset::Tar;
use crate::{indexing, renew, warnings};

/// Opening is mostly waiting for a disk or a store, so it takes more threads than there may be cores.
const DISK_THREADS: usize = 8;
const STORE_THREADS: usize = 32;

/// The names of shards, to be opened or indexed.
///
/// A name is a file, a folder, a glob, a brace pattern or a manifest, as a path or a URL. A folder
/// stands for the format's files in it and its subfolders, in name order. An unfinished download
/// among them is an error, and a shard that is there twice is read once.
#[must_use]
pub struct Shards<'a> {
    names: Vec<PathBuf>,
    formats: Vec<Arc<dyn Format>>,
    split: Option<String>,
    keep_indexes: bool,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl<'a> Shards<'a> {
    /// The shards with these names, in this order. By default they are tar files.
    pub fn new<P: AsRef<Path>>(names: impl AsRef<[P]>) -> Self {
        Self {
            names: names.as_ref().iter().map(|name| name.as_ref().into()).collect(),
            formats: vec![Arc::new(Tar::default())],
            split: None,
            keep_indexes: false,
            progress: Box::new(|_, _| ()),
        }
    }

    /// Their format.
    pub fn format(self, format: impl Format) -> Self {
        self.any_format(vec![Arc::new(format)])
    }

    /// Formats to choose from by the files' endings. The first is taken if any file has its endings,
    /// or if none has another's.
    pub fn any_format(self, formats: Vec<Arc<dyn Format>>) -> Self {
        if formats.is_empty() { self } else { Self { formats, ..self } }
    }

    /// A split, such as `val`: of a folder that Energon has prepared, or one that the format knows.
    /// A folder with splits gives `train` by default.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Makes [`Shards::index`] read only the shards that have no index, a stale one, or one with no
    /// checksums.
    pub fn keep_indexes(self) -> Self {
        Self { keep_indexes: true, ..self }
    }

    /// Calls `progress` with the number of shards done, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    fn each<R: Send>(
        &self,
        listed: &[Listed],
        work: impl Fn(&Listed) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let done = AtomicU64::new(0);
        let remote = listed.iter().any(|one| one.location.is_remote());
        let least = if remote { STORE_THREADS } else { DISK_THREADS };
        let threads =
            std::thread::available_parallelism().map_or(least, |it| it.get().clamp(least, 64));
        parallel_map(listed, threads, |one| {
            work(one).inspect(|_| {
                (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len() as u64)
            })
        })
    }

    /// Opens the shards. One with no index, or a stale one, is scanned. Nothing is written.
    pub fn open(&self) -> Result<FileSet> {
        let (started, said) = (Instant::now(), Once::new());
        let mut listing =
            Listing::new(&self.names, &self.formats, self.split.as_deref(), Some("train"))?;
        listing.consult_manifest()?;
        let format = Arc::clone(&listing.format);
        let opened = self.each(&listing.shards, |listed| {
            // Before the scan, which may take hours.
            let mut listener = |event: Event<'_>| {
                if matches!(event, Event::Streaming) && listed.location.is_remote() {
                    said.call_once(|| warn(format_args!(
                        "{} has no index, so every rank downloads it, and each other such shard, before its first step; `feedline index` saves that",
                        listed.location
                    )));
                }
            };
            let (mut shard, origin) = Shard::open(&*format, listed, &mut listener)?;
            if let Some(split) = self.split.as_ref().filter(|_| !listing.is_split) {
                let rows = format.split(&listed.location.file_name(), shard.summary.records(), split);
                shard.rows = rows.map_err(|error| in_file(&shard.blob, error))?;
            }
            exclude(&*format, &mut shard, &listed.excluded)?;
            Ok((shard, origin))
        })?;
        let (shards, origins): (Vec<Shard>, Vec<Origin>) = opened.into_iter().unzip();
        let repeats = repeats::find(&listing, &|number| &shards[number].summary)?;
        if let Some(warning) = repeats::warning(&repeats, &listing.shards) {
            warn(warning);
        }
        let read_twice = read_twice(&listing, &repeats, &shards);
        drop(listing);
        let (shards, origins) =
            (repeats::remove(&repeats, shards), repeats::remove(&repeats, origins));
        warnings::warn_of(&*format, &shards, &origins, started.elapsed())?;
        Ok(FileSet::new(Files::new(format, shards), read_twice))
    }

    /// Reads every shard, and stores an index with its samples' checksums beside it as `NAME.fidx`.
    /// Their summaries go into `feedline.manifest`, in the folder that the samples' keys start from.
    pub fn index(&self) -> Result<IndexReport> {
        let mut listing = Listing::new(&self.names, &self.formats, self.split.as_deref(), None)?;
        let index = |listed: &Listed| indexing::index(&listing.format, listed, self.keep_indexes);
        let indexed = self.each(&listing.shards, index)?;
        // A web server shows no links, so the manifest must have each shard once.
        let repeats = repeats::find(&listing, &|number| &indexed[number].summary)?;
        let warning = repeats::warning(&repeats, &listing.shards);
        listing.shards = repeats::remove(&repeats, listing.shards);
        let indexed = repeats::remove(&repeats, indexed);
        let summaries: Vec<_> = indexed.iter().map(|one| one.summary).collect();
        let manifest = renew::manifests(&listing, &summaries)?;
        let mut report = report(&listing.shards, &indexed, manifest);
        report.warnings.extend(warning);
        Ok(report)
    }
}

/// What version 1 of the order read, and why, if that was some shards twice.
fn read_twice(listing: &Listing, repeats: &Repeats, shards: &[Shard]) -> Option<(Info, String)> {
    let numbers = listing.with_marked_folders();
    let fault = match repeats::example(repeats, &listing.shards) {
        Some((repeat, original)) if repeat == original => format!("it read {repeat} twice"),
        Some((repeat, original)) => format!("it read {repeat} as well as {original}"),
        None if numbers.len() > shards.len() => "it read a folder with a marker twice".into(),
        None => return None,
    };
    let parts: Vec<_> = numbers.into_iter().map(|at| shards[at].part_without_links()).collect();
    let then = listing.format.describe(&parts);
    Some((then.misread().map_or_else(|| then.clone(), |(earlier, _)| earlier.clone()), fault))
}

fn exclude(format: &dyn Format, shard: &mut Shard, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    if shard.summary.is_table {
        return Err(in_file(&shard.blob, Error::new("single rows of a table cannot be excluded")));
    }
    let found = shard.find(format, &keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (place, key) in keys.iter().enumerate() {
        if found.iter().all(|one| one.1 != place) {
            warn(format_args!("{} has no sample {key} to exclude", shard.blob.location()));
        }
    }
    shard.excluded = found.into_iter().map(|(record, _)| record).collect();
    Ok(())
}

impl fmt::Debug for Shards<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shards")
            .field("names", &format_args!("{}", redact(&format!("{:?}", self.names))))
            .field("split", &self.split)
            .finish_non_exhaustive()
    }
}
