//! Where a run of a set number of epochs ends.

use core::str::FromStr;

use super::Layout;
use crate::{Error, Result};

/// What becomes of a last batch that the samples do not fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// It is filled up with rows that are masked out.
    #[default]
    Pad,
    /// It is left out.
    Drop,
    /// It has fewer rows. Only for one rank, since ranks would differ in shape.
    Short,
}

impl FromStr for Remainder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "pad" => Ok(Self::Pad),
            "drop" => Ok(Self::Drop),
            "short" => Ok(Self::Short),
            _ => Err(Error::new(format_args!("the remainder is pad, drop or short, not {name:?}"))),
        }
    }
}

/// A run that ends after a number of epochs. Every rank takes the same number of steps.
///
/// ```
/// use feedline_core::{Finite, Layout, Remainder};
///
/// let run = Finite::new(21, 1, Layout::new(16)?, Remainder::Pad);
/// assert_eq!((run.steps(), run.real_rows(0), run.real_rows(1)), (2, 16, 5));
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finite {
    full_steps: u64,
    last_rows: usize,
    batch: usize,
}

impl Finite {
    /// `epochs` passes over `samples` samples.
    pub fn new(samples: u64, epochs: u64, layout: Layout, remainder: Remainder) -> Self {
        Self::ending_at(u128::from(samples) * u128::from(epochs), layout, remainder)
    }

    pub(super) fn ending_at(position: u128, layout: Layout, remainder: Remainder) -> Self {
        let (full_steps, rest) = layout.split(position);
        Self {
            full_steps: full_steps.try_into().unwrap_or(u64::MAX),
            last_rows: if remainder == Remainder::Drop { 0 } else { rest },
            batch: layout.batch(),
        }
    }

    /// The number of steps.
    pub fn steps(self) -> u64 {
        self.full_steps.saturating_add((self.last_rows > 0).into())
    }

    /// The number of rows that hold samples.
    pub fn rows(self) -> u64 {
        self.full_steps.saturating_mul(self.batch as u64).saturating_add(self.last_rows as u64)
    }

    /// The number of rows of one lane of `layout` that hold samples.
    pub fn lane_rows(self, layout: Layout, lane: usize) -> u64 {
        let width = layout.lane_width();
        let in_last = self.last_rows.saturating_sub(lane * width).min(width);
        self.full_steps.saturating_mul(width as u64).saturating_add(in_last as u64)
    }

    /// How many rows of `step`'s global batch hold samples. They are the first ones.
    pub fn real_rows(self, step: u64) -> usize {
        match step.cmp(&self.full_steps) {
            core::cmp::Ordering::Less => self.batch,
            core::cmp::Ordering::Equal => self.last_rows,
            core::cmp::Ordering::Greater => 0,
        }
    }
}
