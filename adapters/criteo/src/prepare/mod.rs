//! Raw click logs to DLRM's `.bin` and counts files.

mod dictionary;
mod journal;
pub(crate) mod lines;
pub(crate) mod parse;
mod pass;
mod turn;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use feedline_core::{Error, Fingerprint, Result};

use self::dictionary::Dictionary;
use self::lines::Lines;
use self::pass::Pass;
use crate::counts;
use crate::days::sort_days;
use crate::layout::{CATEGORIES, ROW_BYTES, Split};
use crate::math::Modulus;
use crate::output::{Progress, Staging, Written, or_cores, with_cure};

/// The days that DLRM cuts Kaggle's `train.txt` into.
const KAGGLE_DAYS: u64 = 7;

/// Turns raw tab-separated days, plain or gzip, into `train_data.bin`, `test_data.bin`,
/// `val_data.bin`, `day_fea_count.npz` and `day_day_count.npz`.
///
/// Each column's categories are numbered in order of first sight, as DLRM numbers them. Every day
/// but the last is train, and the last is halved into test and val. A single file, such as
/// Kaggle's `train.txt`, is cut into seven days first.
///
/// ```no_run
/// use feedline_criteo::{Prepare, Split};
///
/// let days: Vec<_> = (0..24).map(|day| format!("day_{day}.gz")).collect();
/// let written = Prepare::new(days)
///     .max_ind_range(40_000_000)
///     .on_progress(|done, total| eprint!("\r{done}/{total}"))
///     .write("binary")?;
/// println!("{} rows to train on", written.rows(Split::Train));
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Prepare {
    files: Vec<PathBuf>,
    max_ind_range: u64,
    sub_sample_rate: f64,
    seed: u64,
    threads: usize,
    progress: Progress,
}

/// A day to be done.
struct Day<'a> {
    path: &'a Path,
    /// Its rows, if it is a part of a file.
    rows: Option<u64>,
    /// Its share of the stored bytes.
    bytes: u64,
    /// Changes with the settings, and with this day's file or any earlier one's.
    stamp: u64,
}

impl Prepare {
    /// Prepares these days, in this order. Names that were sorted as text, as by `day_*`, are
    /// taken in the order of their numbers.
    pub fn new<P: AsRef<Path>>(days: impl AsRef<[P]>) -> Self {
        let mut files: Vec<PathBuf> = days.as_ref().iter().map(|day| day.as_ref().into()).collect();
        sort_days(&mut files, |day| day.display().to_string());
        Self {
            files,
            max_ind_range: 0,
            sub_sample_rate: 0.0,
            seed: 0,
            threads: 0,
            progress: Progress::default(),
        }
    }

    /// Takes each category modulo `range` before numbering it. The default, 0, takes it whole.
    pub fn max_ind_range(mut self, range: u64) -> Self {
        self.max_ind_range = range;
        self
    }

    /// Drops each row that has no click with this probability, in every split.
    pub fn sub_sample_rate(mut self, rate: f64) -> Self {
        self.sub_sample_rate = rate;
        self
    }

