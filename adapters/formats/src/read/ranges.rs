//! Reading records that are ranges of their files.

use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Lease, Request};
use feedline_storage::{StillWanted, copy_ranges};

use super::files::{Files, check_unchanged, length};
use crate::index::entry::Entry;
use crate::index::summary::Summary;
use crate::sample::Block;
use crate::scanner::Records;
use crate::shard::{Index, Shard, in_file};

/// Links, or a damaged index, could ask for far more memory than a shard has bytes.
const MAX_SHARED_BYTES: u64 = 4 << 30;
/// How much is read after the end of a remote shard's data, to see that nothing was appended.
const END_BYTES: u64 = 512;

/// One range of a wanted record.
#[derive(Clone, Copy)]
struct Piece<'a> {
    /// The record's place in the request.
    slot: usize,
    shard_number: usize,
    shard: &'a Shard,
    index: Option<&'a Index>,
    /// The number of its entry, which for a record's first range is the record's.
    number: u64,
    entry: Entry,
}

/// Reads the records at `places`, each a shard's number and a record's. `on_checksum` takes the
/// checksum of each record that has none stored.
pub(crate) fn read(
    files: &Files,
    places: &[(usize, u64)],
    request: &mut Request<'_>,
    mut on_checksum: Option<&mut dyn FnMut(u32)>,
) -> Result<Lease<Block>> {
    let pieces = pieces(files, places, &request.still_wanted())?;
    let mut block = files.blocks.take();
    let mut at = copy(files, &pieces, request, &mut block)?;
    let mut unguarded = Vec::new();
    for pieces in pieces.chunk_by(|a, b| a.slot == b.slot) {
        let Piece { shard, shard_number, index, number, entry, .. } = pieces[0];
        let (start, contents) = (at, index.and_then(|index| index.summary.contents));
        for Piece { number, entry, .. } in pieces {
            let bytes = &block.bytes[at..][..entry.len as usize];
            let headers = || Some(entry.check ^ entry.seal(*number));
            if contents.is_none() && shard.format.headers_crc(bytes) != headers() {
                return Err(shard.changed());
            }
            at += bytes.len();
        }
        let Block { bytes, layout } = &mut *block;
        let named = layout.push((shard_number, &shard.name), number, start..at, |fields| {
            shard.format.fields(&bytes[start..at], fields)
        });
        if let Some(contents) = contents {
            if named.is_err()
                || block.checksum_of_last() != entry.check ^ Summary::seal(contents, number)
            {
                return Err(shard.changed());
            }
            continue;
        }
        if let Err(error) = named {
            shard.blob.check_unchanged()?;
            return Err(in_file(&shard.blob, error.context(format!("record {number}"))));
        }
        if let Some(take) = &mut on_checksum {
            take(block.checksum_of_last());
        }
        unguarded.push(&*shard.blob);
    }
    check_unchanged(unguarded).map(|()| block)
}

/// Tells the disk of the records at `places`.
pub(crate) fn will_read(files: &Files, places: &[(usize, u64)]) -> Result<()> {
    let pieces = pieces(files, places, &|| Ok(()))?;
    let plain = pieces.iter().filter(|piece| !piece.shard.summary.compressed);
    plain.clone().try_for_each(|piece| piece.shard.before_cold_read(files.bytes))?;
    feedline_storage::will_read(plain.map(|it| (&*it.shard.blob, it.entry.range())).collect());
    Ok(())
}

/// The ranges of all records, in order. Entries are looked up a round at a time, so that the misses
/// of the cache, or the requests, overlap.
fn pieces<'a>(
    files: &'a Files,
    places: &[(usize, u64)],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::with_capacity(places.len());
    for (slot, &(shard_number, number)) in places.iter().enumerate() {
        let shard = &files.shards[shard_number];
        shard.before_read(files.bytes)?;
        let (index, entry) = (shard.index(), Entry::default());
        pieces.push(Piece { slot, shard_number, shard, index, number, entry });
    }
    look_up(&mut pieces, still_wanted)?;
    let (mut done, mut sizes) = (0, vec![0u64; places.len()]);
    while done < pieces.len() {
        let round = done..pieces.len();
        let indexed = pieces[done..].iter().filter_map(|it| Some((it.shard, it.index?, it.number)));
        let mut stored = files.entries(indexed, still_wanted)?.into_iter();
        done = round.end;
        for at in round {
            let Piece { slot, shard, index, number, .. } = pieces[at];
            let entry = match (index, shard.records()) {
                (None, Some(Records::Lookup(_))) => Some(pieces[at].entry),
                (None, Some(Records::Entries(entries))) => entries.get(number as usize).copied(),
                _ => stored.next(),
            };
            let Summary { data_bytes, entries, .. } = &shard.summary;
            let is_sound = |entry: &Entry| {
                let goes_on = (number + 1..*entries).contains(&entry.next.into());
                entry.range().end <= *data_bytes && (entry.next == 0 || goes_on)
            };
            let entry = entry.filter(is_sound).ok_or_else(|| shard.changed())?;
            sizes[slot] = sizes[slot].saturating_add(entry.len);
            if sizes[slot] > data_bytes.saturating_add(MAX_SHARED_BYTES) {
                return Err(in_file(
                    &shard.blob,
                    Error::new("the links of one sample stand for over 4 GiB"),
                ));
            }
            pieces[at].entry = entry;
            if entry.next != 0 {
                pieces.push(Piece { number: entry.next.into(), ..pieces[at] });
            }
        }
    }
    if pieces.len() > places.len() {
        pieces.sort_by_key(|piece| piece.slot);
    }
    Ok(pieces)
}

