//! Finds the shards that a listing holds twice: through a link, or both plain and compressed.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use feedline_core::{Error, Result};
use feedline_loader::parallel_map;
use feedline_storage::{Blob, Location};

use super::Listing;
use super::names::Endings;
use crate::format::Listed;
use crate::index::summary::Summary;
use crate::stream;

const STATS_PER_THREAD: usize = 1000;

/// The shards to leave out, each with the one that is read in its place, by their numbers.
pub(crate) type Repeats = HashMap<usize, usize>;

/// A name that the user gave twice is no repeat: it is a way to give a shard more weight.
pub(crate) fn find<'a>(
    listing: &Listing,
    summary: &dyn Fn(usize) -> &'a Summary,
) -> Result<Repeats> {
    if listing.is_split {
        return Ok(Repeats::new());
    }
    let shards = &listing.shards;
    // Only shards with the same headers can be the same, so no others are touched.
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (number, summary) in (0..shards.len()).map(summary).enumerate() {
        alike.entry((summary.records(), summary.signature.structure)).or_default().push(number);
    }
    let mut groups: Vec<Vec<usize>> = alike.into_values().filter(|it| it.len() > 1).collect();
    groups.sort();

    let mut repeats = Repeats::new();
    for group in groups {
        let identify = |&at: &usize| Ok((at, identity(&shards[at].location)?));
        let mut group =
            parallel_map(&group, group.len().div_ceil(STATS_PER_THREAD).min(8), identify)?;
        let has_links = group.iter().map(|it| &it.1).collect::<HashSet<_>>().len() < group.len();
        let links = |at: usize| if has_links { links_in(&shards[at].location) } else { 0 };
        // The first is kept: a plain shard, which can seek, and by its own name and not a link's.
        group.sort_by_cached_key(|&(at, _)| (summary(at).compressed, links(at)));
        let (mut by_file, mut by_stem, mut named) =
            (HashMap::new(), HashMap::new(), HashSet::new());
        for (number, identity) in group {
            let Listed { location, name, argument, .. } = &shards[number];
            let same_file = *by_file.entry(identity).or_insert(number);
            let same_stem =
                *by_stem.entry(Endings(listing.format.endings()).stem(location)).or_insert(number);
            let original = if same_file != number {
                let is_named_again = *name == shards[same_file].name
                    && !repeats.contains_key(&same_file)
                    && !named.contains(&(same_file, argument));
                (!is_named_again).then(|| *repeats.get(&same_file).unwrap_or(&same_file))
            } else if same_stem != number {
                let [first, second] = [same_stem, number].map(|at| (&shards[at], summary(at)));
                have_same_data(first, second)?.then_some(same_stem)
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

/// Compares two shards of one layout by their indexes' checksums, or else byte by byte.
fn have_same_data(first: (&Listed, &Summary), second: (&Listed, &Summary)) -> Result<bool> {
    if let Some((first, second)) = first.1.contents.zip(second.1.contents) {
        return Ok(first == second);
    }
    let open = |(listed, summary): (&Listed, &Summary)| {
        let blob = Arc::new(Blob::with_size(&listed.location, Some(summary.file_bytes)));
        stream::open(&blob, Arc::new(|| Ok(()))).map(|(input, _)| input)
    };
    let left = match first.1.groups {
        Some(_) => first.1.file_bytes,
        None => first.1.data_bytes.min(second.1.data_bytes),
    };
    let failed = |listed: &Listed, error| stream::read_error(error).context(&listed.location);
    let (mut a, mut b, mut left) = (open(first)?, open(second)?, left);
    while left > 0 {
        let a_bytes = a.fill_buf().map_err(|error| failed(first.0, error))?;
        let b_bytes = b.fill_buf().map_err(|error| failed(second.0, error))?;
        let len = left.min(a_bytes.len().min(b_bytes.len()) as u64) as usize;
        if len == 0 || a_bytes[..len] != b_bytes[..len] {
            return Ok(false);
        }
        a.consume(len);
        b.consume(len);
        left -= len as u64;
    }
    Ok(true)
}
