//! Reading chunks of stored tokens.

use feedline_core::Result;
use feedline_loader::{Arrays, Lease, Request};
use feedline_storage::{Blob, copy_ranges};

use super::files::{Files, check_unchanged, length};
use crate::chunks::file::ChunkedFile;
use crate::chunks::rows::{SEGMENT_ENDS, Segments, TOKENS, write_batch};
use crate::index::summary::Summary;
use crate::megatron::documents::{self, Ends, Span};
use crate::sample::Block;
use crate::shard::{Shard, in_file};

/// Local chunks are gathered about this many bytes at a time, which stay in a core's cache.
const GATHER_BYTES: u64 = 128 << 10;

/// A wanted chunk.
struct Chunk<'a> {
    shard: &'a Shard,
    file: &'a ChunkedFile,
    number: u64,
    /// Where Megatron's documents end within it.
    document_ends: Ends,
    /// What the shard's index says that its checksum is.
    checksum: Option<u32>,
}

impl Chunk<'_> {
    fn checksum_of(&self, stored: &[u8]) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update(stored);
        self.document_ends.iter().for_each(|end| crc.update(&end.to_le_bytes()));
        crc.finalize()
    }
}

/// Writes a batch of the shape `[rows, length]` from the chunks at `places`, each a shard's number
/// and a chunk's. The rows after those are padding.
pub(crate) fn fill(
    files: &Files,
    places: &[(usize, u64)],
    request: &Request<'_>,
    shape @ [rows, length]: [usize; 2],
    out: &mut Arrays,
) -> Result<()> {
    write_batch(shape, out, |cells| {
        let (real, padding) = cells.split_at_mut(places.len() * length);
        let mut segments = write_tokens(files, places, request, real)?;
        padding.fill([0; 4]);
        (places.len()..rows).for_each(|_| segments.push_padding());
        Ok(segments)
    })
}

/// The chunks at `places` as samples of `length` tokens.
pub(crate) fn samples(
    files: &Files,
    places: &[(usize, u64)],
    request: &Request<'_>,
    length: usize,
) -> Result<Lease<Block>> {
    let (mut block, row_bytes) = (files.blocks.take(), 4 * length);
    let tokens = block.reset(places.len() * row_bytes);
    let Block { bytes, layout } = &mut *block;
    let segments = write_tokens(files, places, request, bytes[tokens.clone()].as_chunks_mut().0)?;
    // The ends of all rows' segments follow the tokens.
    let end = tokens.end + 4 * segments.rows().map(<[u32]>::len).sum::<usize>();
    bytes.resize(bytes.len().max(end), 0);
    let mut at = tokens.end;
    for (row, (&(shard, number), ends)) in places.iter().zip(segments.rows()).enumerate() {
        let (start, own) = (tokens.start + row * row_bytes, at..at + 4 * ends.len());
        at = own.end;
        let cells = bytes[own.clone()].as_chunks_mut().0;
        cells.iter_mut().zip(ends).for_each(|(cell, end)| *cell = end.to_ne_bytes());
        layout.push((shard, &files.shards[shard].name), number, 0..end, |fields| {
            fields.add(SEGMENT_ENDS, own);
            fields.add(TOKENS, start..start + row_bytes);
            Ok(())
        })?;
    }
    Ok(block)
}

/// Tells the disk of the chunks at `places`.
pub(crate) fn will_read(files: &Files, places: &[(usize, u64)]) -> Result<()> {
    let chunks = open(files, places)?;
    feedline_storage::will_read(
        chunks.iter().map(|it| (&*it.shard.blob, it.file.bytes(it.number))).collect(),
    );
    Ok(())
}

/// Appends the checksum that an index holds of each chunk at `places`.
pub(crate) fn checksums(files: &Files, places: &[(usize, u64)], out: &mut Vec<u32>) -> Result<()> {
    read(files, places, &|| Ok(()), |chunk, stored| {
        out.push(chunk.checksum_of(stored));
        Ok(())
    })
}

/// Writes the chunks' padded tokens end to end into `cells`, and gives their segments.
fn write_tokens(
    files: &Files,
    places: &[(usize, u64)],
    request: &Request<'_>,
    mut cells: &mut [[u8; 4]],
) -> Result<Segments> {
    let mut segments = Segments::default();
    read(files, places, &request.still_wanted(), |chunk, stored| {
        let Chunk { shard, file, number, document_ends, .. } = chunk;
        let row = cells.split_off_mut(..file.chunks.length).unwrap_or_default();
        let real = file.write(*number, stored, row).map_err(|it| in_file(&shard.blob, it))?;
        segments.push(&row[..real], file.chunks.eos, document_ends);
        Ok(())
    })?;
    Ok(segments)
}

