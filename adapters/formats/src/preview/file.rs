//! Opens one file for a preview: by its index, its metadata, or a scan of its start.

use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::Blob;

use super::meter::Meter;
use crate::format::{Format, Listed};
use crate::index::summary::Summary;
use crate::opening::exclude;
use crate::scanner::{Event, Records, Scan, Scanner};
use crate::schema::Schema;
use crate::shard::{Origin, Shard, check, in_file};

/// No scan goes further than this.
pub(super) const MAX_SCAN_BYTES: u64 = 512 << 20;
/// Parsing a byte of a file's metadata takes about as long as scanning this many.
const METADATA_COST: u64 = 8;

/// One file of a split.
pub(super) struct File {
    pub(super) listed: Listed,
    /// The format of its set.
    pub(super) format: Arc<dyn Format>,
    /// The split that is wanted, if splits lie within files.
    pub(super) inner_split: Option<Arc<str>>,
    pub(super) opened: Option<Box<Opened>>,
    /// Its number of samples, exact or estimated, once its split is counted.
    pub(super) samples: u64,
}

pub(super) struct Opened {
    pub(super) shard: Shard,
    /// About how many samples the file has, if `shard` holds only its first ones.
    pub(super) estimate: Option<f64>,
    /// The bytes that opening it took.
    pub(super) cost: u64,
}

impl Opened {
    pub(super) fn samples(&self) -> f64 {
        self.estimate.unwrap_or(self.shard.part().samples() as f64)
    }
}

impl File {
    /// Its size, if that is known.
    pub(super) fn bytes(&self) -> Option<u64> {
        let summary = self.opened.as_ref().map(|it| &it.shard.summary);
        summary.or(self.listed.summary.as_deref()).map(|it| it.file_bytes).or(self.listed.size)
    }

    /// Its number of samples, if that is known exactly.
    pub(super) fn exact_samples(&self) -> Option<u64> {
        if let Some(opened) = self.opened.as_ref().filter(|it| it.estimate.is_none()) {
            return Some(opened.shard.part().samples());
        }
        let Listed { records, members, excluded, location, .. } = &self.listed;
        let records = (self.listed.usable_summary(&*self.format).map(Summary::records))
            .or(*records)
            .or(members.as_ref().map(|it| it.0.len() as u64))
            .filter(|_| excluded.is_empty())?;
        match &self.inner_split {
            Some(split) => {
                let rows = self.format.split(&location.file_name(), records, split)?.ok()?;
                Some(rows.end - rows.start)
            }
            None => Some(records),
        }
    }

    /// Opens it with a scan of about `limit` bytes, or of more if that finds under `least` records.
    pub(super) fn open(&self, schema: &Schema, limit: u64, least: u64) -> Result<Opened> {
        let (listed, mut estimate, mut cost) = (&self.listed, None, 0);
        let (mut shard, origin) = Shard::open_or(&self.format, listed, |format, blob| {
            let mut limit = limit;
            loop {
                let (meter, is_last) = (Meter::new(limit), limit >= MAX_SCAN_BYTES);
                let found = scan_start(&format, listed, &blob, &meter)
                    .map_err(|error| in_file(&blob, error))?;
                cost += meter.cost();
                // If the members of samples are not adjacent, the rest of the file may hold more.
                let is_enough = |it: &Summary| it.records() >= least && !it.needs_seeking();
                match found {
                    Some((shard, rest))
                        if rest.is_none() || is_last || is_enough(&shard.summary) =>
                    {
                        estimate = rest;
                        return Ok(shard);
                    }
                    _ if is_last => {
                        let problem = format!("its first {} MiB hold no whole sample", limit >> 20);
                        return Err(in_file(&blob, Error::new(problem))
                            .cure("with an index from `feedline index`, it needs no scan"));
                    }
                    _ => limit = MAX_SCAN_BYTES.min(limit.max(1 << 20) * 16),
                }
            }
        })?;
        if let Some(Records::Groups(groups)) = shard.records() {
            schema.check(&shard.blob, groups)?;
            cost += groups.metadata_bytes * METADATA_COST;
        }
        if let Some(split) = &self.inner_split
            && let Some(rows) =
                self.format.split(&listed.location.file_name(), shard.summary.records(), split)
        {
            shard.rows = rows.map_err(|error| in_file(&shard.blob, error))?;
        }
        if matches!(origin, Origin::Manifest | Origin::Index) && !listed.excluded.is_empty() {
            exclude(&mut shard, &listed.excluded)?;
            cost += shard.summary.file_bytes;
        }
        Ok(Opened { shard, estimate, cost })
    }
}

/// The records that are found before `meter` stops the scan, if any, and in that case about how
/// many the file has.
fn scan_start(
    format: &Arc<dyn Format>,
    listed: &Listed,
    blob: &Arc<Blob>,
    meter: &Meter,
) -> Result<Option<(Shard, Option<f64>)>> {
    let (mut record, mut excluded) = (0, Vec::new());
    let mut listener = |event: Event<'_>| {
        if let Event::Key(key) = event {
            excluded
                .extend(listed.excluded.iter().any(|it| it.as_bytes() == key).then_some(record));
            record += 1;
        }
    };
    let mut scanner = Scanner::new(blob, &mut listener);
    (scanner.summary.format, scanner.meter) = (format.index_tag(), Some(meter));
    let scanned = format.scan(&mut scanner);
    let estimate = if meter.has_stopped() {
        let Some(mean_bytes) = scanner.keep_whole_records() else { return Ok(None) };
        let bytes = meter.stream_bytes(blob.size()?);
        scanner.end = Some(bytes);
        Some(listed.records.map_or(bytes as f64 / mean_bytes, |records| records as f64))
    } else {
        scanned.map(|()| None)?
    };
    let Scan { summary, records, .. } = scanner.finish()?;
    let mut shard = Shard::new(Arc::clone(format), listed, Arc::clone(blob), summary);
    shard.scanned = Box::new(records).into();
    shard.excluded = excluded.into_iter().filter(|&it| it < summary.records()).collect();
    if estimate.is_none() {
        check(listed, &summary)?;
        if record == 0 {
            exclude(&mut shard, &listed.excluded)?;
        }
    }
    Ok(Some((shard, estimate)))
}
