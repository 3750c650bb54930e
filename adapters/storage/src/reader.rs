//! A blob as a stream.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use feedline_core::Result;

use crate::blob::{Blob, copy_ranges};
use crate::range::length;

const FILE_BUFFER_BYTES: u64 = 32 << 10;
const REQUEST_BYTES: u64 = 4 << 20;

/// A check that fails once a read is no longer wanted.
pub type StillWanted = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Reads a [`Blob`] through a buffer. An I/O error that it gives holds a feedline error.
pub struct Reader {
    blob: Arc<Blob>,
    still_wanted: StillWanted,
    size: u64,
    position: u64,
    /// The part of the blob that `buffer` holds.
    buffered: Range<u64>,
    buffer: Vec<u8>,
}

impl Reader {
    /// Starts at the blob's first byte.
    pub fn new(blob: Arc<Blob>, still_wanted: StillWanted) -> Result<Self> {
        let size = blob.size()?;
        Ok(Self { blob, still_wanted, size, position: 0, buffered: 0..0, buffer: Vec::new() })
    }

    fn next_range(&self, bytes: u64) -> Range<u64> {
        self.position..self.size.min(self.position + bytes)
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if !self.buffered.contains(&self.position) {
            let bytes = if self.blob.is_remote() { REQUEST_BYTES } else { FILE_BUFFER_BYTES };
            let range = self.next_range(bytes);
            self.buffered = 0..0;
            self.buffer.resize(length(&range), 0);
            copy_ranges(&[(&self.blob, range.clone())], &mut self.buffer, &*self.still_wanted)
                .map_err(io::Error::other)?;
            self.buffered = range;
        }
        Ok(&self.buffer[(self.position - self.buffered.start) as usize..])
    }

    fn consume(&mut self, bytes: usize) {
        self.position += bytes as u64;
    }
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = if self.blob.is_remote() || self.buffered.contains(&self.position) {
            self.fill_buf()?.read(out)?
        } else {
            // A file is read no further than is asked for, since a seek may follow.
            let range = self.next_range(out.len() as u64);
            copy_ranges(&[(&self.blob, range.clone())], out, &*self.still_wanted)
                .map_err(io::Error::other)?;
            length(&range)
        };
        self.consume(len);
        Ok(len)
    }
}

impl Seek for Reader {
    /// A place past the end is taken for the end.
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        let position = match place {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?.min(self.size);
        Ok(self.position)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("position", &self.position).finish_non_exhaustive()
    }
}
