//! An index's table of where records lie.

use std::ops::Range;

use feedline_core::Fingerprint;

/// The length of an entry in version 1, in version 2, and in version 2 for a row of a table.
pub(crate) const V1_BYTES: usize = 20;
pub(crate) const V2_BYTES: usize = 24;
pub(crate) const ROW_BYTES: usize = 4;
/// Version 1 gives lengths in blocks of 2^9 bytes.
const BLOCK_BITS: u32 = 9;

/// One range of a record. Entry `i` is the first range of record `i`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) offset: u64,
    pub(crate) len: u64,
    /// The entry of the record's next range, or 0.
    pub(crate) next: u32,
    /// In version 2, the record's checksum in its first entry. Otherwise the CRC-32 of the range's
    /// headers, XOR [`Entry::seal`].
    pub(crate) check: u32,
}

impl Entry {
    pub(crate) fn range(self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len)
    }

    /// A hash of entry `number`, so that one comparison notices both changed headers and a damaged
    /// entry.
    pub(crate) fn seal(self, number: u64) -> u32 {
        let sizes = self.len.rotate_left(32 - BLOCK_BITS) ^ u64::from(self.next);
        Fingerprint::new().word(number).word(self.offset).word(sizes).finish() as u32
    }

    /// Appends the entry as version 2 stores it, in `len` bytes.
    pub(crate) fn write(self, len: usize, out: &mut Vec<u8>) {
        if len == V2_BYTES {
            out.extend(self.offset.to_le_bytes());
            out.extend(self.len.to_le_bytes());
            out.extend(self.next.to_le_bytes());
        }
        out.extend(self.check.to_le_bytes());
    }

    /// Reads an entry of any of the three lengths.
    #[inline]
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let words = bytes.as_chunks::<4>().0;
        let word = |at: usize| u32::from_le_bytes(words[at]);
        let long = |at: usize| u64::from(word(at + 1)) << 32 | u64::from(word(at));
        match bytes.len() {
            V2_BYTES => Self { offset: long(0), len: long(2), next: word(4), check: word(5) },
            V1_BYTES => {
                let len = u64::from(word(2)) << BLOCK_BITS;
                Self { offset: long(0), len, next: word(3), check: word(4) }
            }
            _ => Self { check: word(0), ..Self::default() },
        }
    }
}
