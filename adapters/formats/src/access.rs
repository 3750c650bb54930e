//! Which orders a set can afford, if its files are compressed or stored in groups of rows.
//!
//! All of this decides the order, and follows from the files alone. docs/order.md specifies it.

use feedline_loader::Info;

use crate::scanner::Records;
use crate::shard::Shard;

/// A set of up to this size is kept in memory once it is decoded, and so can take any order.
pub(crate) const MAX_HELD_BYTES: u64 = 256 << 20;
/// What the readers of all lanes may hold together.
const READERS_BYTES: u64 = 256 << 20;
/// With this many gzipped tar shards, the order of version 1 decodes each about once, and stays.
const DEFAULT_LANES: u128 = 64;
/// What a sample costs beside its bytes while it waits in a window.
const SAMPLE_OVERHEAD: u64 = 192;
/// A set with more files or more metadata than this is permuted by files, and not by groups, so
/// that opening it takes only their summaries.
pub(crate) const MAX_FILES_BY_GROUPS: usize = 1024;
pub(crate) const MAX_METADATA_BYTES: u64 = 32 << 20;

fn sum<'a>(shards: impl IntoIterator<Item = &'a Shard>, of: impl Fn(&Shard) -> u64) -> u64 {
    shards.into_iter().map(of).fold(0, u64::saturating_add)
}

/// Whether all that is decoded stays in memory.
pub(crate) fn is_held(shards: &[Shard]) -> bool {
    let decoded =
        |shard: &Shard| if shard.summary.is_sequential() { shard.summary.data_bytes } else { 0 };
    sum(shards, decoded) <= MAX_HELD_BYTES
}

/// Whether the order permutes the files' groups, whose metadata then stays in memory.
pub(crate) fn is_by_groups(shards: &[Shard]) -> bool {
    let metadata = |shard: &Shard| shard.summary.groups.map_or(0, |it| it.metadata_bytes);
    shards.len() <= MAX_FILES_BY_GROUPS && sum(shards, metadata) <= MAX_METADATA_BYTES
}

/// Adds to `info` how `shards` can be read.
pub(crate) fn describe(info: Info, shards: &[&Shard], is_held: bool) -> Info {
    if shards.iter().any(|shard| matches!(shard.records(), Some(Records::Members(_)))) {
        return info.cheap_in_any_order();
    }
    if shards.iter().all(|shard| !shard.summary.is_sequential() || shard.summary.is_table) {
        let bytes = sum(shards.iter().copied(), |shard| shard.summary.file_bytes);
        let cache = shards.iter().find_map(|shard| shard.blob.cache());
        let is_cached = cache.is_some_and(|cache| bytes <= cache.capacity());
        return if is_cached { info.cheap_in_any_order() } else { info };
    }
    // Version 1 of the order sized the windows of gzipped tar shards by their bytes alone.
    let is_new = |shard: &&Shard| shard.summary.is_sequential() && !shard.is_plain_gzip();
    let overhead = if shards.iter().any(is_new) { SAMPLE_OVERHEAD } else { 0 };
    let bytes = info.bytes().saturating_add(info.samples().saturating_mul(overhead));
    let info = info.with_bytes(bytes);
    if is_held {
        let is_remote = shards.iter().any(|shard| shard.blob.is_remote());
        return if is_remote { info.cheap_in_any_order() } else { info };
    }
    // The sum, over all samples, of the size of the group that each is in.
    let (mut units, mut weight, mut reader_bytes) = (Vec::new(), 0u128, 1);
    for shard in shards {
        let (first, mut groups_in_unit) = (units.len(), 1);
        if let Some(Records::Groups(groups)) = shard.records() {
            let within = |row: u64| row.clamp(shard.rows.start, shard.rows.end);
            let rows = groups.starts.windows(2).map(|group| within(group[1]) - within(group[0]));
            units.extend(rows.filter(|&rows| rows > 0));
        } else {
            units.push(shard.part().samples());
            groups_in_unit = shard.summary.groups.map_or(1, |groups| groups.count.max(1));
        }
        let square = |&rows: &u64| u128::from(rows) * u128::from(rows.div_ceil(groups_in_unit));
        weight += units[first..].iter().map(square).sum::<u128>();
        reader_bytes = reader_bytes.max(shard.summary.groups.map_or(0, |it| it.reader_bytes));
    }
    // A reader that starts within a group decodes half of it in vain, on average.
    let groups = (u128::from(info.samples()).pow(2) + weight / 2) / weight.max(1);
    let readers = groups.min((READERS_BYTES / reader_bytes).into()).max(1);
    if overhead == 0 && readers >= DEFAULT_LANES {
        info
    } else {
        info.in_groups(units, readers as usize)
    }
}