/// Lends each chunk's stored bytes to `take`, in the order of `places`. If it fails, what `take`
/// was given must not be used.
fn read(
    files: &Files,
    places: &[(usize, u64)],
    still_wanted: &dyn Fn() -> Result<()>,
    mut take: impl FnMut(&Chunk<'_>, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut chunks = open(files, places)?;
    let unguarded = chunks.iter().filter(|chunk| chunk.shard.index().is_none());
    let unguarded: Vec<&Blob> = unguarded
        .flat_map(|&Chunk { shard, file, .. }| {
            file.file.documents.iter().map(|index| index.blob()).chain([&*shard.blob])
        })
        .collect();
    let mut read = || {
        find_documents(&mut chunks, still_wanted)?;
        look_up_checksums(files, &mut chunks, still_wanted)?;
        // A store is asked for all of them at once.
        let at_once = match chunks.first().filter(|_| !files.remote) {
            Some(first) => (GATHER_BYTES / first.file.chunk_bytes()).max(1) as usize,
            None => usize::MAX,
        };
        let (mut block, mut ranges) = (files.blocks.take(), Vec::new());
        for chunks in chunks.chunks(at_once) {
            ranges.clear();
            ranges.extend(chunks.iter().map(|it| (&*it.shard.blob, it.file.bytes(it.number))));
            let place = block.reset(ranges.iter().map(|(_, range)| length(range)).sum());
            copy_ranges(&ranges, &mut block.bytes[place.clone()], still_wanted)?;
            let mut rest = &block.bytes[place];
            for (chunk, (_, range)) in chunks.iter().zip(&ranges) {
                let stored = rest.split_off(..length(range)).unwrap_or_default();
                if chunk.checksum.is_some_and(|checksum| checksum != chunk.checksum_of(stored)) {
                    return Err(chunk.shard.changed());
                }
                take(chunk, stored)?;
            }
        }
        Ok(())
    };
    let result = read();
    // A change explains any other error.
    check_unchanged(unguarded).and(result)
}

/// The chunks at `places`, with their files mapped where the storage allows that.
fn open<'a>(files: &'a Files, places: &[(usize, u64)]) -> Result<Vec<Chunk<'a>>> {
    let mut chunks = Vec::with_capacity(places.len());
    for run in places.chunk_by(|a, b| a.0 == b.0) {
        let shard = &files.shards[run[0].0];
        shard.before_read(files.file_bytes)?;
        let file = shard.chunks()?;
        for blob in shard.index().map(|index| &index.blob).into_iter().chain([&shard.blob]) {
            blob.map(files.file_bytes)?;
        }
        chunks.extend(run.iter().map(|&(_, number)| Chunk {
            shard,
            file,
            number,
            document_ends: Ends::new(),
            checksum: None,
        }));
    }
    Ok(chunks)
}

fn find_documents(chunks: &mut [Chunk<'_>], still_wanted: &dyn Fn() -> Result<()>) -> Result<()> {
    let spans = chunks.iter().filter_map(|Chunk { shard, file, number, .. }| {
        let (index, bin_bytes) = (file.file.documents.as_ref()?, shard.summary.file_bytes);
        Some(Span { index, bin_bytes, bytes: file.bytes(*number) })
    });
    let ends = documents::ends(&spans.collect::<Vec<_>>(), still_wanted)?;
    let with_documents = chunks.iter_mut().filter(|chunk| chunk.file.file.documents.is_some());
    with_documents.zip(ends).for_each(|(chunk, ends)| chunk.document_ends = ends);
    Ok(())
}

fn look_up_checksums(
    files: &Files,
    chunks: &mut [Chunk<'_>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let wanted = chunks.iter().filter_map(|it| Some((it.shard, it.shard.index()?, it.number)));
    let entries = files.entries(wanted, still_wanted)?;
    let indexed = chunks.iter_mut().filter_map(|chunk| Some((chunk.shard.index()?, chunk)));
    for ((index, chunk), entry) in indexed.zip(entries) {
        let seal = Summary::seal(index.summary.contents.unwrap_or(0), chunk.number);
        chunk.checksum = Some(entry.check ^ seal);
    }
    Ok(())
}
