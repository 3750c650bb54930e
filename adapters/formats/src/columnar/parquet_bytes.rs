//! The bytes of one row group's wanted columns, as the `parquet` crate asks for them.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use antidote::Mutex;
use bytes::Bytes;
use feedline_core::{Error, Result};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::groups::FileBytes;

/// Columns up to this size are read whole, and all in one call.
const WHOLE_BYTES: u64 = 1 << 20;
/// The same from a store, where it is also how far a larger column is read ahead.
const REMOTE_BYTES: u64 = 4 << 20;
/// This much holds a page's header, unless that has long statistics.
const HEADER_BYTES: u64 = 2 << 10;
const MAX_HEADERS: usize = 8192;

/// The headers of a remote file's pages by their offsets, which each seek in a row group walks.
pub(super) type Headers = Arc<Mutex<HashMap<u64, Bytes>>>;

struct Chunk {
    range: Range<u64>,
    /// The bytes that were read last, and where they start.
    held: Mutex<(u64, Bytes)>,
}

struct Shared {
    file: FileBytes,
    chunks: Vec<Chunk>,
    ahead: u64,
    headers: Option<Headers>,
    /// What a read failed with, since the crate keeps only the text of an error.
    failure: Mutex<Option<Error>>,
}

#[derive(Clone)]
pub(super) struct Chunks(Arc<Shared>);

impl Chunks {
    /// `ranges` are the columns' own. `headers` is given if only a part of their rows is wanted.
    pub(super) fn new(
        file: FileBytes,
        ranges: Vec<Range<u64>>,
        headers: Option<Headers>,
    ) -> Result<Self> {
        let is_bulk = file.is_remote() && headers.is_none();
        let (most, ahead) =
            if is_bulk { (REMOTE_BYTES, REMOTE_BYTES) } else { (WHOLE_BYTES, HEADER_BYTES) };
        let first = |range: &Range<u64>| match range.end - range.start {
            len if len <= most || is_bulk => range.start..range.start + len.min(most),
            _ => range.start..range.start,
        };
        let firsts = file.read_many(&ranges.iter().map(first).collect::<Vec<_>>())?;
        let chunk = |(range, bytes): (Range<u64>, _)| Chunk {
            held: Mutex::new((range.start, bytes)),
            range,
        };
        let chunks = ranges.into_iter().zip(firsts).map(chunk).collect();
        let headers = headers.filter(|_| file.is_remote());
        Ok(Self(Arc::new(Shared { file, chunks, ahead, headers, failure: Mutex::default() })))
    }

    /// The error to give for one of the crate's.
    pub(super) fn cause(&self, error: impl std::fmt::Display) -> Error {
        let failure = self.0.failure.lock().take();
        failure.unwrap_or_else(|| Error::new(format!("it is damaged, or cannot be read: {error}")))
    }

    /// At least `len` bytes from `start`, and up to `ahead` more if they have to be read.
    fn at(&self, start: u64, len: u64, ahead: u64) -> io::Result<Bytes> {
        let end = start.saturating_add(len);
        let holds = |chunk: &&Chunk| chunk.range.contains(&start) && end <= chunk.range.end;
        let chunk = self.0.chunks.iter().find(holds);
        let chunk = chunk.ok_or_else(|| io::Error::other("a page reaches past its column"))?;
        let (from, held) = &mut *chunk.held.lock();
        let is_within = (*from..*from + held.len() as u64).contains(&start);
        *held = if is_within { held.slice((start - *from) as usize..) } else { Bytes::new() };
        *from = start;
        if (held.len() as u64) < len {
            // A few bytes are cheaper to read again than a page is to copy.
            let kept = if held.len() as u64 > 2 * HEADER_BYTES { held.len() } else { 0 };
            let range = start + kept as u64..chunk.range.end.min(end.saturating_add(ahead));
            let more = self.0.file.read(range).map_err(|error| {
                *self.0.failure.lock() = Some(error);
                io::Error::other("a read failed")
            })?;
            *held = if kept == 0 { more } else { [&held[..], &more].concat().into() };
        }
        let bytes = held.clone();
        if len > 2 * HEADER_BYTES && ahead == HEADER_BYTES && held.len() as u64 <= len + ahead {
            // The page is about to be decompressed, and its buffer can then go.
            (*from, *held) = (end, Bytes::copy_from_slice(&bytes[len as usize..]));
        }
        Ok(bytes)
    }

    fn header_at(&self, start: u64) -> io::Result<Bytes> {
        let Some(headers) = &self.0.headers else { return self.at(start, 1, self.0.ahead) };
        if let Some(known) = headers.lock().get(&start) {
            return Ok(known.clone());
        }
        let bytes = self.at(start, 1, HEADER_BYTES)?;
        let mut headers = headers.lock();
        if headers.len() < MAX_HEADERS {
            headers.insert(
                start,
                Bytes::copy_from_slice(&bytes[..bytes.len().min(HEADER_BYTES as usize)]),
            );
        }
        Ok(bytes)
    }
}

/// Reads a page's header.
pub(super) struct HeaderReader {
    chunks: Chunks,
    position: u64,
    held: Bytes,
}

impl Read for HeaderReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !out.is_empty() {
            self.held = self.chunks.header_at(self.position)?;
        }
        let len = out.len().min(self.held.len());
        bytes::Buf::copy_to_slice(&mut self.held, &mut out[..len]);
        self.position += len as u64;
        Ok(len)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file.size().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = HeaderReader;

    fn get_read(&self, position: u64) -> Result<HeaderReader, ParquetError> {
        Ok(HeaderReader { chunks: self.clone(), position, held: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        match len {
            0 => Ok(Bytes::new()),
            _ => Ok(self.at(start, len as u64, self.0.ahead)?.slice(..len)),
        }
    }
}
