//! What a user would want to know of the shards that were opened.

use std::collections::HashSet;
use std::time::Duration;

use feedline_core::Result;
use feedline_storage::warn;

use crate::index::manifest::MANIFEST;
use crate::index::summary::Summary;
use crate::padding;
use crate::shard::{Origin, Shard, scan};

/// A scan this long is worth telling the user about indexes.
const SLOW_SCAN: Duration = Duration::from_secs(2);
/// Opening more remote shards than this one by one is worth telling the user about a manifest.
const MANY_SHARDS: usize = 64;

/// `took` is the time that opening them took.
pub(crate) fn warn_of(shards: &[Shard], origins: &[Origin], took: Duration) -> Result<()> {
    let mut seen = HashSet::new();
    if let Some(again) = shards.iter().find(|shard| !seen.insert(&shard.name)) {
        let again = again.blob.location();
        warn(format_args!("{again} is named more than once, so its samples come more often"));
    }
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
    let origins_where = |remote: bool| {
        let wanted =
            move |shard: &Shard| shard.blob.is_remote() == remote && !shard.summary.is_table;
        shards.iter().zip(origins).filter(move |(shard, _)| wanted(shard)).map(|(_, origin)| origin)
    };
    let scanned = origins_where(false).filter(|origin| matches!(origin, Origin::Scan)).count();
    if scanned > 0 && took > SLOW_SCAN {
        warn(format_args!(
            "scanning {scanned} shards with no index took {took:.1?}; `feedline index` saves that"
        ));
    }
    let asked = origins_where(true).filter(|origin| matches!(origin, Origin::Index)).count();
    if asked > MANY_SHARDS {
        warn(format_args!(
            "{asked} shards are in no {MANIFEST}, so each took requests to open; `feedline index --keep-indexes` writes one"
        ));
    }
    if let Some(first) = shards.iter().find(|shard| shard.summary.left_out > 0) {
        let example = match first.blob.is_remote() {
            true => "`feedline index` names one".into(),
            false => {
                scan(&*first.format, &first.blob, &mut |_| ())?.notes.left_out.unwrap_or_default()
            }
        };
        let count = shards.iter().map(|shard| shard.summary.left_out).fold(0, u64::saturating_add);
        warn(left_out(count, &first.name, &example));
    }
    fn summary(shard: &Shard) -> (&str, &Summary) {
        (&shard.name, &shard.summary)
    }
    let scattered = odd_shards(
        "remote shards whose samples' members are not adjacent, which take many small requests",
        shards.iter().filter(|shard| shard.blob.is_remote()).map(summary),
        |summary| summary.is_scattered() && !summary.compressed,
    );
    [scattered, zero_tails(shards.iter().map(summary))].into_iter().flatten().for_each(warn);
    Ok(())
}

pub(crate) fn left_out(count: u64, shard: &str, example: &str) -> String {
    format!("members that are in no sample: {count}; in {shard}, {example}")
}

/// A warning that counts the shards that are `what`, and names the first.
pub(crate) fn odd_shards<'a>(
    what: &str,
    shards: impl Iterator<Item = (&'a str, &'a Summary)>,
    is_odd: fn(&Summary) -> bool,
) -> Option<String> {
    let mut odd = shards.filter(|(_, summary)| is_odd(summary));
    odd.next().map(|(name, _)| format!("{what}: {}, such as {name}", 1 + odd.count()))
}

pub(crate) fn zero_tails<'a>(
    shards: impl Iterator<Item = (&'a str, &'a Summary)>,
) -> Option<String> {
    let what = "shards that end in many zeros, as an unfinished download may";
    odd_shards(what, shards, padding::is_unusual)
}
