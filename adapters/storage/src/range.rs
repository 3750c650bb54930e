//! Ranges of bytes.

use std::ops::Range;

pub(crate) fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}
