//! Reading the rows of files that are stored in groups.

use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Lease, Request};
use feedline_storage::{StillWanted, large_buffer};

use super::files::Files;
use super::pages::{PAGE_BYTES, Page, PageStream};
use crate::groups::{FileBytes, GroupRead, Groups, RecordBuffer};
use crate::sample::Block;
use crate::shard::in_file;

/// A shared stream starts this many pages early, since other lanes may want rows just before.
const EARLY_PAGES: u64 = 16;

const MAX_RESERVED: usize = 16 << 20;

/// Where one stream of reads has got to.
#[derive(Default)]
struct Cursor {
    groups: Option<(usize, Arc<Groups>)>,
    stream: Option<PageStream>,
}

/// Reads the rows at `places`, each a shard's number and a row's.
pub(crate) fn read(
    files: &Files,
    places: &[(usize, u64)],
    request: &mut Request<'_>,
) -> Result<Lease<Block>> {
    let still_wanted: StillWanted = Arc::new(request.still_wanted());
    let (capacity, cursor) = (files.shared_bytes(request), request.cursor::<Cursor>());
    let mut block = files.blocks.take();
    let Block { bytes, layout } = block.emptied();
    let mut last: Option<(usize, Arc<Page>)> = None;
    for (done, &(number, row)) in places.iter().enumerate() {
        let shard = &files.shards[number];
        let page = match last.take() {
            Some((at, page)) if at == number && page.places.contains(&row) => page,
            _ => page(files, (number, row), capacity, cursor, &still_wanted)
                .map_err(|error| in_file(&shard.blob, error))?,
        };
        let (record, start) = (page.records.get((row - page.places.start) as usize), bytes.len());
        if start + record.len() > bytes.capacity() {
            // This page is a guide to the rest, but not a sure one.
            let mean = page.records.bytes.len() / page.records.ends.len();
            let rest = (mean * (places.len() - done) * 9 / 8).min(MAX_RESERVED).max(start / 4);
            let mut larger = large_buffer(start + record.len() + rest);
            larger.extend_from_slice(bytes);
            *bytes = larger;
        }
        bytes.extend_from_slice(record);
        layout.push((number, &shard.name), row, start..bytes.len(), |fields| {
            shard.format.fields(record, fields)
        })?;
        last = Some((number, page));
    }
    Ok(block)
}

/// The page with one row: from the shared pages if they have any `capacity`, or else from `cursor`.
fn page(
    files: &Files,
    (number, row): (usize, u64),
    capacity: u64,
    cursor: &mut Cursor,
    still_wanted: &StillWanted,
) -> Result<Arc<Page>> {
    if let Some(page) = (capacity > 0).then(|| files.pages.get(number, row)).flatten() {
        return Ok(page);
    }
    let shard = &files.shards[number];
    let groups = match cursor.groups.take() {
        Some((at, groups)) if at == number => groups,
        _ => {
            shard.before_read(files.bytes)?;
            let groups = shard.groups()?;
            files.schema.check(&shard.blob, &groups)?;
            groups
        }
    };
    let groups = &cursor.groups.insert((number, groups)).1;
    let (group, rows) = groups.around(row);
    let batch = (PAGE_BYTES / (groups.decoded_bytes / groups.rows()).max(1)).clamp(1, 4096);

    let open = |first: u64| {
        PageStream::open(number, first..rows.end, still_wanted, |still_wanted| {
            let index =
                shard.index().and_then(|it| Some((Arc::clone(&it.blob), it.summary.contents?)));
            let mut reader = (groups.open)(GroupRead {
                group,
                skip: first - rows.start,
                batch: batch as usize,
                columns: files.schema.columns.clone(),
                file: FileBytes { blob: Arc::clone(&shard.blob), index, still_wanted },
            })?;
            let (end, mut usual_bytes) = (rows.end, 0);
            Ok(Box::new(move |start| {
                let mut records = RecordBuffer::default();
                records.bytes.reserve(usual_bytes);
                reader(&mut records)?;
                let places = start..start + records.ends.len() as u64;
                if places.is_empty() || places.end > end {
                    let problem = format!(
                        "it is damaged: its data does not have the rows up to {end} that its metadata promises"
                    );
                    return Err(Error::new(problem));
                }
                usual_bytes = records.bytes.len() * 5 / 4;
                records.bytes.shrink_to_fit();
                Ok(Page { places, records })
            }))
        })
    };
    if capacity > 0 {
        let early = (row - rows.start).saturating_sub(EARLY_PAGES * batch) / batch * batch;
        let first = rows.start + if files.is_held { 0 } else { early };
        return files
            .pages
            .decode((number, rows.start, row), capacity, still_wanted, || open(first));
    }
    let waiting = cursor.stream.take().filter(|stream| stream.reaches(number, row));
    let mut stream = waiting.map_or_else(|| open(row), Ok)?;
    let page = stream.advance_to(row, still_wanted, |_| ())?;
    cursor.stream = Some(stream);
    Ok(page)
}
