//! The block of rows that is transposed into columns.

use crate::layout::{CATEGORIES, FIRST_CATEGORY, Words};

/// The rows that are transposed at once: a cache line of each column.
pub(crate) const GROUP: usize = 16;

/// The rows that are collected before they are written to a batch.
pub(crate) const TILE: usize = 4 * GROUP;

/// The categories of a tile's rows, by column and then by group.
pub(crate) type Columns = [[[i32; GROUP]; TILE / GROUP]; CATEGORIES];

/// `N` adjacent categories of a row.
#[inline(always)]
pub(super) fn categories<const N: usize>(row: &Words, first: usize) -> [i32; N] {
    *row[FIRST_CATEGORY + first..].first_chunk().expect("the categories are within the row")
}
