//! Reading records that are whole files.

use feedline_core::{Error, Result};
use feedline_loader::{Lease, Request};
use feedline_storage::{Blob, Location, copy_ranges};

use super::files::Files;
use crate::index::summary::Summary;
use crate::sample::Block;
use crate::scanner::{Member, Records};

const MAX_BYTES: u64 = 1 << 30;

/// The file of a member of `folder`, and its size.
pub(crate) fn open(folder: &Location, member: &Member) -> Result<(Blob, u64)> {
    let location = folder.join(&member.name);
    let blob = Blob::with_size(&location, member.size.filter(|_| location.is_remote()));
    match blob.size()? {
        0 => Err(Error::new(format!("{location} is empty"))),
        size @ ..=MAX_BYTES => Ok((blob, size)),
        _ => Err(Error::new(format!("{location} is over 1 GiB, which is too large for a sample"))),
    }
}

/// Tells the disk of the files at `places`.
pub(crate) fn will_read(files: &Files, places: &[(usize, u64)]) -> Result<()> {
    for &(number, record) in places {
        let shard = &files.shards[number];
        if let Some(Records::Members(members)) = shard.records() {
            let (blob, size) = open(&shard.blob.location(), &members[record as usize])?;
            feedline_storage::will_read(vec![(&blob, 0..size)]);
        }
    }
    Ok(())
}

/// Reads the files at `places`, each a folder's number and a member's.
pub(crate) fn read(
    files: &Files,
    places: &[(usize, u64)],
    request: &mut Request<'_>,
) -> Result<Lease<Block>> {
    let find = |&(number, record): &(usize, u64)| {
        let shard = &files.shards[number];
        let Some(Records::Members(members)) = shard.records() else { return Err(shard.changed()) };
        let member = &members[record as usize];
        open(&shard.blob.location(), member).map(|(blob, size)| (member, blob, size))
    };
    let found = places.iter().map(find).collect::<Result<Vec<_>>>()?;
    let ranges: Vec<_> = found.iter().map(|(_, blob, size)| (blob, 0..*size)).collect();
    let mut block = files.blocks.take();
    let place = block.reset(found.iter().map(|(.., size)| *size as usize).sum());
    let Block { bytes, layout } = &mut *block;
    copy_ranges(&ranges, &mut bytes[place.clone()], &request.still_wanted())?;

    let mut start = place.start;
    for (&(number, record), (member, blob, size)) in places.iter().zip(&found) {
        let (shard, place) = (&files.shards[number], start..start + *size as usize);
        let stored = &bytes[place.clone()];
        if member.crc.is_some_and(|crc| crc != crc32fast::hash(stored)) {
            return Err(Summary::mismatch(blob));
        }
        start = place.end;
        layout.push((number, &shard.name), record, place, |fields| {
            fields.set_key(member.name.as_bytes());
            shard.format.fields(stored, fields)
        })?;
    }
    Ok(block)
}