    /// Seeds the choice of dropped rows. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// The number of threads, which the result does not depend on. The default, 0, is one a core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Calls `progress` with the bytes of input that this run has read and will read, from any of
    /// the threads.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Progress(Some(Arc::new(progress))), ..self }
    }

    /// Writes the files into the folder `out`.
    ///
    /// After an error or a kill, the same call goes on from the last finished day.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<Written> {
        let (modulus, rate) = (Modulus::new(self.max_ind_range)?, self.sub_sample_rate);
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::new(format_args!("the sub-sample rate {rate} is not from 0 to 1")));
        }
        let read = Arc::new(AtomicU64::new(0));
        let days = self.plan(&read)?;
        let staging = Staging::open(out.as_ref(), "prepare").map_err(with_cure)?;
        let written = self
            .stage(&days, modulus, &staging, &read)
            .and_then(|written| staging.publish(&written, &counts::FILES).map(|()| written));
        if written.is_ok() || !record(&staging, 0).exists() {
            staging.discard();
        }
        written.map_err(with_cure)
    }

    fn plan(&self, read: &Arc<AtomicU64>) -> Result<Vec<Day<'_>>> {
        let mut stamp = Fingerprint::new().word(self.max_ind_range);
        stamp = stamp.word(self.sub_sample_rate.to_bits()).word(self.seed);
        let mut days = Vec::new();
        for path in &self.files {
            let about = fs::metadata(feedline_storage::file::local(path)?)
                .map_err(|error| Error::at(path.display(), error))?;
            if !about.is_file() {
                return Err(Error::new("is not a file")
                    .context(path.display())
                    .cure("name each day's file, plain or gzip"));
            }
            let changed = about.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            stamp = stamp.bytes(path.file_name().unwrap_or_default().as_encoded_bytes());
            stamp = stamp.word(about.len()).word(changed.unwrap_or_default().as_nanos() as u64);
            days.push(Day { path, rows: None, bytes: about.len(), stamp: stamp.finish() });
        }
        match days[..] {
            [] => Err(Error::new("there are no days to prepare")),
            [Day { path, bytes, .. }] => {
                let counting = || self.progress.report(read.load(Relaxed), 2 * bytes);
                let rows = Lines::open(path, read.clone())?.skip(u64::MAX, counting)?;
                if rows == 0 {
                    return Err(no_rows(path));
                }
                let part = |number| Day {
                    path,
                    rows: Some(rows / KAGGLE_DAYS + u64::from(number < rows % KAGGLE_DAYS)),
                    bytes: if number == KAGGLE_DAYS - 1 { bytes } else { 0 },
                    stamp: stamp.word(number).finish(),
                };
                Ok((0..KAGGLE_DAYS).map(part).collect())
            }
            _ => Ok(days),
        }
    }

    fn stage(
        &self,
        days: &[Day<'_>],
        modulus: Option<Modulus>,
        staging: &Staging,
        read: &Arc<AtomicU64>,
    ) -> Result<Written> {
        let mut dictionaries =
            (0..CATEGORIES).map(|_| Dictionary::new()).collect::<Result<Vec<_>>>()?;
        let mut rows = resume(days, staging, &mut dictionaries)?;
        let (resumed, last) = (rows.len(), days.len() - 1);
        let total = read.load(Relaxed) + days[resumed..].iter().map(|day| day.bytes).sum::<u64>();
        let progress = || self.progress.report(read.load(Relaxed), total);

        let mut lines = Lines::open(days[resumed].path, read.clone())?;
        lines.skip(days[..resumed].iter().filter_map(|day| day.rows).sum(), progress)?;
        for (number, day) in days.iter().enumerate().skip(resumed) {
            if number > resumed && day.rows.is_none() {
                lines = Lines::open(day.path, read.clone())?;
            }
            let mut writer = match number == last {
                true => staging.writer(Split::Test, 0)?,
                false => staging.writer(Split::Train, rows.iter().sum())?,
            };
            let pass = Pass {
                path: day.path,
                threads: or_cores(self.threads),
                modulus,
                rate: self.sub_sample_rate,
                key: Fingerprint::new().word(self.seed).word(number as u64),
                progress: &progress,
            };
            let before: Vec<_> = dictionaries.iter().map(Dictionary::len).collect();
            let most_rows = day.rows.unwrap_or(u64::MAX);
            let (seen, kept) = pass.run(&mut lines, most_rows, &mut dictionaries, &mut writer)?;
            match day.rows {
                None if seen == 0 => return Err(no_rows(day.path)),
                Some(rows) if seen != rows => {
                    return Err(Error::new("changed while it was read").context(day.path.display()));
                }
                _ => rows.push(kept),
            }
            if number < last {
                writer.sync()?;
                journal::write(&record(staging, number), day.stamp, kept, &dictionaries, &before)?;
            }
        }
        let categories: Vec<_> = dictionaries.iter().map(Dictionary::len).collect();
        counts::write(staging, &categories, &rows)?;
        Ok(Written { days: rows, resumed })
    }
}

/// Replays the days that an earlier run finished, and returns the rows of each.
fn resume(
    days: &[Day<'_>],
    staging: &Staging,
    dictionaries: &mut [Dictionary],
) -> Result<Vec<u64>> {
    let train = fs::metadata(staging.path(&Split::Train.file_name()));
    let mut stored = train.map_or(0, |about| about.len() / ROW_BYTES);
    let mut finished = Vec::new();
    for (number, day) in days[..days.len() - 1].iter().enumerate() {
        let path = record(staging, number);
        let Some(rows) = journal::replay(&path, day.stamp, stored, dictionaries)? else { break };
        stored -= rows;
        finished.push(rows);
    }
    // The rows of later records are about to be overwritten. The last go first, to leave no gap.
    let stale = (finished.len()..).map(|number| record(staging, number));
    for path in stale.take_while(|path| path.exists()).collect::<Vec<_>>().iter().rev() {
        fs::remove_file(path).map_err(|error| Error::at(path.display(), error))?;
    }
    Ok(finished)
}

fn record(staging: &Staging, day: usize) -> PathBuf {
    staging.folder().join(format!("day-{day}.record"))
}

fn no_rows(path: &Path) -> Error {
    Error::new("has no rows").context(path.display()).cure("fetch it again, or leave it out")
}
