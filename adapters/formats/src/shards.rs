//! Opening and indexing many shards at once.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use feedline_core::{Error, Result};
use feedline_loader::{Info, parallel_map, warn};
use feedline_storage::{Location, redact};

use crate::index::INDEX_SUFFIX;
use crate::listing::{Listed, Listing, is_folder};
use crate::manifest::MANIFEST;
use crate::named::Named;
use crate::repeats::{self, Repeats};
use crate::report::{left_out, odd_shards, report, zero_tails};
use crate::scan::{LinkMode, Scan};
use crate::shard::{Origin, Shard, Stored};
use crate::{IndexReport, WebDataset, energon, info, renew};

/// Opening is mostly waiting for a disk or a store, so it takes more threads than there may be cores.
const DISK_THREADS: usize = 8;
const STORE_THREADS: usize = 32;
/// A scan this long is worth telling the user about indexes.
const SLOW_SCAN: Duration = Duration::from_secs(2);
/// Opening more remote shards than this one by one is worth telling the user about a manifest.
const MANY_SHARDS: usize = 64;

/// The names of shards, to be opened or indexed.
///
/// A name is a file, a folder, a glob, a brace pattern or a manifest, as a path or a URL. A folder
/// stands for the `.tar`, `.tar.gz` and `.tgz` files in it and its subfolders, in name order. An
/// unfinished download among them is an error, and a shard that is there twice is read once.
#[must_use]
pub struct Shards<'a> {
    names: Vec<PathBuf>,
    split: Option<String>,
    keep_indexes: bool,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl<'a> Shards<'a> {
    /// The shards with these names, in this order.
    pub fn new<P: AsRef<Path>>(names: impl AsRef<[P]>) -> Self {
        let names = names.as_ref().iter().map(|name| name.as_ref().into()).collect();
        Self { names, split: None, keep_indexes: false, progress: Box::new(|_, _| ()) }
    }

    /// A split of a folder that Energon has prepared, such as `val`. The default is `train`.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Makes [`Shards::index`] read only the shards that have no index, or a stale one.
    pub fn keep_indexes(self) -> Self {
        Self { keep_indexes: true, ..self }
    }

    /// Calls `progress` with the number of shards done, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    fn list(&self, default_split: Option<&str>) -> Result<Listing> {
        let expanded = Named::new(&self.names)?;
        let named = &expanded.locations;
        let split = self.split.as_deref().or(default_split);
        if let ([folder], Some(split)) = (&named[..], split)
            && is_folder(folder)
            && let Some(file) = energon::split_file(folder)?
        {
            if self.split.is_none() {
                warn(format_args!("{folder} has splits and none is named, so {split} is used"));
            }
            return energon::list(folder, file, split);
        }
        if let Some((split, first)) = self.split.as_ref().zip(named.first()) {
            return Err(Error::new(format!("{first} has no split {split}")).cure(
                "splits are those of one folder that Energon has prepared, in its .nv-meta/split.yaml",
            ));
        }
        let mut folders =
            named.iter().filter(|it| default_split.is_some() && named.len() > 1 && is_folder(it));
        folders.try_for_each(|folder| match energon::split_file(folder)? {
            Some(_) => {
                Err(Error::new(format!("{folder} has splits, which would be read together"))
                    .cure("name it alone, or make it a source of its own in a pipeline file"))
            }
            None => Ok(()),
        })?;
        Listing::new(expanded)
    }

    fn each<R: Send>(
        &self,
        listed: &[Listed],
        work: impl Fn(&Listed) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let done = AtomicU64::new(0);
        let remote = listed.iter().any(|one| matches!(one.location, Location::Url(_)));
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
    pub fn open(&self) -> Result<WebDataset> {
        let (started, said) = (Instant::now(), Once::new());
        let mut listing = self.list(Some("train"))?;
        listing.consult_manifest()?;
        // Before the scan, which may take hours.
        let before_scan = |file: &Stored| {
            if let Stored::Remote(object) = file {
                said.call_once(|| {
                    warn(format_args!(
                        "{} has no index, so every rank downloads it, and each other such shard, before its first step; `feedline index` saves that",
                        object.url()
                    ));
                });
            }
        };
        let opened = self.each(&listing.shards, |listed| {
            let (mut shard, origin) = Shard::open(listed, before_scan)?;
            exclude(&mut shard, &listed.excluded)?;
            Ok((shard, origin))
        })?;
        let (shards, origins): (Vec<Shard>, Vec<Origin>) = opened.into_iter().unzip();
        let summaries: Vec<_> = shards.iter().map(|shard| shard.summary).collect();
        let repeats = repeats::find(&listing, &summaries)?;
        repeats::warning(&repeats, &listing.shards).into_iter().for_each(warn);
        let read_twice = read_twice(&listing, &repeats, &shards);
        drop((listing, summaries));
        let (shards, origins) =
            (repeats::remove(&repeats, shards), repeats::remove(&repeats, origins));
        warn_of_names_given_twice(&shards);
        warn_of_costs(&shards, &origins, started.elapsed());
        warn_of_left_out(&shards)?;
        zero_tails(shards.iter().map(|shard| (&*shard.name, &shard.summary)))
            .into_iter()
            .for_each(warn);
        Ok(WebDataset::new(shards, read_twice))
    }

    /// Checks every shard's headers, and stores an index beside each as `NAME.fidx`. Their
    /// summaries go into `feedline.manifest`, in the folder that the samples' keys start from.
    pub fn index(&self) -> Result<IndexReport> {
        let mut listing = self.list(None)?;
        let scans = self.each(&listing.shards, |Listed { location, size, .. }| {
            let file = Stored::new(location, *size);
            if self.keep_indexes
                && let Ok(summary) = file.indexed(true)?
            {
                return Ok(Scan { summary, ..Scan::default() });
            }
            let mut scan = file.scan(|_| ())?;
            let entries = std::mem::take(&mut scan.entries).into_iter();
            let bytes =
                scan.summary.to_bytes().into_iter().chain(entries.flat_map(|it| it.to_bytes()));
            location.with_ending(INDEX_SUFFIX).write(bytes.collect())?;
            Ok(scan)
        })?;
        let summaries: Vec<_> = scans.iter().map(|scan| scan.summary).collect();
        // A web server shows no links, so the manifest must have each shard once.
        let repeats = repeats::find(&listing, &summaries)?;
        let warning = repeats::warning(&repeats, &listing.shards);
        listing.shards = repeats::remove(&repeats, listing.shards);
        let manifest = renew::manifests(&listing, &repeats::remove(&repeats, summaries))?;
        let mut report = report(&listing.shards, &repeats::remove(&repeats, scans), manifest);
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
    Some((info::without_links(numbers.into_iter().map(|number| &shards[number])), fault))
}

fn warn_of_names_given_twice(shards: &[Shard]) {
    let mut seen = HashSet::new();
    if let Some(again) = shards.iter().find(|shard| !seen.insert(&shard.name)) {
        let again = again.file.location();
        warn(format_args!("{again} is named more than once, so its samples come more often"));
    }
}

fn warn_of_costs(shards: &[Shard], origins: &[Origin], took: Duration) {
    let mut unused = origins.iter().filter_map(|origin| match origin {
        Origin::Rescan(why) => Some(why),
        _ => None,
    });
    if let Some(why) = unused.next() {
        let (count, all) = (1 + unused.count(), shards.len());
        warn(format_args!(
            "{why}; {count} of {all} indexes were not used, and `feedline index` renews them"
        ));
    }
    let count = |wanted: fn(&Stored, &Origin) -> bool| {
        shards.iter().zip(origins).filter(|(shard, origin)| wanted(&shard.file, origin)).count()
    };
    let scanned = count(|file, origin| matches!((file, origin), (Stored::Local(_), Origin::Scan)));
    if scanned > 0 && took > SLOW_SCAN {
        warn(format_args!(
            "scanning {scanned} shards with no index took {took:.1?}; `feedline index` saves that"
        ));
    }
    let asked = count(|file, origin| matches!((file, origin), (Stored::Remote(_), Origin::Index)));
    let remote = shards.iter().filter(|shard| matches!(shard.file, Stored::Remote(_)));
    let scattered = odd_shards(
        "remote shards whose samples' members are not adjacent, which take many small requests",
        remote.map(|shard| (&*shard.name, &shard.summary)),
        |summary| summary.is_scattered() && !summary.gzip,
    );
    scattered.into_iter().for_each(warn);
    if asked > MANY_SHARDS {
        warn(format_args!(
            "{asked} shards are in no {MANIFEST}, so each took requests to open; `feedline index --keep-indexes` writes one"
        ));
    }
}

fn warn_of_left_out(shards: &[Shard]) -> Result<()> {
    let Some(first) = shards.iter().find(|shard| shard.summary.left_out > 0) else { return Ok(()) };
    let example = match first.file {
        Stored::Local(_) => first.file.scan(|_| ())?.left_out.unwrap_or_default(),
        Stored::Remote(_) => "`feedline index` names one".into(),
    };
    let count = shards.iter().fold(0u64, |sum, shard| sum.saturating_add(shard.summary.left_out));
    warn(left_out(count, &first.name, &example));
    Ok(())
}

fn exclude(shard: &mut Shard, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let found = shard.find(&keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (_, key) in
        keys.iter().enumerate().filter(|(place, _)| found.iter().all(|one| one.1 != *place))
    {
        warn(format_args!("{} has no sample {key} to exclude", shard.file.location()));
    }
    shard.excluded = found.into_iter().map(|(number, _)| number).collect();
    if shard.summary.link_count() > 0 {
        let mut number = 0;
        shard.file.scan_with(LinkMode::LeaveOut, |key| {
            if keys.iter().any(|excluded| *excluded == String::from_utf8_lossy(key)) {
                shard.excluded_without_links.push(number);
            }
            number += 1;
        })?;
    }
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