/// Fills in the entries of the shards that have an index of their format's own, and none of ours.
fn look_up(pieces: &mut [Piece<'_>], still_wanted: &dyn Fn() -> Result<()>) -> Result<()> {
    let has_lookup = |piece: &&mut Piece<'_>| {
        piece.index.is_none() && matches!(piece.shard.records(), Some(Records::Lookup(_)))
    };
    let mut wanted: Vec<&mut Piece<'_>> = pieces.iter_mut().filter(has_lookup).collect();
    wanted.sort_by_key(|piece| piece.shard_number);
    for pieces in wanted.chunk_by_mut(|a, b| a.shard_number == b.shard_number) {
        let Some(Records::Lookup(lookup)) = pieces[0].shard.records() else { continue };
        let records: Vec<u64> = pieces.iter().map(|piece| piece.number).collect();
        for (piece, entry) in pieces.iter_mut().zip(lookup.entries(&records, still_wanted)?) {
            piece.entry = entry;
        }
    }
    Ok(())
}

/// Copies the pieces end to end into `block`, and gives the place of the first.
fn copy(
    files: &Files,
    pieces: &[Piece<'_>],
    request: &mut Request<'_>,
    block: &mut Block,
) -> Result<usize> {
    // Samples may have been appended within tar's padding, which leaves the size as it was. A remote
    // shard is not probed, so its end is fetched with its last sample, as a rule in one request.
    let is_last = |piece: &&Piece<'_>| {
        let Shard { summary, blob, .. } = piece.shard;
        files.remote
            && piece.number + 1 == summary.records()
            && !summary.compressed
            && blob.is_remote()
    };
    let end_of = |Shard { summary, .. }: &Shard| {
        summary.data_bytes..summary.file_bytes.min(summary.data_bytes + END_BYTES)
    };
    let ends = pieces.iter().filter(is_last).map(|piece| length(&end_of(piece.shard)));
    let place = block.reset(pieces.iter().map(|piece| piece.entry.len as usize).chain(ends).sum());
    let mut at = place.start;
    for pieces in pieces.chunk_by(|a, b| a.shard.summary.compressed == b.shard.summary.compressed) {
        if pieces[0].shard.summary.compressed {
            let still_wanted: StillWanted = Arc::new(request.still_wanted());
            for Piece { shard, shard_number, entry, .. } in pieces {
                let out = &mut block.bytes[at..][..entry.len as usize];
                let place = (*shard_number, entry.offset, shard.summary.data_bytes);
                files.copy_unpacked(request, place, out, &still_wanted)?;
                at += out.len();
            }
            continue;
        }
        let mut ranges: Vec<_> =
            pieces.iter().map(|it| (&*it.shard.blob, it.entry.range())).collect();
        let data_bytes: usize = ranges.iter().map(|(_, range)| length(range)).sum();
        let lasts = || pieces.iter().filter(is_last).map(|piece| piece.shard);
        ranges.extend(lasts().map(|shard| (&*shard.blob, end_of(shard))));
        copy_ranges(&ranges, &mut block.bytes[at..], &request.still_wanted())?;
        at += data_bytes;
        let mut ends = &block.bytes[at..];
        for shard in lasts() {
            if ends
                .split_off(..length(&end_of(shard)))
                .unwrap_or_default()
                .iter()
                .any(|&it| it != 0)
            {
                return Err(shard.changed());
            }
        }
    }
    Ok(place.start)
}
