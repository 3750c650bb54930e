//! DLRM's day files to its three `.bin` files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use feedline_core::{Error, Result};
use feedline_loader::parallel_map;
use feedline_storage::{Blob, Location, StillWanted};

use crate::day::Day;
use crate::days::sort_days;
use crate::layout::Split;
use crate::output::{Progress, Staging, Written, or_cores, with_cure};

/// Turns DLRM's `day_N_reordered.npz` files into `train_data.bin`, `test_data.bin` and
/// `val_data.bin`, with the bytes that DLRM would write.
///
/// Every day but the last is train. The last is halved into test and val.
///
/// ```no_run
/// let days: Vec<_> = (0..24).map(|day| format!("day_{day}_reordered.npz")).collect();
/// feedline_criteo::Convert::new(days).write("binary")?;
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Convert {
    days: Vec<PathBuf>,
    threads: usize,
    progress: Progress,
}

impl Convert {
    /// Converts these days, in this order. Names that were sorted as text, as by `day_*`, are
    /// taken in the order of their numbers.
    pub fn new<P: AsRef<Path>>(days: impl AsRef<[P]>) -> Self {
        let mut days: Vec<PathBuf> = days.as_ref().iter().map(|day| day.as_ref().into()).collect();
        sort_days(&mut days, |day| day.display().to_string());
        Self { days, threads: 0, progress: Progress::default() }
    }

    /// How many days are converted at once. The default, 0, is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Calls `progress` with the rows done and in all, from any of the threads.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Progress(Some(Arc::new(progress))), ..self }
    }

    /// Writes the files into the folder `out`.
    ///
    /// After a bad day or a full disk, the folder's files are as they were.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<Written> {
        if self.days.is_empty() {
            return Err(Error::new("there are no days to convert"));
        }
        let open = |path| Day::open(&Arc::new(Blob::new(&Location::new(path)?)));
        let days = self.days.iter().map(open).collect::<Result<Vec<_>>>()?;
        let written = Written { days: days.iter().map(Day::rows).collect(), resumed: 0 };
        let staging = Staging::open(out.as_ref(), "convert").map_err(with_cure)?;
        let done = self.copy(&days, &staging).and_then(|()| staging.publish(&written, &[]));
        staging.discard();
        done.map(|()| written).map_err(with_cure)
    }

    fn copy(&self, days: &[Day], out: &Staging) -> Result<()> {
        let rows = |days: &[Day]| days.iter().map(Day::rows).sum();
        let (done, total, stopped) = (AtomicU64::new(0), rows(days), AtomicBool::new(false));
        let copy = |number: usize| {
            let mut writer = match number + 1 == days.len() {
                true => out.writer(Split::Test, 0)?,
                false => out.writer(Split::Train, rows(&days[..number]))?,
            };
            let mut stream = days[number].stream(None, &(Arc::new(|| Ok(())) as StillWanted))?;
            while !stopped.load(Relaxed) && stream.advance()? {
                let chunk = stream.chunk();
                writer.write(chunk)?;
                let count = chunk.len() as u64;
                self.progress.report(done.fetch_add(count, Relaxed) + count, total);
            }
            Ok(())
        };
        let numbers: Vec<_> = (0..days.len()).collect();
        let work = |&number: &usize| copy(number).inspect_err(|_| stopped.store(true, Relaxed));
        parallel_map(&numbers, or_cores(self.threads), work).map(drop)
    }
}
