//! One file of tokens, as its chunks are read.

use std::ops::Range;

use feedline_core::{Error, Result};
use feedline_loader::DType;

use super::convert::{Cell, to_i32};
use super::settings::Chunks;
use crate::megatron::index::Index;

/// Where a file's tokens lie, and how they are stored.
#[derive(Debug)]
pub(crate) struct TokenFile {
    pub(crate) dtype: DType,
    pub(crate) big_endian: bool,
    /// The offset of the first token.
    pub(crate) start: u64,
    pub(crate) tokens: u64,
    /// The index that lists its documents.
    pub(crate) documents: Option<Index>,
}

/// A file of tokens with the way it is cut.
#[derive(Debug)]
pub(crate) struct ChunkedFile {
    pub(crate) file: TokenFile,
    pub(crate) chunks: Chunks,
    pub(crate) fingerprint: u64,
}

impl ChunkedFile {
    pub(crate) fn count(&self) -> u64 {
        self.chunks.count(self.file.tokens)
    }

    /// The stored size of a chunk that needs no padding.
    pub(crate) fn chunk_bytes(&self) -> u64 {
        (self.chunks.length * self.file.dtype.size()) as u64
    }

    /// Where chunk `number` lies in the file.
    pub(crate) fn bytes(&self, number: u64) -> Range<u64> {
        let tokens = self.chunks.range(number, self.file.tokens);
        let offset = |token: u64| self.file.start + token * self.file.dtype.size() as u64;
        offset(tokens.start)..offset(tokens.end)
    }

    /// Writes chunk `number` from its `stored` bytes, and pads it. Gives the number of its tokens.
    pub(crate) fn write(&self, number: u64, stored: &[u8], row: &mut [Cell]) -> Result<usize> {
        let TokenFile { dtype, big_endian, tokens, .. } = self.file;
        let (real, padding) = row.split_at_mut(stored.len() / dtype.size());
        padding.fill(Cell::default());
        to_i32(dtype, big_endian, stored, real).map_err(|(at, value)| {
            let token = self.chunks.range(number, tokens).start + at as u64;
            Error::new(format!("token {token} is {value}, which is no integer of 32 signed bits"))
                .cure(format!("the file is damaged, or does not hold tokens of {dtype}"))
        })?;
        Ok(real.len())
    }
}
