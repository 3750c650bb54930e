//! What indexing found.

use std::fmt;

use crate::format::Listed;
use crate::index::summary::Summary;
use crate::indexing::{FieldSets, Indexed};
use crate::warnings::{left_out, odd_shards, zero_tails};

/// The most sets of fields that are reported, beside the usual one.
const MAX_FIELD_SETS: usize = 5;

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

pub(crate) fn report(
    listed: &[Listed],
    scans: &[Indexed],
    manifest: Option<String>,
) -> IndexReport {
    let shards = || listed.iter().map(|one| one.name.as_str()).zip(scans);
    let total = |of: fn(&Indexed) -> u64| scans.iter().map(of).sum::<u64>();

    let mut sets = FieldSets::new();
    for (name, scan) in shards() {
        for (fields, (count, key)) in &scan.field_sets {
            sets.entry(fields.clone()).or_insert_with(|| (0, format!("{name}/{key}"))).0 += count;
        }
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    let fields = sets.first().map(|(fields, _)| fields.clone()).unwrap_or_default();
    let mut warnings = Vec::new();
    for (other, (count, key)) in sets.iter().skip(1).take(MAX_FIELD_SETS) {
        let (other, usual) = (other.join(", "), fields.join(", "));
        warnings.push(format!(
            "samples with the fields [{other}] and not [{usual}]: {count}, such as {key}"
        ));
    }
    if sets.len() > 1 + MAX_FIELD_SETS {
        warnings.push(format!(
            "other sets of fields: {}; a key ends at the first dot of a file's name",
            sets.len() - 1 - MAX_FIELD_SETS
        ));
    }

    if let Some((name, example)) =
        shards().find_map(|(name, scan)| Some((name, scan.notes.left_out.as_ref()?)))
    {
        warnings.push(left_out(total(|scan| scan.summary.left_out), name, example));
    }
    if let Some((name, (_, key))) =
        shards().find_map(|(name, scan)| Some((name, scan.notes.repeated.as_ref()?)))
    {
        let count = total(|scan| scan.notes.repeated.as_ref().map_or(0, |repeated| repeated.0));
        warnings.push(format!(
            "samples with the key of an earlier one in their shard: {count}, such as {name}/{key}"
        ));
    }
    let summaries = || shards().map(|(name, scan)| (name, &scan.summary));
    type Test = fn(&Summary) -> bool;
    let oddities: [(&str, Test); 3] = [
        ("shards with no sample", |summary| summary.records() == 0),
        ("compressed shards, which rule out the full shuffle", |summary| {
            summary.compressed && !summary.is_zstd && summary.format == Summary::tag("webdataset")
        }),
        (
            "shards whose samples' members are not adjacent, which the Python reader splits",
            Summary::is_scattered,
        ),
    ];
    warnings.extend(oddities.iter().filter_map(|&(what, is)| odd_shards(what, summaries(), is)));
    warnings.extend(zero_tails(summaries()));
    let mut changed = shards().filter(|(_, scan)| scan.has_changed);
    if let Some((name, _)) = changed.next() {
        warnings.push(format!(
            "shards whose data differs from their earlier index of the same size, which is damage unless you changed them: {}, such as {name}",
            1 + changed.count()
        ));
    }
    let mut seen = hashbrown::HashMap::new();
    let mut filled = shards().filter(|(_, scan)| scan.summary.records() > 0);
    let copy = filled.find_map(|(name, Indexed { summary, .. })| {
        Some((name, seen.insert((summary.signature.structure, summary.contents), name)?))
    });
    warnings.extend(copy.map(|(name, original)| format!("{name} looks like a copy of {original}")));

    let (samples, bytes) =
        (total(|scan| scan.summary.records()), total(|scan| scan.summary.file_bytes));
    IndexReport { shards: listed.len() as u64, samples, bytes, fields, warnings, manifest }
}
