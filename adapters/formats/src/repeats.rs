//! Finds the shards that a listing holds twice: through a link, or both plain and compressed.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use feedline_core::{Error, Result};
use feedline_storage::Location;

use crate::index::Summary;
use crate::listing::{Listed, Listing};
use crate::names::stem;
use crate::scan::broken;
use crate::shard::Stored;

/// How much of two archives is compared, beside all their headers. Every rank does so at its start.
const COMPARED_BYTES: u64 = 4 << 20;

/// The shards to leave out, each with the one that is read in its place, by their numbers.
pub(crate) type Repeats = HashMap<usize, usize>;

/// A name that the user gave twice is no repeat: it is a way to give a shard more weight.
pub(crate) fn find(listing: &Listing, summaries: &[Summary]) -> Result<Repeats> {
    if listing.is_split {
        return Ok(Repeats::new());
    }
    let shards = &listing.shards;
    // Only shards with the same headers can be the same, so no others are touched.
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (number, summary) in summaries.iter().enumerate() {
        alike.entry((summary.tar_bytes, summary.entries_hash)).or_default().push(number);
    }
    let mut groups: Vec<Vec<usize>> = alike.into_values().filter(|it| it.len() > 1).collect();
    groups.sort();

    let mut repeats = Repeats::new();
    for mut group in groups {
        // The first is kept: a plain shard, which can seek, and by its own name and not a link's.
        group.sort_by_cached_key(|&at| (summaries[at].gzip, links_in(&shards[at].location)));
        let (mut by_file, mut by_stem, mut named) =
            (HashMap::new(), HashMap::new(), HashSet::new());
        for number in group {
            let Listed { location, name, argument, .. } = &shards[number];
            let same_file = *by_file.entry(identity(location)?).or_insert(number);
            let same_stem = *by_stem.entry(stem(location)).or_insert(number);
            let original = if same_file != number {
                let is_named_again = *name == shards[same_file].name
                    && !repeats.contains_key(&same_file)
                    && !named.contains(&(same_file, argument));
                (!is_named_again).then(|| *repeats.get(&same_file).unwrap_or(&same_file))
            } else if same_stem != number {
                let start = |at: usize| archive_start(&shards[at].location, &summaries[at]);
                (start(same_stem)? == start(number)?).then_some(same_stem)
            } else {
                None
            };
            named.insert((same_file, argument));
            repeats.extend(original.map(|original| (number, original)));
        }
    }
    Ok(repeats)
}

/// The first repeat and its original, for a message.
pub(crate) fn example<'a>(repeats: &Repeats, shards: &'a [Listed]) -> Option<(&'a str, &'a str)> {
    repeats
        .iter()
        .min()
        .map(|(&repeat, &original)| (&*shards[repeat].name, &*shards[original].name))
}

/// `items`, one for each shard, without those of the repeats.
pub(crate) fn remove<T>(repeats: &Repeats, items: Vec<T>) -> Vec<T> {
    let kept = items.into_iter().enumerate().filter(|(number, _)| !repeats.contains_key(number));
    kept.map(|(_, item)| item).collect()
}

pub(crate) fn warning(repeats: &Repeats, shards: &[Listed]) -> Option<String> {
    let ((repeat, original), count) = (example(repeats, shards)?, repeats.len());
    Some(format!(
        "shards that are there twice, and are read once: {count}, such as {repeat}, which is {original}"
    ))
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    /// The time is a guard against file systems whose inode numbers are not unique.
    File {
        device: u64,
        inode: u64,
        modified: Option<SystemTime>,
    },
    Object(&'a Location),
}

fn identity(location: &Location) -> Result<Identity<'_>> {
    let Location::Path(path) = location else { return Ok(Identity::Object(location)) };
    let file = path.metadata().map_err(|error| Error::at(location, error))?;
    Ok(Identity::File { device: file.dev(), inode: file.ino(), modified: file.modified().ok() })
}

/// The number of symbolic links on the way to a file.
fn links_in(location: &Location) -> usize {
    match location {
        Location::Path(path) => path.ancestors().filter(|path| path.is_symlink()).count(),
        Location::Url(_) => 0,
    }
}

fn archive_start(location: &Location, summary: &Summary) -> Result<Vec<u8>> {
    let (file, mut start) = (Stored::new(location, Some(summary.file_bytes)), Vec::new());
    let mut archive: Box<dyn Read> = file.stream(|| Ok(()))?;
    if summary.gzip {
        archive = Box::new(crate::gzip::inflate(archive));
    }
    let read = archive.take(summary.tar_bytes.min(COMPARED_BYTES)).read_to_end(&mut start);
    read.map(|_| start).map_err(|error| file.blame(broken(error)))
}
