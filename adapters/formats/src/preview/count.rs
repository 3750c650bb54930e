//! The size of one split, exact if that is cheap and otherwise estimated.
//!
//! It is exact if the split has one of these:
//!
//! - A manifest, which `feedline index` writes; TFDS or MDS metadata; or folders of images.
//! - Up to 2,048 files (128 in an object store), each with an index, a fixed row size or a footer.
//!   The footers may total 4 MiB.
//! - As many files, of up to 32 MiB together.

use std::fmt;

use feedline_core::Result;
use feedline_loader::parallel_map;
use feedline_storage::{Blob, Location};

use super::budget::{Budget, spread};
use super::file::{File, MAX_SCAN_BYTES};
use crate::index::manifest::Manifest;
use crate::index::summary::Summary;
use crate::listing::{Listing, repeats};
use crate::schema::Schema;
use crate::shards::threads;

/// The scans of a large split are shared among this many files.
const SCANNED_FILES: u64 = 8;

/// A number that is exact or estimated. An estimate displays itself rounded, after "about".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many.
    Exact(u64),
    /// An estimate.
    About(u64),
}

impl Count {
    pub(super) fn new(value: u64, is_exact: bool) -> Self {
        if is_exact { Self::Exact(value) } else { Self::About(value) }
    }

    /// The number, exact or not.
    pub fn value(self) -> u64 {
        let (Self::Exact(value) | Self::About(value)) = self;
        value
    }

    /// Whether it is no estimate.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Exact(_))
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut value = self.value();
        if !self.is_exact() {
            let unit = 10u64.pow(value.max(1).ilog10().saturating_sub(1));
            value = value.saturating_add(unit / 2) / unit * unit;
            f.write_str("about ")?;
        }
        let digits = value.to_string();
        for (at, digit) in digits.chars().enumerate() {
            let comma = if at > 0 && (digits.len() - at).is_multiple_of(3) { "," } else { "" };
            write!(f, "{comma}{digit}")?;
        }
        Ok(())
    }
}

/// The size of one split.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SplitSize {
    /// The number of its samples.
    pub samples: Count,
    /// What that was estimated from, if it is not exact.
    pub basis: Option<String>,
    /// The number of its files.
    pub files: u64,
    /// Their size, as stored.
    pub bytes: Count,
}

/// Counts the split whose files `listing` has, and gives those files.
pub(super) fn count(
    listing: &mut Listing,
    inner_split: Option<&str>,
    schema: &Schema,
    budget: Budget,
) -> Result<(SplitSize, Vec<File>)> {
    listing.consult_manifest()?;
    ask_sizes(listing, budget)?;
    let inner_split = inner_split.map(Into::into);
    let file = |listed| File {
        listed,
        format: listing.format.clone(),
        inner_split: inner_split.clone(),
        opened: None,
        samples: 0,
    };
    let mut files: Vec<File> = std::mem::take(&mut listing.shards).into_iter().map(file).collect();
    open_some(&mut files, schema, budget)?;
    let mut files = without_repeats(listing, files)?;

    let known = files.iter().filter_map(File::bytes).map(|bytes| bytes as f64);
    let mean_bytes = known.clone().sum::<f64>() / known.count().max(1) as f64;
    let bytes = |file: &File| file.bytes().map_or(mean_bytes, |bytes| bytes as f64);
    let samples = |file: &File| {
        let exact = file.exact_samples().map(|count| count as f64);
        exact.or_else(|| Some(file.opened.as_ref()?.samples()))
    };
    let (mut counted, mut counted_samples, mut counted_bytes) = (0, 0.0, 0.0);
    for (file, samples) in files.iter().filter_map(|file| Some((file, samples(file)?))) {
        counted += 1;
        counted_samples += samples;
        counted_bytes += bytes(file);
    }
    // Fractions are carried over, since a file may have only one or two samples.
    let mut carried = 0.0;
    for file in &mut files {
        file.samples = file.exact_samples().unwrap_or_else(|| {
            let by_size = bytes(file) * counted_samples / counted_bytes.max(1.0);
            let estimate = carried + samples(file).unwrap_or(by_size);
            carried = estimate - estimate.round();
            estimate.round() as u64
        });
    }

    let total = files.iter().map(|file| file.samples).fold(0, u64::saturating_add);
    let is_exact = files.iter().all(|file| file.exact_samples().is_some());
    let (stored_files, stored_bytes) = match files.iter().any(|it| it.listed.members.is_some()) {
        true => members_size(&files, budget)?,
        false => {
            let is_exact = files.iter().all(|file| file.bytes().is_some());
            (files.len() as u64, Count::new(files.iter().map(bytes).sum::<f64>() as u64, is_exact))
        }
    };
    let size = SplitSize {
        samples: Count::new(total, is_exact),
        basis: (!is_exact).then(|| basis(&files, counted)),
        files: stored_files,
        bytes: stored_bytes,
    };
    Ok((size, files))
}

fn sizes_of(files: &[Location], budget: Budget) -> Result<Vec<u64>> {
    let size = |file: &Location| match file {
        Location::Path(path) => {
            path.metadata().map(|it| it.len()).or_else(|_| Blob::new(file).size())
        }
        Location::Url(_) => Blob::new(file).size(),
    };
    let chunk = if budget.is_remote { 1 } else { 1024 };
    let chunks: Vec<&[Location]> = files.chunks(chunk).collect();
    let sizes = parallel_map(&chunks, threads(budget.is_remote), |chunk| {
        chunk.iter().map(size).collect::<Result<Vec<_>>>()
    });
    Ok(sizes?.concat())
}

