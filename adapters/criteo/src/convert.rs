//! DLRM's day files to its three `.bin` files.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use feedline_core::{Error, Result};

use crate::day::Day;
use crate::layout::Split;
use crate::output::{Staging, Written};
use crate::workers;

/// Turns DLRM's `day_N_reordered.npz` files into `train_data.bin`, `test_data.bin` and
/// `val_data.bin`, with the bytes that DLRM would write.
///
/// Every day but the last is train. The last is halved into test and val.
///
/// ```no_run
/// let days = (0..24).map(|day| format!("day_{day}_reordered.npz"));
/// feedline_criteo::Convert::new(days).write("binary", |done, total| eprint!("\r{done}/{total}"))?;
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Convert {
    days: Vec<PathBuf>,
    threads: usize,
}

impl Convert {
    /// Converts these days, in this order.
    pub fn new(days: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self { days: days.into_iter().map(|day| day.as_ref().to_owned()).collect(), threads: 0 }
    }

    /// How many days are converted at once. The default, 0, is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Writes the files into the folder `out`, calling `progress` with the rows done and in all.
    ///
    /// After an error, the folder's files are as they were.
    pub fn write(
        &self,
        out: impl AsRef<Path>,
        progress: impl Fn(u64, u64) + Sync,
    ) -> Result<Written> {
        if self.days.is_empty() {
            return Err(Error::new("there are no days to convert"));
        }
        let days = self.days.iter().map(|path| Day::open(path)).collect::<Result<Vec<_>>>()?;
        let written = Written { days: days.iter().map(Day::rows).collect(), resumed: 0 };
        let staging = Staging::open(out.as_ref(), "convert")?;
        match self.copy(&days, &staging, progress) {
            Ok(()) => staging.publish(&written, &[]).map(|()| written),
            Err(error) => {
                staging.discard();
                Err(error)
            }
        }
    }

    fn copy(&self, days: &[Day], out: &Staging, progress: impl Fn(u64, u64) + Sync) -> Result<()> {
        let rows = |days: &[Day]| days.iter().map(Day::rows).sum();
        let (next, done, total) = (AtomicUsize::new(0), AtomicU64::new(0), rows(days));
        let stopped = AtomicBool::new(false);
        let copy = |number: usize| {
            let mut writer = match number + 1 == days.len() {
                true => out.writer(Split::Test, 0)?,
                false => out.writer(Split::Train, rows(&days[..number]))?,
            };
            let mut stream = days[number].stream(None)?;
            while !stopped.load(Relaxed) && stream.advance()? {
                let (_, chunk) = stream.chunk();
                writer.write(chunk)?;
                let count = chunk.len() as u64;
                progress(done.fetch_add(count, Relaxed) + count, total);
            }
            Ok(())
        };
        let work = || loop {
            let number = next.fetch_add(1, Relaxed);
            if number >= days.len() {
                return Ok(());
            }
            copy(number).map_err(|error| (number as u64, error))?;
        };
        workers::run(self.threads, work, || stopped.store(true, Relaxed))
    }
}
