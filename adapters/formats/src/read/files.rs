//! What reads of any layout share: the open shards, their indexes' entries, and their streams.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use feedline_core::Result;
use feedline_loader::{Recycler, Request};
use feedline_storage::{Blob, PageCache, StillWanted, copy_ranges};

use super::pages::{PAGE_BYTES, Page, PageStream, SharedPages};
use crate::access;
use crate::format::Format;
use crate::groups::RecordBuffer;
use crate::index::entry::Entry;
use crate::sample::Block;
use crate::scanner::MAX_INFLATED_BYTES;
use crate::schema::Schema;
use crate::shard::{Index, Shard, in_file};
use crate::stream::{Stream, read_whole};

/// Spare buffers never outnumber those that were once in use together, so this is only a backstop.
const SPARE_BLOCKS: usize = 1 << 12;
const PAGE_CACHE_BYTES: u64 = 48 << 20;
/// A set that is held is far smaller, unless its metadata misleads.
const MAX_HELD_BYTES: u64 = 1 << 30;
const INDEX_PAGE_BYTES: u64 = 24 << 10;
/// Fewer pages are quicker to look up, but more of them lie partly outside a window.
const ROW_PAGE_BYTES: u64 = 96 << 10;

/// The open shards of one format.
#[derive(Debug)]
pub(crate) struct Files {
    pub(crate) format: Arc<dyn Format>,
    pub(crate) shards: Vec<Shard>,
    pub(crate) bytes: u64,
    /// The size of the files, which is less than `bytes` if records overlap.
    pub(crate) file_bytes: u64,
    pub(crate) remote: bool,
    pub(crate) schema: Schema,
    /// Whether all that is decoded stays in `pages`.
    pub(crate) is_held: bool,
    pub(super) pages: SharedPages,
    pub(crate) blocks: Recycler<Block>,
    /// Of remote indexes.
    index_pages: LazyLock<PageCache>,
    /// Of tables that cannot be mapped.
    pub(crate) row_pages: LazyLock<PageCache>,
}

/// Where one stream of reads has got to, and in which compressed shard.
#[derive(Default)]
enum Cursor {
    #[default]
    Closed,
    Streaming(usize, Stream),
    Inflated(usize, Arc<Vec<u8>>),
}

impl Files {
    pub(crate) fn new(format: Arc<dyn Format>, shards: Vec<Shard>, schema: Schema) -> Self {
        Self {
            format,
            schema,
            is_held: access::is_held(&shards),
            pages: SharedPages::default(),
            bytes: shards.iter().map(|it| it.summary.data_bytes).fold(0, u64::saturating_add),
            file_bytes: shards.iter().map(|it| it.summary.file_bytes).fold(0, u64::saturating_add),
            remote: shards.iter().any(|shard| shard.blob.is_remote()),
            shards,
            blocks: Recycler::new(SPARE_BLOCKS),
            index_pages: LazyLock::new(|| PageCache::new(PAGE_CACHE_BYTES, INDEX_PAGE_BYTES)),
            row_pages: LazyLock::new(|| PageCache::new(PAGE_CACHE_BYTES, ROW_PAGE_BYTES)),
        }
    }

    /// The same files, for one pass in storage order, which needs nothing to be kept.
    pub(crate) fn read_once(self) -> Self {
        Self { is_held: false, ..self }
    }

    /// How much of what `request` decodes is to be kept for others.
    pub(super) fn shared_bytes(&self, request: &Request<'_>) -> u64 {
        if self.is_held { MAX_HELD_BYTES } else { request.shared_bytes() }
    }

    /// The entries with these numbers, from their shards' indexes.
    pub(crate) fn entries<'a>(
        &self,
        wanted: impl Iterator<Item = (&'a Shard, &'a Index, u64)> + Clone,
        still_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Entry>> {
        let mut ranges: Vec<(&Blob, Range<u64>)> =
            Vec::with_capacity(wanted.size_hint().1.unwrap_or(0));
        ranges.extend(
            wanted.clone().map(|(_, it, number)| (&*it.blob, it.summary.entry_range(number))),
        );
        let count = ranges.len();
        // A shard and its index may both have been replaced since their manifest was written.
        let firsts = wanted.filter(|(_, _, number)| *number == 0);
        ranges.extend(
            firsts.clone().map(|(_, it, _)| (&*it.blob, 0..it.summary.stored_bytes() as u64)),
        );

        let mut bytes = vec![0; ranges.iter().map(|(_, range)| length(range)).sum()];
        let copied = match self.remote {
            true => self.index_pages.copy_ranges(&ranges, &mut bytes, still_wanted),
            false => copy_ranges(&ranges, &mut bytes, still_wanted),
        };
        copied.map_err(|error| match error.cause().map(io::Error::kind) {
            Some(ErrorKind::NotFound | ErrorKind::Other) => error.cure(
                "this index was there when the shard was opened or its manifest was written; restore it, or run `feedline index --keep-indexes`",
            ),
            _ => error,
        })?;
        let mut rest = &bytes[..];
        let mut pieces =
            ranges.iter().map(|(_, range)| rest.split_off(..length(range)).unwrap_or_default());
        let entries = pieces.by_ref().take(count).map(Entry::from_bytes).collect();
        match firsts.zip(pieces).find(|((_, index, _), stored)| index.summary.to_bytes() != *stored)
        {
            Some(((shard, ..), _)) => Err(shard.changed()),
            None => Ok(entries),
        }
    }