/// Fills in the files' sizes as far as the budget goes, and on a disk their manifest's summaries.
fn ask_sizes(listing: &mut Listing, budget: Budget) -> Result<()> {
    let Listing { shards, folder, .. } = listing;
    let unknown: Vec<usize> = (0..shards.len())
        .filter(|&at| shards[at].size.is_none())
        .filter(|&at| shards[at].summary.is_none() && shards[at].members.is_none())
        .collect();
    // With fewer files, each one's own index is read, as a run does.
    let manifest =
        match folder.as_ref().filter(|it| !it.is_remote() && unknown.len() > budget.files) {
            Some(folder) => Manifest::find(folder)?,
            None => None,
        };
    let most = if manifest.is_some() { usize::MAX } else { budget.sizes };
    let mut asked: Vec<usize> = spread(unknown.len()).take(most).map(|at| unknown[at]).collect();
    asked.sort_unstable();
    let locations: Vec<Location> = asked.iter().map(|&at| shards[at].location.clone()).collect();
    for (at, size) in asked.into_iter().zip(sizes_of(&locations, budget)?) {
        let summary = manifest.as_ref().and_then(|it| it.shards.get(&shards[at].name));
        shards[at].summary = summary.filter(|it| it.file_bytes == size).copied().map(Box::new);
        shards[at].size = Some(size);
    }
    Ok(())
}

/// Opens the files whose counts are not known: all of them if they are small, or else a few.
fn open_some(files: &mut [File], schema: &Schema, budget: Budget) -> Result<()> {
    let unknown: Vec<usize> =
        (0..files.len()).filter(|&at| files[at].exact_samples().is_none()).collect();
    let bytes = unknown.iter().try_fold(0u64, |sum, &at| sum.checked_add(files[at].bytes()?));
    let (budget, limit) = match bytes {
        Some(bytes) if bytes <= budget.bytes && unknown.len() <= budget.files => {
            (Budget { bytes: MAX_SCAN_BYTES, ..budget }, MAX_SCAN_BYTES)
        }
        _ => {
            // Not all can be opened, and a part of the budget is enough for an estimate.
            let files = if unknown.len() > budget.files { budget.files / 4 } else { budget.files };
            let limit = budget.bytes / SCANNED_FILES.min(unknown.len().max(1) as u64);
            // A little less, so that a scan ends within a store's reply.
            (Budget { files: files.max(1), ..budget }, limit - limit / 8)
        }
    };
    let open = |at: usize| files[at].open(schema, limit, 1).map(|it| (it.cost, it));
    for (at, opened) in budget.spend(&unknown, open)? {
        files[at].opened = Some(Box::new(opened));
    }
    Ok(())
}

/// Leaves out the files that are there twice, as a run does, if all of them are known.
fn without_repeats(listing: &mut Listing, files: Vec<File>) -> Result<Vec<File>> {
    fn summary(file: &File) -> Option<&Summary> {
        let whole = file.opened.as_ref().filter(|it| it.estimate.is_none());
        whole.map(|it| &it.shard.summary).or(file.listed.summary.as_deref())
    }
    let Some(summaries) = files.iter().map(summary).collect::<Option<Vec<_>>>() else {
        return Ok(files);
    };
    // A manifest has each file once.
    if files.iter().all(|file| file.opened.is_none()) {
        return Ok(files);
    }
    listing.shards = files.iter().map(|file| file.listed.clone()).collect();
    let repeats = repeats::find(listing, &|at| summaries[at])?;
    repeats::warning(&repeats, &listing.shards).into_iter().for_each(feedline_storage::warn);
    Ok(repeats::remove(&repeats, files))
}

/// The number and the size of the files in folders whose files are records.
fn members_size(folders: &[File], budget: Budget) -> Result<(u64, Count)> {
    let members: Vec<_> = (folders.iter().map(|folder| &folder.listed))
        .flat_map(|folder| folder.members.iter().flat_map(|it| &*it.0).map(move |it| (folder, it)))
        .collect();
    let count = members.len() as u64;
    if let Some(bytes) = members.iter().map(|it| it.1.size).sum() {
        return Ok((count, Count::Exact(bytes)));
    }
    let asked = spread(members.len()).take(budget.sizes).map(|at| members[at]);
    let asked: Vec<_> = asked.map(|(folder, member)| folder.location.join(&member.name)).collect();
    let bytes = u128::from(sizes_of(&asked, budget)?.iter().sum::<u64>());
    let bytes = bytes * u128::from(count) / asked.len().max(1) as u128;
    Ok((count, Count::new(bytes as u64, asked.len() == members.len())))
}

/// What an estimate comes from, in words.
fn basis(files: &[File], counted: u64) -> String {
    let is_partial = |file: &File| file.opened.as_ref().is_some_and(|it| it.estimate.is_some());
    let (all, counted) = (Count::Exact(files.len() as u64), Count::Exact(counted));
    match (files.iter().any(is_partial), files.len()) {
        (_, 1) => "the file's size and the samples at its start".into(),
        (true, _) => format!("the files' sizes and the samples at the start of {counted} of {all}"),
        (false, _) => format!("the files' sizes and the samples in {counted} of {all}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_estimate_is_rounded() {
        assert_eq!(Count::Exact(1_281_167).to_string(), "1,281,167");
        assert_eq!(Count::About(1_281_167).to_string(), "about 1,300,000");
        assert_eq!(Count::About(99_960).to_string(), "about 100,000");
        assert_eq!(Count::About(0).to_string(), "about 0");
    }
}
