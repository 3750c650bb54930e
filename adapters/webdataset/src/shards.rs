//! Opening and indexing many shards at once.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use feedline_core::{Error, Result};
use feedline_loader::{file, parallel_map, warn};

use crate::listing::{self, Listed};
use crate::scan::{FieldSets, Scan};
use crate::shard::{Origin, Shard, index_path, scan_file};
use crate::{WebDataset, energon};

/// Opening is mostly waiting for the disk, so it takes more threads than there may be cores.
const THREADS: usize = 8;
/// A scan this long is worth telling the user about indexes.
const SLOW_SCAN: Duration = Duration::from_secs(2);
/// The most sets of fields that are reported, beside the usual one.
const MOST_FIELD_SETS: usize = 5;

/// The names of shards, to be opened or indexed.
///
/// A name is a file, a folder, a glob or a brace pattern. A folder stands for the `.tar`, `.tar.gz`
/// and `.tgz` files in it and its subfolders, in name order.
#[must_use]
pub struct Shards<'a> {
    names: Vec<PathBuf>,
    split: Option<String>,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

/// What [`Shards::index`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexReport {
    /// The number of shards.
    pub shards: u64,
    /// The number of samples.
    pub samples: u64,
    /// The size of the shards' files.
    pub bytes: u64,
    /// The fields that most samples have.
    pub fields: Vec<String>,
    /// What the user would want to know, such as samples with other fields.
    pub warnings: Vec<String>,
}

impl<'a> Shards<'a> {
    /// The shards with these names, in this order.
    pub fn new(names: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().into()).collect();
        Self { names, split: None, progress: Box::new(|_, _| ()) }
    }

    /// A split of a folder that Energon has prepared, such as `val`. The default is `train`.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Calls `progress` with the number of shards done, and the number of all.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    fn list(&self, default_split: Option<&str>) -> Result<Vec<Listed>> {
        let prepared = match &self.names[..] {
            [folder] => energon::split_file(folder).map(|file| (folder, file)),
            _ => None,
        };
        match (prepared, self.split.as_deref(), default_split) {
            (Some((folder, file)), Some(split), _) => energon::list(folder, &file, split),
            (Some((folder, file)), None, Some(split)) => {
                warn(format_args!(
                    "{} has splits and none is named, so {split} is used",
                    folder.display()
                ));
                energon::list(folder, &file, split)
            }
            (None, Some(split), _) => {
                let first =
                    self.names.first().map(|name| name.to_string_lossy()).unwrap_or_default();
                Err(Error::new(format!("{first} has no split {split}"))
                    .cure("splits are those of one folder that Energon has prepared, in its .nv-meta/split.yaml"))
            }
            (_, None, _) => listing::list(&self.names),
        }
    }

    fn each<R: Send>(
        &self,
        listed: &[Listed],
        work: impl Fn(&Listed) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let done = AtomicU64::new(0);
        let threads = std::thread::available_parallelism()
            .map_or(THREADS, |cores| cores.get().clamp(THREADS, 64));
        parallel_map(listed, threads, |one| {
            work(one).inspect(|_| {
                (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len() as u64)
            })
        })
    }

    /// Opens the shards. One with no index, or a stale one, is scanned. Nothing is written.
    pub fn open(&self) -> Result<WebDataset> {
        let started = Instant::now();
        let opened = self.each(&self.list(Some("train"))?, |listed| {
            let (mut shard, origin) = Shard::open(listed.name.clone(), &listed.path)?;
            exclude(&mut shard, &listed.excluded)?;
            Ok((shard, origin))
        })?;
        let (shards, origins): (Vec<Shard>, Vec<Origin>) = opened.into_iter().unzip();

        let mut unused = origins
            .iter()
            .filter_map(|origin| if let Origin::Rescan(why) = origin { Some(why) } else { None });
        if let Some(why) = unused.next() {
            let count = 1 + unused.count();
            warn(format_args!(
                "{why}; {count} of {} indexes were not used, and `feedline index` renews them",
                shards.len()
            ));
        }
        let scanned = origins.iter().filter(|origin| matches!(origin, Origin::Scan)).count();
        if scanned > 0 && started.elapsed() > SLOW_SCAN {
            let took = started.elapsed();
            warn(format_args!(
                "scanning {scanned} shards with no index took {took:.1?}; `feedline index` saves that"
            ));
        }
        if let Some(first) = shards.iter().find(|shard| shard.summary.left_out > 0) {
            let count: u64 = shards.iter().map(|shard| shard.summary.left_out).sum();
            let example = scan_file(&first.path, |_| ())?.left_out.unwrap_or_default();
            warn(left_out(count, &first.name, &example));
        }
        Ok(WebDataset::new(shards))
    }

    /// Checks every shard's headers, and stores an index beside each as `NAME.fidx`.
    pub fn index(&self) -> Result<IndexReport> {
        let listed = self.list(None)?;
        let scans = self.each(&listed, |Listed { path, .. }| {
            let mut scan = scan_file(path, |_| ())?;
            crate::gzip::check_size(path, &scan.summary)?;
            let entries = std::mem::take(&mut scan.entries);
            file::write(&index_path(path), |out| {
                out.write_all(&scan.summary.to_bytes())?;
                entries.iter().try_for_each(|entry| out.write_all(&entry.to_bytes()))
            })?;
            Ok(scan)
        })?;
        Ok(report(&listed, scans))
    }
}

