//! Bytes that start at a multiple of 64.

const ALIGN: usize = 64;

/// It pads a plain allocation, because asking the allocator for alignment is several times slower,
/// and every field of every example has one of these.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// A copy of `bytes`, followed by zeros up to `len`.
    pub(super) fn new(bytes: &[u8], len: usize) -> Self {
        let mut all = Vec::<u8>::with_capacity(len + ALIGN);
        let start = all.as_ptr().addr().wrapping_neg() % ALIGN;
        all.resize(start, 0);
        all.extend_from_slice(bytes);
        all.resize(start + len, 0);
        Self { bytes: all, start }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::new(self.bytes(), self.bytes().len())
    }
}
