//! From the names of shards to the set of one split, or of slices.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};
use std::time::Instant;

use feedline_core::{Error, Result};
use feedline_loader::{Info, parallel_map};
use feedline_storage::warn;

use crate::file_set::FileSet;
use crate::format::{Format, Listed};
use crate::listing::repeats::{self, Repeats};
use crate::listing::splits::ALL;
use crate::listing::{Listing, Wanted};
use crate::read::files::Files;
use crate::scanner::{Event, Records};
use crate::schema::Schema;
use crate::shard::{Origin, Shard, in_file};
use crate::shards::{Shards, threads};
use crate::slice::Slice;
use crate::{access, warnings};

/// What version 1 of the order read, and why, if that was not these shards.
type Misread = Option<(Info, String)>;
type Opened = (Arc<dyn Format>, Vec<Shard>, Misread);

impl Shards<'_> {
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
        let mut listing = self.listing(wanted)?;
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
