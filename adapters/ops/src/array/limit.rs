//! The bound on what an op allocates.

use feedline_core::{Error, Result};
use feedline_loader::{Array, DType};

const MAX_BYTES: usize = 1 << 30;

/// Fails if such an array would be too large. Empty axes count as one, to bound loops as well.
pub(crate) fn check(dtype: DType, shape: &[usize]) -> Result<()> {
    match shape.iter().fold(dtype.size(), |bytes, &side| bytes.saturating_mul(side.max(1))) {
        ..=MAX_BYTES => Ok(()),
        _ => Err(Error::new(format!("an array of {dtype} {shape:?} is over the limit of 1 GiB"))),
    }
}

/// An array of zeros, unless it is too large.
pub(crate) fn zeros(dtype: DType, shape: &[usize]) -> Result<Array> {
    check(dtype, shape).map(|()| Array::zeros(dtype, shape))
}
