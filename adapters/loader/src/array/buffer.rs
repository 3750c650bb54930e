//! The bytes of an array.

use bytes::Bytes;

const ALIGN: usize = 64;

pub(super) enum Buffer {
    /// One number, which is not worth an allocation.
    Scalar(u64),
    /// Bytes that start at a multiple of 64. It pads a plain allocation, because asking the allocator
    /// for alignment is several times slower, and most fields of every example have one of these.
    Aligned { bytes: Vec<u8>, start: usize },
    /// A part of what a source has read. It is copied before it is changed.
    Shared(Bytes),
}

impl Buffer {
    /// A copy of `bytes`, followed by zeros up to `len`.
    pub(super) fn new(bytes: &[u8], len: usize) -> Self {
        let mut all = Vec::<u8>::with_capacity(len + ALIGN);
        let start = all.as_ptr().addr().wrapping_neg() % ALIGN;
        all.resize(start, 0);
        all.extend_from_slice(bytes);
        all.resize(start + len, 0);
        Self::Aligned { bytes: all, start }
    }

    /// A copy of up to eight bytes, followed by zeros.
    pub(super) fn scalar(bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Self::Scalar(u64::from_ne_bytes(word))
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Scalar(word) => bytemuck::bytes_of(word),
            Self::Aligned { bytes, start } => &bytes[*start..],
            Self::Shared(bytes) => bytes,
        }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Scalar(word) => bytemuck::bytes_of_mut(word),
            Self::Aligned { bytes, start } => &mut bytes[*start..],
            Self::Shared(bytes) => {
                *self = Self::new(bytes, bytes.len());
                self.bytes_mut()
            }
        }
    }

    /// The bytes that it has allocated.
    pub(super) fn capacity(&self) -> usize {
        match self {
            Self::Scalar(_) => 0,
            Self::Aligned { bytes, .. } => bytes.capacity(),
            Self::Shared(bytes) => bytes.len(),
        }
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        match self {
            Self::Scalar(word) => Self::Scalar(*word),
            Self::Aligned { .. } => Self::new(self.bytes(), self.bytes().len()),
            Self::Shared(bytes) => Self::Shared(bytes.clone()),
        }
    }
}
