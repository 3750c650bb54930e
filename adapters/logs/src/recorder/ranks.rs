//! Stopping a rank whose data or settings differ from those in another rank's log.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use feedline_core::log::{Decoder, Event, Header};
use feedline_core::{Error, Result};

/// Compares `run` with the first rank's log and its two neighbours', which links all the ranks.
pub(super) fn compare(dir: &Path, run: &Header) -> Result<()> {
    let own = run.process();
    // Hosts that evaluate examples of their own each take a whole batch.
    let is_per_host =
        !run.is_training() && matches!(&own.rows[..], [rows] if *rows == (0..own.batch));
    if own.ranks == 1 || is_per_host {
        return Ok(());
    }
    let logs = logs_by_rank(dir).map_err(|error| Error::at(dir.display(), error))?;
    // A rank's logs of jobs like this one, oldest first. Other jobs and loaders may share the folder.
    let alike = |paths: &Vec<PathBuf>| -> Vec<Header> {
        let job = |log: &Header| (log.process().ranks, log.process().first_step, log.is_training());
        paths.iter().filter_map(|path| header_of(path)).filter(|log| job(log) == job(run)).collect()
    };
    let attempts = logs.get(&own.rank).map_or(1, |paths| alike(paths).len());
    let (lower, mut higher) = (logs.range(..own.rank), logs.range(own.rank.saturating_add(1)..));
    for (rank, paths) in [lower.clone().next(), lower.last(), higher.next()].into_iter().flatten() {
        // A rank with fewer logs has yet to start in this job.
        let theirs = alike(paths);
        if let Some(other) = theirs.last().filter(|_| theirs.len() >= attempts)
            && let Some(difference) = difference(other, run)
        {
            return Err(Error::new(format!("rank {rank} has started there with {difference}"))
                .context(dir.display())
                .cure("give all ranks the same data and settings; if that log is an earlier job's, log to another folder"));
        }
    }
    Ok(())
}

fn logs_by_rank(dir: &Path) -> io::Result<BTreeMap<u32, Vec<PathBuf>>> {
    let rank = |name: &str| name.strip_prefix("rank-")?.split_once('-')?.0.parse().ok();
    let mut logs = BTreeMap::<u32, Vec<PathBuf>>::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if let Some(rank) = entry.file_name().to_str().and_then(rank) {
            logs.entry(rank).or_default().push(entry.path());
        }
    }
    logs.values_mut().for_each(|paths| paths.sort());
    Ok(logs)
}

/// The header that a log starts with, if it is whole and sound.
fn header_of(path: &Path) -> Option<Header> {
    let (mut file, _) = feedline_storage::file::open(path).ok()?;
    let (mut decoder, mut header, mut bytes) = (Decoder::new(""), None, [0; 4096]);
    while header.is_none() {
        let count = file.read(&mut bytes).ok().filter(|&count| count > 0)?;
        let mut visit = |event: Event<'_>| {
            if let Event::Header(run) = event {
                header.get_or_insert(run);
            }
            Ok(())
        };
        if decoder.feed(&bytes[..count], &mut visit).is_err() {
            break;
        }
    }
    header
}

fn difference(other: &Header, run: &Header) -> Option<String> {
    // A description is the fingerprint, and then the settings.
    let (other, run) = (other.describe(), run.describe());
    match other.split(", ").zip(run.split(", ")).skip(1).find(|(other, own)| other != own) {
        Some((other, own)) => Some(format!("{other}, not {own}")),
        None => (other != run).then(|| "other data, or another pipeline".into()),
    }
}
