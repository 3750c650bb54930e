//! The client of a build without one.

use std::ops::Range;

use feedline_core::{Error, Result};

use crate::Url;
use crate::remote::version::Piece;

fn refusal(url: &Url) -> Error {
    Error::new(format!("{url}: this build cannot read object storage"))
        .cure("build feedline with the feature `remote`")
}

pub(crate) fn get(
    ranges: &[(&Url, Range<u64>)],
    _still_wanted: &dyn Fn() -> Result<()>,
) -> Result<Vec<Vec<Piece>>> {
    ranges.iter().map(|(url, _)| Err(refusal(url))).collect()
}

pub(crate) fn list(prefix: &Url) -> Result<Vec<(String, u64)>> {
    Err(refusal(prefix))
}

pub(crate) fn put(url: &Url, _bytes: Vec<u8>) -> Result<()> {
    Err(refusal(url))
}
