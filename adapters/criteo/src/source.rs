//! Click logs as a source of rows.

use std::fmt;
use std::path::{Path, PathBuf};

use feedline_core::{Error, Result};
use feedline_formats::{FileSet, Shards};
use feedline_loader::{Arrays, Info, Request, Source};
use feedline_storage::redact;

use crate::batch::Row;
use crate::format::ClickLogs;
use crate::layout::Split;

/// Criteo click logs: `.bin` files, DLRM's `.npz` days or torchrec's `.npy` files.
///
/// [`Pipeline::batch_arrays`](feedline_loader::Pipeline::batch_arrays) makes DLRM's batches of it:
///
/// | Array | Type | Shape | Holds |
/// | --- | --- | --- | --- |
/// | `dense` | `f32` | `[rows, 13]` | `ln(count + 1)`, or torchrec's logarithms as stored |
/// | `sparse` | `i64` or `i32` | `[26, rows]` | the categories, after the modulus |
/// | `offsets` | as `sparse` | `[26, rows]` | `0..rows` for each column |
/// | `labels` | `f32` | `[rows, 1]` | 1 for a click, and otherwise 0 |
///
/// A sample's key is its file's name and its row there, such as `train_data.bin/52`.
#[derive(Debug)]
pub struct Criteo {
    files: FileSet,
    format: ClickLogs,
}

impl Criteo {
    /// Opens these files, in this order, with the default settings.
    pub fn open<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> Result<Self> {
        Self::builder(paths).open()
    }

    /// Begins to open these files, in this order. They are all `.bin` files, all DLRM's `.npz` days,
    /// or all torchrec's `.npy` files, of which any of a day's three stands for the day. They are
    /// named as [`Shards`] are. Days that were sorted as text, as by `day_*`, are read in the order
    /// of their numbers.
    pub fn builder<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> CriteoBuilder {
        let paths = paths.as_ref().iter().map(|path| path.as_ref().to_owned()).collect();
        CriteoBuilder { paths, split: None, max_ind_range: 0, narrow: false }
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.files.info().samples()
    }
}

impl Source for Criteo {
    type Sample = Row;

    fn info(&self) -> Info {
        self.files.info()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Row>) -> Result<()> {
        let narrow = self.format.narrow;
        self.files.read_rows(request, |stored| {
            for rows in stored {
                out.extend(self.format.rows(rows)?.into_iter().map(|words| Row { words, narrow }));
            }
            Ok(())
        })
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        self.files.fill(request, rows, out)
    }

    fn key(&self, index: u64, _: &Row, out: &mut String) {
        self.files.numbered_key(index, out);
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.files.find(key)
    }
}

/// The settings of a [`Criteo`] source.
#[derive(Clone)]
#[must_use]
pub struct CriteoBuilder {
    paths: Vec<PathBuf>,
    split: Option<Split>,
    max_ind_range: u64,
    narrow: bool,
}

impl CriteoBuilder {
    /// Reads only this split of each day. A file such as `val_data.bin` is a split already: it is
    /// read whole if it is this one, and refused if it is another.
    pub fn split(self, split: Split) -> Self {
        Self { split: Some(split), ..self }
    }

    /// Takes each category modulo `range`, with a result that is never negative. The default, 0,
    /// leaves categories as they are.
    pub fn max_ind_range(self, range: u64) -> Self {
        Self { max_ind_range: range, ..self }
    }

    /// Makes `sparse` and `offsets` arrays of `i32`, which is half the bytes of DLRM's `i64`.
    pub fn i32_categories(self) -> Self {
        Self { narrow: true, ..self }
    }

    /// Checks the files' sizes and headers. It reads no more than a few rows of each.
    pub fn open(&self) -> Result<Criteo> {
        let mut format = ClickLogs::new(self.max_ind_range)?;
        format.narrow = self.narrow;
        let mut shards = Shards::new(&self.paths).format(format);
        if let Some(split) = self.split {
            shards = shards.split(split.to_string());
        }
        let files = shards.open()?;
        if files.info().samples() == 0 {
            return Err(
                Error::new("has no rows to read").context(redact(&self.paths[0].to_string_lossy()))
            );
        }
        Ok(Criteo { files, format })
    }
}

impl fmt::Debug for CriteoBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = redact(&format!("{:?}", self.paths));
        f.debug_struct("CriteoBuilder")
            .field("paths", &format_args!("{paths}"))
            .finish_non_exhaustive()
    }
}
