//! [`Shards::preview`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Result, Shuffle};
use feedline_loader::{Request, Source, parallel_map};

use super::budget::Budget;
use super::count::{Count, SplitSize, count};
use super::file::File;
use super::pick::{Choice, Span, choose};
use crate::access;
use crate::file_set::FileSet;
use crate::format::Listed;
use crate::listing::splits::{ALL, TRAIN};
use crate::listing::{Listing, Wanted};
use crate::read::files::Files;
use crate::sample::Sample;
use crate::schema::Schema;
use crate::shard::Shard;
use crate::shards::{Shards, threads};
use crate::slice::Slice;

/// Up to this many other splits each get the whole budget. More share it.
const FULL_BUDGETS: usize = 3;
/// The splits to look for in a format whose splits lie within files.
const INNER_SPLITS: [&str; 3] = [TRAIN, "val", "test"];

/// What [`Shards::preview`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Preview {
    /// The split that was looked at, with its slices.
    pub split: String,
    /// The number of samples in that.
    pub samples: Count,
    /// The size of each whole split, or why one that was not looked at cannot be counted.
    pub splits: BTreeMap<String, Result<SplitSize>>,
    /// The shuffle of a pipeline that names none.
    pub shuffle: Shuffle,
    /// Some samples, in storage order.
    pub picked: Vec<Picked>,
    /// Whether those are only from near the starts of files or of row groups.
    pub is_from_starts: bool,
    /// Whether some lie before the slice, whose start would take a long scan to find.
    pub is_outside_slice: bool,
    /// The part of the set that they are from, which decodes them.
    pub files: Arc<FileSet>,
}

/// One sample of a [`Preview`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Picked {
    /// Its key. If it cannot be read, its file's name and its number there.
    pub key: String,
    /// Its number in the set, which is exact if the set's size is.
    pub index: u64,
    /// Its record, or why that cannot be read.
    pub sample: Result<Sample>,
}

/// The splits that are counted so far.
struct Counted {
    schema: Schema,
    sizes: BTreeMap<String, Result<SplitSize>>,
    files: Vec<File>,
    spans: Vec<Span>,
    samples: Count,
}

impl Counted {
    /// Adds the part `wanted` of the split that has these files.
    fn add_spans(&mut self, files: Range<usize>, wanted: Range<u64>, is_exact: bool) {
        let (mut first, mut total) = (0u64, self.samples.value());
        for file in files {
            let count = self.files[file].samples;
            let within = |place: u64| place.saturating_sub(first).min(count);
            let samples = within(wanted.start)..within(wanted.end);
            let start = total;
            total = total.saturating_add(samples.end - samples.start);
            self.spans.extend((!samples.is_empty()).then_some(Span { file, samples, start }));
            first = first.saturating_add(count);
        }
        self.samples = Count::new(total, is_exact && self.samples.is_exact());
    }
}

fn budget_for(files: &[Listed]) -> Budget {
    Budget::new(files.iter().any(|file| file.location.is_remote()))
}

impl Shards<'_> {
    /// Counts each split, and reads at least `samples` samples that are spread over the chosen one,
    /// if it has as many and they fit in memory. `seed` decides which.
    ///
    /// It reads little of a large set, and estimates a count that no index or metadata gives.
    pub fn preview(&self, samples: usize, seed: u64) -> Result<Preview> {
        let slices = Slice::parse_all(self.split.as_deref().unwrap_or(TRAIN))?;
        let mut counted = Counted {
            schema: Schema::new(self.columns.clone()),
            sizes: BTreeMap::new(),
            files: Vec::new(),
            spans: Vec::new(),
            samples: Count::Exact(0),
        };
        let mut listing = self.list_for_preview(slices[0].split)?;
        let (budget, mut split) = (budget_for(&listing.shards), self.split.clone());
        let mut known = BTreeMap::<&str, (Range<usize>, Count)>::new();
        for slice in &slices {
            if !known.contains_key(slice.split) {
                let mut later = (!known.is_empty()).then(|| self.list(slice.split)).transpose()?;
                let listing = later.as_mut().unwrap_or(&mut listing);
                let inner = self.split.as_ref().map(|_| slice.split).filter(|&it| it != ALL);
                let inner = inner.filter(|_| listing.split.is_none());
                let (size, mut files) = count(listing, inner, &counted.schema, budget)?;
                let (name, first) = (listing.split.as_deref(), counted.files.len());
                let name = name.unwrap_or(slice.split);
                counted.files.append(&mut files);
                known.insert(slice.split, (first..counted.files.len(), size.samples));
                counted.sizes.insert(name.into(), Ok(size));
                split.get_or_insert_with(|| name.into());
            }
            let (files, total) = known[slice.split].clone();
            counted.add_spans(files, slice.range(total.value()), total.is_exact());
        }
        self.count_others(&mut listing, &mut counted, budget);

        let Counted { schema, sizes, mut files, spans, samples: total } = counted;
        let wanted = (samples as u64, seed);
        let choice = choose(&mut files, (&spans, total.value()), wanted, &schema, budget)?;
        let shuffle = default_shuffle(&listing, &files, &spans);
        let (set, picked) = read(&listing, files, schema, &choice, budget)?;
        Ok(Preview {
            split: split.unwrap_or_default(),
            samples: total,
            splits: sizes,
            shuffle,
            picked,
            is_from_starts: choice.is_from_starts,
            is_outside_slice: choice.is_outside,
            files: Arc::new(set),
        })
    }

    fn list(&self, split: &str) -> Result<Listing> {
        self.listing(Wanted::Named(split))
    }

    /// With no split named, and no `train`, the first split is taken.
    fn list_for_preview(&self, split: &str) -> Result<Listing> {
        if self.split.is_some() {
            return self.list(split);
        }
        self.listing(Wanted::Default).or_else(|error| {
            let all = error.to_string().contains("has no split").then(|| self.list(ALL).ok());
            let first = all.flatten().and_then(|all| all.splits.into_iter().next());
            first.map_or(Err(error), |first| self.list(&first))
        })
    }

    /// Counts the splits that are not looked at.
    fn count_others(&self, listing: &mut Listing, counted: &mut Counted, budget: Budget) {
        let is_inner = listing.split.is_none();
        let mut names = listing.splits.clone();
        names.extend(INNER_SPLITS.iter().filter(|_| is_inner).map(|&name| name.into()));
        names.retain(|name| !counted.sizes.contains_key(name) && !counted.sizes.contains_key(ALL));
        let budget = budget.share(names.len().div_ceil(FULL_BUDGETS));
        for name in names {
            let schema = Schema::new(self.columns.clone());
            let size = match listing.others.remove(&name) {
                Some(files) => {
                    listing.shards = files;
                    name_all(listing).and_then(|()| count(listing, None, &schema, budget))
                }
                // Only a split with files of its own adds to what is shown.
                None if is_inner => match self.list(&name) {
                    Ok(mut other)
                        if other.shards[0].location != counted.files[0].listed.location =>
                    {
                        count(&mut other, Some(&name), &schema, budget)
                    }
                    _ => continue,
                },
                None => self.list(&name).and_then(|mut it| count(&mut it, None, &schema, budget)),
            };
            counted.sizes.insert(name, size.map(|(size, _)| size));
        }
    }
}

