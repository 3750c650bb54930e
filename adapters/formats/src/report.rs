//! What indexing found.

use std::fmt;

use crate::index::Summary;
use crate::listing::Listed;
use crate::scan::{FieldSets, Scan};
use crate::{first_dot, padding};

/// The most sets of fields that are reported, beside the usual one.
const MOST_FIELD_SETS: usize = 5;

/// What [`Shards::index`](crate::Shards::index) found. It displays as a summary, without the warnings.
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
    /// Where the manifest is. Shards that have no folder in common have none.
    pub manifest: Option<String>,
}

impl fmt::Display for IndexReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} shards, {} samples, {:.1} MB",
            self.shards,
            self.samples,
            self.bytes as f64 / 1e6
        )?;
        if !self.fields.is_empty() {
            write!(f, "; fields: {}", self.fields.join(", "))?;
        }
        self.manifest.iter().try_for_each(|manifest| write!(f, "\nmanifest: {manifest}"))
    }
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

pub(crate) fn report(listed: &[Listed], scans: &[Scan], manifest: Option<String>) -> IndexReport {
    let shards = || listed.iter().map(|one| one.name.as_str()).zip(scans);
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
    let merged = sets
        .iter()
        .find_map(|(fields, (_, key))| first_dot::warning(key, fields.iter().map(String::as_str)));
    let mut warnings: Vec<String> = merged.into_iter().collect();
    for (other, (count, key)) in sets.iter().skip(1).take(MOST_FIELD_SETS) {
        let (other, usual) = (other.join(", "), fields.join(", "));
        warnings.push(format!(
            "samples with the fields [{other}] and not [{usual}]: {count}, such as {key}"
        ));
    }
    if sets.len() > 1 + MOST_FIELD_SETS {
        warnings.push(format!(
            "other sets of fields: {}; a key ends at the first dot of a file's name",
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
    let summaries = || shards().map(|(name, scan)| (name, &scan.summary));
    type Test = fn(&Summary) -> bool;
    let oddities: [(&str, Test); 3] = [
        ("shards with no sample", |summary| summary.samples == 0),
        ("compressed shards, which rule out the full shuffle", |summary| summary.gzip),
        (
            "shards whose samples' members are not adjacent, which the Python reader splits",
            Summary::is_scattered,
        ),
    ];
    warnings.extend(oddities.iter().filter_map(|&(what, is)| odd_shards(what, summaries(), is)));
    warnings.extend(zero_tails(summaries()));
    let mut seen = hashbrown::HashMap::new();
    let mut filled = shards().filter(|(_, scan)| scan.summary.samples > 0);
    let copy = filled.find_map(|(name, Scan { summary, .. })| {
        Some((name, seen.insert((summary.entries_hash, summary.probe_hash), name)?))
    });
    warnings.extend(copy.map(|(name, original)| format!("{name} looks like a copy of {original}")));

    let (samples, bytes) =
        (total(|scan| scan.summary.samples), total(|scan| scan.summary.file_bytes));
    IndexReport { shards: listed.len() as u64, samples, bytes, fields, warnings, manifest }
}
