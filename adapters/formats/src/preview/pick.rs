//! Chooses the samples of a preview: spread over the set, as far as that is cheap.

use std::collections::BTreeMap;
use std::ops::Range;

use feedline_core::{Fingerprint, Result, SampleRng};

use super::budget::Budget;
use super::file::{File, MAX_SCAN_BYTES, Opened};
use crate::schema::Schema;

/// The most samples and bytes to read, unless more samples are asked for.
const DISK_SAMPLES: u64 = 256;
const STORE_SAMPLES: u64 = 64;
const USUAL_BYTES: u64 = 8 << 20;
/// The most bytes to read in any case, except for one sample.
const MAX_BYTES: u64 = 256 << 20;
/// The most files to read from, unless more samples are asked for or the set is small.
const FILES: u64 = 32;
const ENOUGH_FILES: usize = 4;
/// How much of a file is scanned only to find samples in it.
const SCAN_BYTES: u64 = 1 << 20;
/// What a store is asked for at a time, by a scan or for a column.
const REQUEST_BYTES: u64 = 4 << 20;
/// Up to this size, a seek within a local file's stored group is quick.
const MAX_SEEK_BYTES: u64 = 256 << 20;

/// The samples that one file adds to the chosen slices.
pub(super) struct Span {
    pub(super) file: usize,
    pub(super) samples: Range<u64>,
    /// The number that its first sample has in the set.
    pub(super) start: u64,
}

#[derive(Default)]
pub(super) struct Choice {
    /// By file, the numbers of samples in it, each with its number in the set.
    pub(super) samples: BTreeMap<usize, BTreeMap<u64, u64>>,
    /// Whether some of them are only from near the start of a file or a group.
    pub(super) is_from_starts: bool,
    /// Whether some lie before the slice, whose start was too far into a file.
    pub(super) is_outside: bool,
}

/// One number from each of `count` equal parts of `range`, or all if there are no more.
fn stratified(range: Range<u64>, count: u64, rng: &mut SampleRng) -> Vec<u64> {
    let len = range.end.saturating_sub(range.start);
    let count = count.min(len);
    let cut = |part: u64| (u128::from(len) * u128::from(part) / u128::from(count)) as u64;
    (0..count).map(|part| range.start + cut(part) + rng.below(cut(part + 1) - cut(part))).collect()
}

/// The bytes that it takes to start reading samples from a file.
fn start_cost(Opened { shard, .. }: &Opened) -> u64 {
    let decoded = shard.summary.groups.map_or(0, |it| it.reader_bytes);
    let is_bulk = shard.blob.is_remote() && shard.summary.is_sequential();
    decoded + if is_bulk { REQUEST_BYTES.min(shard.summary.file_bytes) } else { 0 }
}

