//! How a file of tokens is cut into chunks.

use std::ops::Range;

use feedline_core::{Error, Fingerprint, Result};

/// Cuts files of the formats `tokens` and `megatron` into finished rows: the `i32` arrays `tokens`,
/// `tokens_seg` and `tokens_pos`. A file's last row is padded with 0.
///
/// ```
/// use feedline_formats::{Chunks, Shards, Tokens};
/// use feedline_loader::{Pipeline, World};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("train.bin");
/// std::fs::write(&path, [5u8, 6, 9, 7, 8, 9]).unwrap();
/// let shards = Shards::new([path]).format(Tokens::new(Some("uint8"))?);
/// let rows = shards.chunks(Chunks::new(4).overlap(1).eos(9)).open()?;
///
/// let batches = Pipeline::new(rows).batch_arrays_with(2, Chunks::collate);
/// let batch = batches.eval().start(World::single())?.next().unwrap()?;
/// assert_eq!(batch.array("tokens")?.values::<i32>()?, [5, 6, 9, 7, 7, 8, 9, 0]);
/// assert_eq!(batch.array("tokens_seg")?.values::<i32>()?, [1, 1, 1, 2, 1, 1, 1, 0]);
/// assert_eq!(batch.array("tokens_pos")?.values::<i32>()?, [0, 1, 2, 0, 0, 1, 2, 0]);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Chunks {
    pub(crate) length: usize,
    pub(crate) overlap: usize,
    pub(crate) eos: Option<i32>,
}

impl Chunks {
    /// The most tokens in a chunk.
    pub const MAX_LENGTH: usize = 1 << 24;

    /// Chunks of `length` tokens. Their segments are Megatron's documents, and a row of raw tokens
    /// is one segment.
    pub fn new(length: usize) -> Self {
        Self { length, overlap: 0, eos: None }
    }

    /// The tokens that a chunk shares with the next. The default is 0.
    pub fn overlap(self, tokens: usize) -> Self {
        Self { overlap: tokens, ..self }
    }

    /// Ends a segment after each such token, and nowhere else.
    pub fn eos(self, token: i32) -> Self {
        Self { eos: Some(token), ..self }
    }

    pub(crate) fn check(self) -> Result<()> {
        let Self { length, overlap, .. } = self;
        if !(1..=Self::MAX_LENGTH).contains(&length) {
            return Err(Error::new(format!("chunk is {length}, and must be from 1 to 2^24")));
        }
        if overlap >= length {
            let problem = format!("overlap is {overlap}, and must be less than chunk, {length}");
            return Err(Error::new(problem));
        }
        Ok(())
    }

    fn stride(self) -> u64 {
        (self.length - self.overlap) as u64
    }

    /// The number of chunks in a file of `tokens` tokens. Each has a token that no earlier one has.
    pub(crate) fn count(self, tokens: u64) -> u64 {
        tokens.saturating_sub(self.overlap as u64).div_ceil(self.stride()).max(tokens.min(1))
    }

    /// The tokens of chunk `number`, in a file of `tokens` tokens.
    pub(crate) fn range(self, number: u64, tokens: u64) -> Range<u64> {
        let start = number * self.stride();
        start..tokens.min(start + self.length as u64)
    }

    pub(crate) fn fingerprint(self) -> Fingerprint {
        let eos = self.eos.map_or(u64::MAX, |token| token.cast_unsigned().into());
        Fingerprint::new().word(self.length as u64).word(self.overlap as u64).word(eos)
    }
}
