//! The shape of a row, and the splits of a day.

use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use feedline_core::{Error, Result};

/// The number of dense (integer) features in a row.
pub const DENSE: usize = 13;
/// The number of categorical features in a row.
pub const CATEGORIES: usize = 26;

pub(crate) const FIRST_CATEGORY: usize = 1 + DENSE;
pub(crate) const FIELDS: usize = FIRST_CATEGORY + CATEGORIES;
pub(crate) const ROW_BYTES: u64 = size_of::<Words>() as u64;

/// A row as a `.bin` file holds it: the label, the dense features, the categories.
pub(crate) type Words = [i32; FIELDS];

/// Which rows of each day to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// Every row.
    #[default]
    Train,
    /// The first half, rounded up. In torchrec's files it is the rest.
    Test,
    /// The rest. In torchrec's files it is the first half, rounded up.
    Val,
}

impl Split {
    pub(crate) const ALL: [Self; 3] = [Self::Train, Self::Test, Self::Val];

    /// The rows of a day of torchrec's, which has the halves the other way round from DLRM.
    pub(crate) fn of_torchrec(self, rows: u64) -> Range<u64> {
        match self {
            Self::Train => self.of(rows),
            Self::Test => Self::Val.of(rows),
            Self::Val => Self::Test.of(rows),
        }
    }

    /// The rows of a day of DLRM's.
    pub(crate) fn of(self, rows: u64) -> Range<u64> {
        match self {
            Self::Train => 0..rows,
            Self::Test => 0..rows.div_ceil(2),
            Self::Val => rows.div_ceil(2)..rows,
        }
    }

    /// The split that a file such as `val_data.bin` holds.
    pub(crate) fn of_file(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|split| split.file_name() == name)
    }

    pub(crate) fn file_name(self) -> String {
        format!("{self}_data.bin")
    }
}

impl Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Train => "train",
            Self::Test => "test",
            Self::Val => "val",
        })
    }
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|split| split.to_string() == name).ok_or_else(|| {
            Error::new(format_args!("Criteo data has no split {name:?}"))
                .cure("choose train, test or val")
        })
    }
}
