//! Opening and indexing many shards at once.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Instant;

use feedline_core::{Error, Result};
use feedline_loader::{Info, parallel_map};
use feedline_storage::{redact, warn};

use crate::columns::Columns;
use crate::file_set::FileSet;
use crate::format::{Format, Listed};
use crate::listing::repeats::{self, Repeats};
use crate::listing::splits::ALL;
use crate::listing::{Listing, Wanted};
use crate::read::files::Files;
use crate::report::{IndexReport, report};
use crate::scanner::{Event, Records};
use crate::schema::Schema;
use crate::shard::{Origin, Shard, in_file};
use crate::slice::Slice;
use crate::webdataset::Tar;
use crate::{access, images, indexing, renew, warnings};

/// Opening is mostly waiting for a disk or a store, so it takes more threads than there may be cores.
const DISK_THREADS: usize = 8;
const STORE_THREADS: usize = 32;

/// What version 1 of the order read, and why, if that was not these shards.
type Misread = Option<(Info, String)>;
type Opened = (Arc<dyn Format>, Vec<Shard>, Misread);

pub(crate) fn threads(remote: bool) -> usize {
    let least = if remote { STORE_THREADS } else { DISK_THREADS };
    std::thread::available_parallelism().map_or(least, |it| it.get().clamp(least, 64))
}

