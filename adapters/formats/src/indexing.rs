//! Writing one file's index, with a checksum of every record.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::Request;
use feedline_storage::Blob;

use crate::format::{Format, Listed};
use crate::groups::{FileBytes, Groups};
use crate::index::entry::Entry;
use crate::index::summary::{INDEX_SUFFIX, PIECE_BYTES, Summary};
use crate::read::files::Files;
use crate::read::{chunks, ranges, rows};
use crate::sample::{Block, Sample};
use crate::scanner::{Notes, Records};
use crate::schema::Schema;
use crate::shard::{Shard, in_file, stored_summary};

/// Records are checksummed about this many bytes at a time, from a disk and from a store.
const CHUNK_BYTES: u64 = 256 << 10;
const REMOTE_CHUNK_BYTES: u64 = 16 << 20;
/// The checksums of a file are held in memory, and these take 4 GiB.
const MAX_TOKEN_CHUNKS: u64 = 1 << 30;

/// How many samples have one set of fields, and the key of the first.
pub(crate) type FieldSets = BTreeMap<Vec<String>, (u64, String)>;

/// What indexing found in one file.
#[derive(Debug, Default)]
pub(crate) struct Indexed {
    pub(crate) summary: Summary,
    pub(crate) notes: Notes,
    pub(crate) field_sets: FieldSets,
    /// Whether it had an index of its size, that does not match its data.
    pub(crate) has_changed: bool,
}

/// Reads all of a file and stores its index, unless `keep` is set and it has one with checksums.
pub(crate) fn index(format: &Arc<dyn Format>, listed: &Listed, keep: bool) -> Result<Indexed> {
    let blob = Arc::new(Blob::with_size(&listed.location, listed.size));
    let own = listed.own_format(format)?;
    let old = stored_summary(&*own, &blob, keep)?.ok();
    if let Some(summary) = old.filter(|old| keep && old.contents.is_some()) {
        return Ok(Indexed { summary, ..Indexed::default() });
    }
    let (shard, notes) = Shard::scan(own, listed, blob, &mut |_| ())?;
    let files = Files::new(Arc::clone(format), vec![shard], Schema::default()).read_once();
    let shard @ Shard { blob, summary, .. } = &files.shards[0];
    let (checksums, field_sets) = match shard.records() {
        Some(Records::Groups(groups)) => piece_checksums(blob, groups)?,
        Some(Records::Chunks(file)) if file.count() > MAX_TOKEN_CHUNKS => {
            let error = Error::new(format!("its {} chunks are over 2^30", file.count()));
            return Err(in_file(blob, error).cure("split it, or run without an index"));
        }
        _ => checksums(&files)?,
    };
    let contents =
        checksums.iter().fold(Fingerprint::new(), |hash, &it| hash.word(it.into())).finish();
    let mut summary = Summary { contents: Some(contents), ..*summary };
    if summary.is_table {
        summary.signature.probes = summary.probe(blob)?;
    }

    let (mut bytes, len) = (summary.to_bytes(), summary.entry_bytes());
    let looked_up: Vec<Entry>;
    let entries = match shard.records() {
        Some(Records::Entries(entries)) => &entries[..],
        Some(Records::Lookup(lookup)) => {
            let records: Vec<u64> = (0..summary.records()).collect();
            looked_up = lookup.entries(&records, &|| Ok(()))?.collect();
            &looked_up
        }
        _ => &[],
    };
    for number in 0..checksums.len().max(entries.len()) {
        let check =
            checksums.get(number).map_or(0, |it| it ^ Summary::seal(contents, number as u64));
        Entry { check, ..entries.get(number).copied().unwrap_or_default() }.write(len, &mut bytes);
    }
    listed.location.with_ending(INDEX_SUFFIX).write(bytes)?;
    let has_changed = old.is_some_and(|old| match old.contents {
        Some(_) => old.contents != summary.contents,
        None => old.signature != summary.signature,
    });
    Ok(Indexed { summary, notes, field_sets, has_changed })
}

/// The checksum of each piece of a file of groups, and its columns.
fn piece_checksums(blob: &Arc<Blob>, groups: &Groups) -> Result<(Vec<u32>, FieldSets)> {
    let (file, size, mut checksums) = (FileBytes::new(blob), blob.size()?, Vec::new());
    let chunk = if blob.is_remote() { REMOTE_CHUNK_BYTES } else { CHUNK_BYTES };
    for start in (0..size).step_by(chunk as usize) {
        let bytes = file.read(start..size.min(start + chunk))?;
        checksums.extend(bytes.chunks(PIECE_BYTES as usize).map(crc32fast::hash));
    }
    let mut names: Vec<String> = groups.schema.iter().map(|(name, _)| name.clone()).collect();
    names.sort();
    Ok((checksums, FieldSets::from([(names, (groups.rows(), "0".into()))])))
}

/// The checksum of each record of the only shard, and the fields that its samples have.
fn checksums(files: &Files) -> Result<(Vec<u32>, FieldSets)> {
    let Summary { data_bytes, is_table, .. } = files.shards[0].summary;
    let records = files.shards[0].summary.records();
    let bytes = if files.remote { REMOTE_CHUNK_BYTES } else { CHUNK_BYTES };
    let chunk = (bytes / (data_bytes / records.max(1)).max(1)).max(1);
    let (mut checksums, mut sets, request) = (Vec::new(), FieldSets::new(), &mut Request::new(&[]));
    for first in (0..records).step_by(chunk as usize) {
        let indices: Vec<u64> = (first..records.min(first + chunk)).collect();
        if is_table && files.format.chunks().is_none() {
            let runs = [rows::Run { shard: 0, indices: &indices, shift: 0 }];
            rows::read(files, (&runs, &indices), request, |stored| {
                checksums.extend((0..indices.len()).map(|at| rows::checksum(&stored[0], at)));
                Ok(())
            })?;
            continue;
        }
        let places: Vec<_> = indices.into_iter().map(|record| (0, record)).collect();
        if files.format.chunks().is_some() {
            chunks::checksums(files, &places, &mut checksums)?;
            continue;
        }
        let block = ranges::read(files, &places, request, Some(&mut |it| checksums.push(it)))?;
        let samples: Vec<Sample> = Block::into_samples(block).collect();
        // Such a format has one field of bytes, whatever a record holds.
        if files.format.is_typed() {
            continue;
        }
        for alike in samples.chunk_by(|a, b| names(a).eq(names(b))) {
            let first = || (0, alike[0].key().into());
            sets.entry(names(&alike[0]).map(String::from).collect()).or_insert_with(first).0 +=
                alike.len() as u64;
        }
    }
    Ok((checksums, sets))
}

fn names(sample: &Sample) -> impl Iterator<Item = &str> {
    sample.fields().map(|field| field.0)
}