/// Opens some of the files of `spans`, which hold `total` samples, and chooses at least `least`
/// samples from them if it can.
pub(super) fn choose(
    files: &mut [File],
    (spans, total): (&[Span], u64),
    (least, seed): (u64, u64),
    schema: &Schema,
    budget: Budget,
) -> Result<Choice> {
    let mut rng = SampleRng::keyed(Fingerprint::new().word(seed));
    let span_of = |sample: u64| spans.partition_point(|span| span.start <= sample) - 1;
    let usual = if budget.is_remote { STORE_SAMPLES } else { DISK_SAMPLES };
    let places = if total <= usual { total } else { FILES.max(least) };
    let mut hit: Vec<usize> =
        stratified(0..total, places, &mut rng).into_iter().map(span_of).collect();
    hit.dedup();
    // Each further scan of a store's file is a large download.
    let is_scanned =
        |at: &usize| files[spans[*at].file].opened.as_ref().is_some_and(|it| it.estimate.is_some());
    let scanned: Vec<usize> = (0..spans.len()).filter(is_scanned).collect();
    if budget.is_remote && scanned.len() >= ENOUGH_FILES {
        hit = scanned;
    }

    let open = |at: usize| {
        let (span, file) = (&spans[at], &files[spans[at].file]);
        let share = span.samples.start as f64 / file.samples as f64;
        let is_near = share * (file.bytes().unwrap_or(0) as f64) < MAX_SCAN_BYTES as f64 / 2.0;
        let needed = if is_near { span.samples.end.min(span.samples.start + least) } else { 1 };
        match &file.opened {
            Some(it) if it.estimate.is_none() || it.shard.part().samples() >= needed => {
                Ok((start_cost(it), None))
            }
            _ => file.open(schema, SCAN_BYTES, needed).map(|it| {
                let fetched =
                    if budget.is_remote { it.cost * REQUEST_BYTES / SCAN_BYTES } else { 0 };
                (it.cost.max(fetched) + start_cost(&it), Some(it))
            }),
        }
    };
    let mut chosen = Vec::new();
    for (at, opened) in (Budget { files: hit.len(), ..budget }).spend(&hit, open)? {
        let held = &mut files[spans[at].file].opened;
        let records = |it: &Opened| it.shard.summary.records();
        if let Some(opened) =
            opened.filter(|new| held.as_ref().is_none_or(|it| records(it) < records(new)))
        {
            *held = Some(Box::new(opened));
        }
        chosen.push(at);
    }
    chosen.sort_unstable();
    let opened = |at: usize| files[spans[at].file].opened.as_deref();

    let mean_bytes = (chosen.iter().filter_map(|&at| opened(at)).map(mean_bytes).sum::<u64>())
        .div_ceil(chosen.len().max(1) as u64)
        .max(1);
    let count = usual.min(USUAL_BYTES / mean_bytes).max(least).min(MAX_BYTES / mean_bytes).max(1);
    // A sample of a file that is not opened falls to the nearest one that is.
    let mut quotas = BTreeMap::<usize, u64>::new();
    for at in stratified(0..total, count, &mut rng).into_iter().map(span_of) {
        let nearest = chosen.iter().min_by_key(|other| other.abs_diff(at));
        *quotas.entry(*nearest.unwrap_or(&at)).or_default() += 1;
    }

    let (mut choice, bytes) = (Choice::default(), budget.bytes / 2 / chosen.len().max(1) as u64);
    for (at, quota) in quotas {
        let (span, Some(opened)) = (&spans[at], opened(at)) else { continue };
        let held = opened.shard.part().samples();
        // The file may have more samples than were estimated.
        let end =
            if span.samples.end == files[span.file].samples { held } else { span.samples.end };
        let mut wanted = span.samples.start..end.min(held);
        if wanted.is_empty() && opened.estimate.is_some() {
            (wanted, choice.is_outside) = (0..held, true);
        }
        let (samples, is_from_starts) = within(opened, wanted, quota, bytes, &mut rng)?;
        choice.is_from_starts |= is_from_starts || opened.estimate.is_some();
        let numbered = |it: u64| (it, span.start + it.saturating_sub(span.samples.start));
        choice.samples.entry(span.file).or_default().extend(samples.into_iter().map(numbered));
    }
    Ok(choice)
}

fn mean_bytes(opened: &Opened) -> u64 {
    let summary = &opened.shard.summary;
    summary.data_bytes / opened.estimate.map_or(summary.records(), |it| it as u64).max(1)
}

/// `count` of a file's `wanted` samples, which take about `bytes` to reach. Says whether that kept
/// them near the start of the file or of its groups.
fn within(
    opened: &Opened,
    wanted: Range<u64>,
    count: u64,
    bytes: u64,
    rng: &mut SampleRng,
) -> Result<(Vec<u64>, bool)> {
    let (shard, summary) = (&opened.shard, &opened.shard.summary);
    let reach = (bytes / mean_bytes(opened).max(1)).max(count);
    if !summary.is_sequential() || wanted.end.saturating_sub(wanted.start) <= reach {
        return Ok((stratified(wanted, count, rng), false));
    }
    if summary.groups.is_none() {
        return Ok((stratified(wanted.start..wanted.start + reach, count, rng), true));
    }
    let groups = shard.groups()?;
    let can_seek = !shard.blob.is_remote() && summary.data_bytes <= MAX_SEEK_BYTES;
    let is_cheap = |start: &u64| can_seek || groups.inner_starts.binary_search(start).is_err();
    let mut starts: Vec<u64> =
        groups.starts.iter().copied().filter(|it| wanted.contains(it) && is_cheap(it)).collect();
    if starts.is_empty() {
        starts.push(wanted.start);
    }
    let runs = (bytes / start_cost(opened).max(1)).clamp(1, count.clamp(1, FILES));
    let runs = stratified(0..starts.len() as u64, runs, rng);
    let len = count.div_ceil(runs.len() as u64);
    let run = |at: u64| {
        let start = starts[at as usize].min(wanted.end.saturating_sub(len)).max(wanted.start);
        start..wanted.end.min(start + len)
    };
    Ok((runs.into_iter().flat_map(run).collect(), true))
}
