//! DLRM's two counts files.

use std::path::Path;
use std::sync::Arc;

use bytemuck::cast_slice;
use feedline_core::{Error, Result};
use feedline_formats::npy;
use feedline_loader::{Arrays, DType};
use feedline_storage::{Blob, Location, Reader};

use crate::layout::CATEGORIES;
use crate::npz::Member;
use crate::output::Staging;

pub(crate) const FILES: [&str; 2] = ["day_fea_count.npz", "day_day_count.npz"];

const CATEGORY_COUNTS: &str = "counts";
const DAY_ROWS: &str = "total_per_file";
const MAX_DAYS: u64 = 1 << 20;

/// Reads `day_fea_count.npz`: how many categories each column has.
///
/// A model's embedding table for a column needs that many rows, or `max_ind_range` if that is less.
pub fn category_counts(path: impl AsRef<Path>) -> Result<[u64; CATEGORIES]> {
    read(path.as_ref(), CATEGORY_COUNTS)?.try_into().map_err(|counts: Vec<_>| {
        let wrong = format_args!("has {} counts, not {CATEGORIES}", counts.len());
        Error::new(wrong).context(path.as_ref().display())
    })
}

/// Reads `day_day_count.npz`: how many rows each day has.
pub fn day_rows(path: impl AsRef<Path>) -> Result<Vec<u64>> {
    read(path.as_ref(), DAY_ROWS)
}

fn read(path: &Path, name: &'static str) -> Result<Vec<u64>> {
    let refuse = |why: &str| Error::new(why).context(name).context(path.display());
    let blob = Arc::new(Blob::new(&Location::new(path)?));
    let member = Member::find(&blob, name, 1)?;
    if member.rows > MAX_DAYS {
        return Err(refuse("is too long to be a list of counts"));
    }
    let mut table = member.open(Reader::new(blob, Arc::new(|| Ok(())))?, member.rows as usize)?;
    let (number, bytes) = table.read_bytes()?;
    let count = |bytes| u64::try_from(number.integer(bytes).ok()?).ok();
    let counts: Option<_> = bytes.chunks(number.size()).map(count).collect();
    counts.ok_or_else(|| refuse("holds a value that is not a count"))
}

pub(crate) fn write(staging: &Staging, categories: &[u32], days: &[u64]) -> Result<()> {
    let write = |file, name, dtype, len: usize, bytes: &[u8]| {
        let mut arrays = Arrays::default();
        let [array] = arrays.add([(name, dtype, &[len][..])]);
        array.bytes_mut().copy_from_slice(bytes);
        npy::write_npz(&arrays, staging.path(file))
    };
    write(FILES[0], CATEGORY_COUNTS, DType::I32, categories.len(), cast_slice(categories))?;
    write(FILES[1], DAY_ROWS, DType::I64, days.len(), cast_slice(days))
}