fn name_all(Listing { shards, folder, .. }: &mut Listing) -> Result<()> {
    for file in shards.iter_mut().filter(|file| file.name.is_empty()) {
        file.name = file.location.name_in(folder.as_ref())?;
    }
    Ok(())
}

/// The default shuffle of the whole set, judged by the files that are open.
fn default_shuffle(listing: &Listing, files: &[File], spans: &[Span]) -> Shuffle {
    let in_set = || spans.iter().map(|span| &files[span.file]);
    let opened = || in_set().filter_map(|file| Some((file, &file.opened.as_ref()?.shard)));
    let sequential = opened().filter(|(_, shard)| shard.summary.is_sequential());
    let decoded: f64 = sequential.map(|(_, shard)| shard.summary.data_bytes as f64).sum();
    let share = opened().map(|(file, _)| file.samples as f64).sum::<f64>()
        / in_set().map(|file| file.samples as f64).sum::<f64>().max(1.0);
    let shards: Vec<&Shard> = opened().map(|(_, shard)| shard).collect();
    let info = listing.format.describe(&shards.iter().map(|it| it.part()).collect::<Vec<_>>());
    access::describe(info, &shards, decoded <= access::MAX_HELD_BYTES as f64 * share)
        .default_shuffle()
}

/// Reads the chosen samples, through a set of only their files.
fn read(
    listing: &Listing,
    mut files: Vec<File>,
    schema: Schema,
    choice: &Choice,
    budget: Budget,
) -> Result<(FileSet, Vec<Picked>)> {
    let (mut shards, mut requests, mut start) = (Vec::new(), Vec::new(), 0);
    for (&file, samples) in &choice.samples {
        let Some(opened) = files[file].opened.take() else { continue };
        let shard = opened.shard;
        // Each sample's number among these files, its number in the whole set, and its name.
        let wanted = samples.iter().map(|(&sample, &index)| {
            (start + sample, index, format!("{}/{}", shard.name, shard.record(sample)))
        });
        requests.push(wanted.collect::<Vec<_>>());
        start += shard.part().samples();
        shards.push(shard);
    }
    let set = FileSet::new(Files::new(listing.format.clone(), shards, schema).read_once(), None);
    let picked = parallel_map(&requests, threads(budget.is_remote), |it| Ok(read_some(&set, it)))?;
    Ok((set, picked.into_iter().flatten().collect()))
}

/// Reads samples of one file. After an error each half is tried alone, to find the damaged ones.
fn read_some(set: &FileSet, wanted: &[(u64, u64, String)]) -> Vec<Picked> {
    let (indices, mut samples): (Vec<u64>, _) =
        (wanted.iter().map(|it| it.0).collect(), Vec::new());
    if wanted.is_empty() {
        return Vec::new();
    }
    let Err(error) = set.read(&mut Request::new(&indices), &mut samples) else {
        let pick = |(&(at, index, _), sample): (&(u64, u64, String), Sample)| {
            let mut key = String::new();
            set.key(at, &sample, &mut key);
            Picked { key, index, sample: Ok(sample) }
        };
        return wanted.iter().zip(samples).map(pick).collect();
    };
    if let [(_, index, key)] = wanted {
        return vec![Picked { key: key.clone(), index: *index, sample: Err(error) }];
    }
    let (first, second) = wanted.split_at(wanted.len() / 2);
    let mut picked = read_some(set, first);
    // If all of those fail, the whole file or its store is likely at fault, and retries are slow.
    if picked.len() < 2 || picked.iter().any(|it| it.sample.is_ok()) {
        picked.append(&mut read_some(set, second));
    }
    picked
}
