//! The zeros after an archive's end: tar's padding, or the space that a download has not filled.

use feedline_core::{Error, Result};

use crate::index::summary::Summary;
use crate::stream::UNFINISHED;

const BLOCK: u64 = 512;
/// tar pads an archive to 10 KiB, unless it is told otherwise.
const USUAL_BYTES: u64 = 32 << 10;
/// The blocks in a record of 4 MiB.
const MAX_BLOCKING_FACTOR: u64 = 8192;

pub(crate) fn is_unusual(summary: &Summary) -> bool {
    summary.format == Summary::tag("webdataset")
        && !summary.compressed
        && summary.file_bytes.saturating_sub(summary.data_bytes) > USUAL_BYTES
}

/// Refuses more zeros than usual, unless they fill a last record of a size that `tar -b` is given.
pub(crate) fn check(summary: &Summary) -> Result<()> {
    if !is_unusual(summary) {
        return Ok(());
    }
    let with_end_blocks = summary.data_bytes.saturating_add(2 * BLOCK);
    let is_round =
        |factor: &u64| factor.is_power_of_two() || factor.is_multiple_of(100) || *factor == 126;
    let mut records = (1..=MAX_BLOCKING_FACTOR).filter(is_round).map(|it| it * BLOCK);
    if records
        .any(|size| with_end_blocks.checked_next_multiple_of(size) == Some(summary.file_bytes))
    {
        return Ok(());
    }
    Err(Error::new(format!("there are only zeros after byte {}", summary.data_bytes))
        .cure(UNFINISHED))
}
