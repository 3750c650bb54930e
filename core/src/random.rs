//! The hash and the generator behind every order. docs/order.md specifies both: they never change.

use core::convert::Infallible;

use crate::SampleId;

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function: a bijection in which every bit depends on every bit.
const fn scramble(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// A 64-bit hash that is the same in every release and on every machine. Not cryptographic.
///
/// A source uses it to describe its data, so that a checkpoint is refused on other data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// The hash of nothing.
    pub const fn new() -> Self {
        Self(0)
    }

    /// Adds a number.
    #[must_use]
    pub const fn word(self, word: u64) -> Self {
        Self(scramble(self.0.wrapping_add(GOLDEN) ^ word))
    }

    /// Adds the length of `bytes`, then the bytes as little-endian words, the last padded with 0.
    #[must_use]
    pub fn bytes(self, bytes: &[u8]) -> Self {
        bytes.chunks(8).fold(self.word(bytes.len() as u64), |hash, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            hash.word(u64::from_le_bytes(word))
        })
    }

    /// The hash of what was added.
    pub const fn finish(self) -> u64 {
        self.0
    }
}

/// What a key is for, so that no two uses of one seed share random numbers.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Full = 1,
    Blocks = 2,
    Window = 3,
    Map = 4,
    Buffer = 5,
    Rotation = 6,
}

pub(crate) fn key(seed: u64, source: u32, epoch: u64, purpose: Purpose) -> Fingerprint {
    Fingerprint::new().word(seed).word(source.into()).word(epoch).word(purpose as u64)
}

/// The generator that a map is given (SplitMix64). It implements [`rand_core::Rng`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampleRng(u64);

impl SampleRng {
    /// The generator for `sample` in the pipeline's map number `map`, counted from 0.
    pub fn new(seed: u64, sample: SampleId, map: u32) -> Self {
        let key = key(seed, sample.source, sample.epoch, Purpose::Map);
        Self::keyed(key.word(sample.index).word(map.into()))
    }

    /// The generator that starts from `key`.
    pub const fn keyed(key: Fingerprint) -> Self {
        Self(key.finish())
    }

    /// A number in `0..bound`, or 0 if `bound` is 0. Its bias is at most `bound / 2^64`.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.word()) * u128::from(bound)) >> 64) as u64
    }

    /// A number in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub(crate) fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        scramble(self.0)
    }
}

impl rand_core::TryRng for SampleRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.word() >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.word())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.word().to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}