fn exclude(shard: &mut Shard, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let found = shard.find(&keys.iter().map(String::as_str).collect::<Vec<_>>())?;
    for (_, key) in
        keys.iter().enumerate().filter(|(place, _)| found.iter().all(|one| one.1 != *place))
    {
        warn(format_args!("{} has no sample {key} to exclude", shard.path.display()));
    }
    shard.excluded = found.into_iter().map(|(number, _)| number).collect();
    Ok(())
}

fn left_out(count: u64, shard: &str, example: &str) -> String {
    format!("members that are in no sample: {count}; in {shard}, {example}")
}

fn report(listed: &[Listed], scans: Vec<Scan>) -> IndexReport {
    let shards = || listed.iter().map(|one| one.name.as_str()).zip(&scans);
    let total = |of: fn(&Scan) -> u64| scans.iter().map(of).sum::<u64>();

    let mut sets = FieldSets::new();
    for (name, scan) in shards() {
        for (fields, (count, key)) in &scan.field_sets {
            sets.entry(fields.clone()).or_insert_with(|| (0, format!("{name}/{key}"))).0 += count;
        }
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    let fields = sets.first().map(|(fields, _)| fields.clone()).unwrap_or_default();
    let mut warnings: Vec<String> = Vec::new();
    for (other, (count, key)) in sets.iter().skip(1).take(MOST_FIELD_SETS) {
        let (other, usual) = (other.join(", "), fields.join(", "));
        warnings.push(format!(
            "samples with the fields [{other}] and not [{usual}]: {count}, such as {key}"
        ));
    }
    if sets.len() > 1 + MOST_FIELD_SETS {
        warnings.push(format!(
            "other sets of fields: {}; a dot in a key ends it",
            sets.len() - 1 - MOST_FIELD_SETS
        ));
    }

    if let Some((name, example)) =
        shards().find_map(|(name, scan)| Some((name, scan.left_out.as_ref()?)))
    {
        warnings.push(left_out(total(|scan| scan.summary.left_out), name, example));
    }
    if let Some((name, (_, key))) =
        shards().find_map(|(name, scan)| Some((name, scan.repeated.as_ref()?)))
    {
        let count = total(|scan| scan.repeated.as_ref().map_or(0, |repeated| repeated.0));
        warnings.push(format!(
            "samples with the key of an earlier one in their shard: {count}, such as {name}/{key}"
        ));
    }
    type Test = fn(&Scan) -> bool;
    let oddities: [(&str, Test); 3] = [
        ("shards with no sample", |scan| scan.summary.samples == 0),
        ("compressed shards, which rule out the full shuffle", |scan| scan.summary.gzip),
        (
            "shards whose samples' members are not adjacent, which the Python reader splits",
            |scan| scan.summary.is_scattered(),
        ),
    ];
    for (what, is_odd) in oddities {
        let mut odd = shards().filter(|(_, scan)| is_odd(scan));
        warnings.extend(
            odd.next().map(|(name, _)| format!("{what}: {}, such as {name}", 1 + odd.count())),
        );
    }
    let mut seen = hashbrown::HashMap::new();
    let mut filled = shards().filter(|(_, scan)| scan.summary.samples > 0);
    let copy = filled.find_map(|(name, Scan { summary, .. })| {
        Some((name, seen.insert((summary.entries_hash, summary.probe_hash), name)?))
    });
    warnings.extend(copy.map(|(name, original)| format!("{name} looks like a copy of {original}")));

    let (samples, bytes) =
        (total(|scan| scan.summary.samples), total(|scan| scan.summary.file_bytes));
    IndexReport { shards: listed.len() as u64, samples, bytes, fields, warnings }
}

impl fmt::Debug for Shards<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shards")
            .field("names", &self.names)
            .field("split", &self.split)
            .finish_non_exhaustive()
    }
}