/// The names of shards, to be opened or indexed.
///
/// A name is a file, a folder, a glob, a brace pattern or a manifest, as a path or a URL. A folder
/// stands for the format's files in it and its subfolders, in name order. An unfinished download
/// among them is an error, and a shard that is there twice is read once.
#[must_use]
pub struct Shards<'a> {
    pub(crate) names: Vec<PathBuf>,
    pub(crate) formats: Vec<Arc<dyn Format>>,
    pub(crate) split: Option<String>,
    pub(crate) columns: Columns,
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
            columns: Columns::default(),
            keep_indexes: false,
            progress: Box::new(|_, _| ()),
        }
    }

    /// Their format.
    pub fn format(self, format: impl Format) -> Self {
        self.any_format(vec![Arc::new(format)])
    }

    /// Formats to choose from by the files' endings. The first is taken if no file has any.
    pub fn any_format(self, formats: Vec<Arc<dyn Format>>) -> Self {
        if formats.is_empty() { self } else { Self { formats, ..self } }
    }

    /// A split such as `validation`, or TFDS's slices such as `train[:10%]+validation`. The default
    /// is `train`, and `all` is every split.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// The only fields that will be decoded, so that a format of columns need not read the others.
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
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
        let threads = threads(listed.iter().any(|one| one.location.is_remote()));
        parallel_map(listed, threads, |one| {
            work(one).inspect(|_| {
                (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len() as u64)
            })
        })
    }

    /// Opens the shards. One with no index, or a stale one, is scanned. Nothing is written.
    pub fn open(&self) -> Result<FileSet> {
        let schema = Schema::new(self.columns.clone());
        let (format, mut shards, misread) = match self.split.as_deref() {
            Some(text) => self.open_slices(text, &schema)?,
            None => self.open_split(Wanted::Default, &schema)?,
        };
        if access::is_by_groups(&shards) {
            let unread: Vec<&Shard> = shards
                .iter()
                .filter(|it| it.summary.groups.is_some() && it.records().is_none())
                .collect();
            parallel_map(&unread, threads(unread.iter().any(|it| it.blob.is_remote())), |shard| {
                let groups = shard.groups()?;
                schema.check(&shard.blob, &groups)?;
                shard.scanned.get_or_init(|| Box::new(Records::Groups(groups)));
                Ok(())
            })?;
        } else {
            shards
                .iter_mut()
                .filter(|it| it.summary.groups.is_some())
                .for_each(|it| _ = it.scanned.take());
        }
        Ok(FileSet::new(Files::new(format, shards, schema), misread))
    }

    fn open_slices(&self, text: &str, schema: &Schema) -> Result<Opened> {
        let slices = Slice::parse_all(text)?;
        let mut opened = Vec::new();
        for slice in &slices {
            let (format, mut shards, misread) =
                self.open_split(Wanted::Named(slice.split), schema)?;
            if slices.len() == 1 && slice.is_whole() {
                return Ok((format, shards, misread));
            }
            let total = shards.iter().map(|it| it.part().samples()).fold(0, u64::saturating_add);
            let (wanted, mut start) = (slice.range(total), 0u64);
            shards.retain_mut(|shard| {
                let (first, samples) = (start, shard.part().samples());
                start = start.saturating_add(samples);
                let within = |place: u64| place.saturating_sub(first).min(samples);
                let kept = within(wanted.start)..within(wanted.end);
                (!kept.is_empty()).then(|| shard.keep_samples(kept)).is_some()
            });
            opened.push((format, shards, total));
        }
        let (format, total) = (Arc::clone(&opened[0].0), opened[0].2);
        let shards: Vec<Shard> = opened.into_iter().flat_map(|(_, shards, _)| shards).collect();
        if shards.is_empty() {
            let split = slices[0].split;
            return Err(Error::new(format!("{text} holds no samples; {split} has {total}")));
        }
        Ok((format, shards, None))
    }

    fn open_split(&self, wanted: Wanted<'_>, schema: &Schema) -> Result<Opened> {
        let (started, said) = (Instant::now(), Once::new());
        let mut listing = Listing::new(&self.names, &self.formats, wanted)?;
        listing.consult_manifest()?;
        let (format, metadata) = (Arc::clone(&listing.format), AtomicU64::new(0));
        let open = |listed: &Listed| {
            // Before the scan, which may take hours.
            let mut listener = |event: Event<'_>| {
                if matches!(event, Event::Streaming) && listed.location.is_remote() {
                    said.call_once(|| warn(format_args!(
                        "{} has no index, so every rank downloads it, and each other such shard, before its first step; `feedline index` saves that",
                        listed.location
                    )));
                }
            };
            let (mut shard, origin) = Shard::open(&format, listed, &mut listener)?;
            if let Some(Records::Groups(groups)) = shard.records() {
                schema.check(&shard.blob, groups)?;
                let held = metadata.fetch_add(groups.metadata_bytes, Ordering::Relaxed);
                if listing.shards.len() > access::MAX_FILES_BY_GROUPS
                    || held > access::MAX_METADATA_BYTES
                {
                    shard.scanned.take();
                }
            }
            if let (Wanted::Named(split), None) = (wanted, &listing.split)
                && split != ALL
                && let Some(rows) =
                    format.split(&listed.location.file_name(), shard.summary.records(), split)
            {
                shard.rows = rows.map_err(|error| in_file(&shard.blob, error))?;
            }
            exclude(&mut shard, &listed.excluded)?;
            Ok((shard, origin))
        };
        let (shards, origins): (Vec<Shard>, Vec<Origin>) =
            self.each(&listing.shards, open)?.into_iter().unzip();
        let repeats = repeats::find(&listing, &|number| &shards[number].summary)?;
        if let Some(warning) = repeats::warning(&repeats, &listing.shards) {
            warn(warning);
        }
        let misread = match &listing.read_together {
            Some(all) => self.read_together(&format, all, &shards),
            None => read_twice(&listing, &repeats, &shards),
        };
        drop(listing);
        let (shards, origins) =
            (repeats::remove(&repeats, shards), repeats::remove(&repeats, origins));
        warnings::warn_of(&shards, &origins, started.elapsed())?;
        Ok((format, shards, misread))
    }

    /// What version 1 of the order read, and why, if that was `all` and not only these `shards`.
    fn read_together(&self, format: &Arc<dyn Format>, all: &[Listed], shards: &[Shard]) -> Misread {
        let own: HashMap<&str, &Shard> = shards.iter().map(|it| (&*it.name, it)).collect();
        let others = self.each(all, |listed| match own.contains_key(&*listed.name) {
            true => Ok(None),
            false => Shard::open(format, listed, &mut |_| ()).map(|(shard, _)| Some(shard)),
        });
        // If another split cannot be opened, version 1 could not read the folder either.
        let others = others.ok()?;
        let each = all.iter().zip(&others).map(|(listed, other)| match other {
            Some(other) => other.part_without_links(),
            None => own[&*listed.name].part_without_links(),
        });
        Some((format.describe(&each.collect::<Vec<_>>()), "it read all splits as one".into()))
    }

    /// Reads every shard, and stores an index with its samples' checksums beside it as `NAME.fidx`.
    /// Their summaries go into `feedline.manifest`, in the folder that the samples' keys start from.
    pub fn index(&self) -> Result<IndexReport> {
        let slices = self.split.as_deref().map(Slice::parse_all).transpose()?.unwrap_or_default();
        let wanted = match &slices[..] {
            [only] => Wanted::Named(only.split),
            _ => Wanted::Everything,
        };
        let mut listing = Listing::new(&self.names, &self.formats, wanted)?;
        if let Some(folder) = listing.folder.as_ref().filter(|_| listing.format.files_are_records())
        {
            let checksum = |class: &Listed| images::checksums(class, self.keep_indexes);
            return images::store_index(
                folder,
                &listing.shards,
                self.each(&listing.shards, checksum)?,
            );
        }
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
fn read_twice(listing: &Listing, repeats: &Repeats, shards: &[Shard]) -> Misread {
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

pub(crate) fn exclude(shard: &mut Shard, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    if shard.summary.is_table || shard.summary.groups.is_some() {
        return Err(in_file(&shard.blob, Error::new("single rows of a table cannot be excluded")));
    }
    let found = shard.find(&keys.iter().map(String::as_str).collect::<Vec<_>>())?;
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