    /// Fills `out` from `offset` of compressed shard `number`, with the request's stream. `end` is
    /// where the set's last record of that shard ends.
    pub(crate) fn copy_unpacked(
        &self,
        request: &mut Request<'_>,
        (number, offset, end): (usize, u64, u64),
        out: &mut [u8],
        still_wanted: &StillWanted,
    ) -> Result<()> {
        let (shard, capacity) = (&self.shards[number], self.shared_bytes(request));
        if capacity > 0 && !shard.summary.is_table && !shard.summary.needs_seeking() {
            let copied = self.copy_shared((number, offset), out, capacity, still_wanted);
            return copied.map_err(|error| in_file(&shard.blob, error));
        }
        let cursor = request.cursor::<Cursor>();
        let mut copy = || loop {
            match cursor {
                Cursor::Inflated(open, whole) if *open == number => {
                    let stored =
                        whole.get(offset as usize..).and_then(|rest| rest.get(..out.len()));
                    out.copy_from_slice(stored.ok_or_else(|| shard.changed())?);
                    return Ok(());
                }
                Cursor::Streaming(open, stream) if *open == number && stream.position <= offset => {
                    stream.copy(offset, out, still_wanted)?;
                    return if stream.position == end {
                        stream.finish(still_wanted)
                    } else {
                        Ok(())
                    };
                }
                _ if shard.summary.needs_seeking() => {
                    *cursor = Cursor::Inflated(number, inflated(shard, still_wanted)?);
                }
                _ => *cursor = Cursor::Streaming(number, Stream::new(shard.unpack(still_wanted)?)),
            }
        };
        copy().map_err(|error| in_file(&shard.blob, error))
    }

    /// Fills `out` from `offset` of compressed shard `number`, through the shared pages.
    fn copy_shared(
        &self,
        (number, mut offset): (usize, u64),
        mut out: &mut [u8],
        capacity: u64,
        still_wanted: &StillWanted,
    ) -> Result<()> {
        let (shard, end) = (&self.shards[number], self.shards[number].summary.data_bytes);
        let open = || {
            PageStream::open(number, 0..end, still_wanted, |still_wanted| {
                let mut stream = Stream::new(shard.unpack(&still_wanted)?);
                Ok(Box::new(move |start| {
                    let places = start..end.min(start + PAGE_BYTES);
                    let mut bytes = vec![0; length(&places)];
                    stream.copy(start, &mut bytes, &still_wanted)?;
                    if places.end == end {
                        stream.finish(&still_wanted)?;
                    }
                    Ok(Page { places, records: RecordBuffer { bytes, ends: Vec::new() } })
                }))
            })
        };
        while !out.is_empty() {
            let page = match self.pages.get(number, offset) {
                Some(page) => page,
                None => self.pages.decode((number, 0, offset), capacity, still_wanted, open)?,
            };
            let held = &page.records.bytes[(offset - page.places.start) as usize..];
            let part = out.split_off_mut(..held.len().min(out.len())).unwrap_or_default();
            part.copy_from_slice(&held[..part.len()]);
            offset += part.len() as u64;
        }
        Ok(())
    }
}

/// All of a compressed shard, which its streams share.
fn inflated(shard: &Shard, still_wanted: &StillWanted) -> Result<Arc<Vec<u8>>> {
    let mut shared = shard.inflated.lock();
    if let Some(whole) = shared.upgrade() {
        return Ok(whole);
    }
    let whole = read_whole(&mut shard.unpack(still_wanted)?, MAX_INFLATED_BYTES, still_wanted)?;
    let whole = Arc::new(whole);
    *shared = Arc::downgrade(&whole);
    Ok(whole)
}

pub(crate) fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Fails if any of `blobs` has been written to. That is all the guard of data with no checksums.
pub(crate) fn check_unchanged(mut blobs: Vec<&Blob>) -> Result<()> {
    blobs.sort_unstable_by_key(|&blob| std::ptr::from_ref(blob));
    blobs.dedup_by_key(|blob| std::ptr::from_ref(*blob));
    blobs.into_iter().try_for_each(Blob::check_unchanged)
}
