//! Reading many samples in one call, each checked against its index entry.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use feedline_core::{Error, Result};
use feedline_loader::{Request, warn};
use feedline_storage::{Fetched, fetch};

use crate::index::Entry;
use crate::shard::{Shard, Stored};
use crate::tar::BLOCK;
use crate::{Sample, WebDataset, first_dot, gzip};

/// How many runs ahead of the copy the processor is asked to load.
const AHEAD: usize = 4;
/// The processor's own prefetcher takes over in a longer run.
const AHEAD_BYTES: u64 = 4096;
/// Members start at multiples of 512 in a file, and a copy is far quicker if they do so in memory.
const ALIGN: usize = 512;
/// Many links to one large file could ask for far more memory than the shard has bytes.
const MAX_LINKED_BYTES: u64 = 4 << 30;

struct Run<'a> {
    shard: (usize, &'a Shard),
    number: u32,
    entry: Entry,
    starts_sample: bool,
}

impl Run<'_> {
    fn prefetch(&self, bytes: u64) {
        if let Stored::Local(local) = &self.shard.1.file {
            local.prefetch(self.entry, bytes);
        }
    }
}

/// The runs that lie in plain remote shards, in their order.
fn fetch_remote(runs: &[Run<'_>], still_wanted: impl Fn() -> Result<()>) -> Result<Fetched> {
    let remote = || {
        runs.iter().filter_map(|run| match &run.shard.1.file {
            Stored::Remote(object) if !run.shard.1.summary.gzip => {
                Some((&**object, run.shard.1, run))
            }
            _ => None,
        })
    };
    let mut ranges: Vec<_> = remote()
        .map(|(object, _, Run { entry, .. })| (object, entry.offset..entry.offset + entry.len()))
        .collect();
    // Samples may have been appended within tar's padding, which leaves the size as it was. So the
    // end block is fetched with the last sample, as a rule in the same request.
    let last =
        || remote().filter(|(_, shard, run)| u64::from(run.number) + 1 == shard.summary.samples);
    let first_end = ranges.len();
    ranges.extend(last().map(|(object, Shard { summary, .. }, _)| {
        (object, summary.tar_bytes..summary.file_bytes.min(summary.tar_bytes + BLOCK as u64))
    }));
    let fetched = fetch(&ranges, still_wanted)?;
    match last().zip(first_end..).find(|(_, at)| fetched.get(*at).iter().any(|&byte| byte != 0)) {
        Some(((_, shard, _), _)) => Err(shard.changed()),
        None => Ok(fetched),
    }
}

impl WebDataset {
    /// In separate passes, so that the misses of the cache overlap.
    fn runs(&self, indices: &[u64], still_wanted: &dyn Fn() -> Result<()>) -> Result<Vec<Run<'_>>> {
        let mut firsts = Vec::with_capacity(indices.len());
        for &index in indices {
            let (number, entry) = self.place(index)?;
            let shard = &self.shards[number];
            if let Stored::Local(local) = &shard.file {
                local.note_read(shard, self.bytes)?;
                local.prefetch_entry(shard, entry);
            }
            firsts.push(((number, shard), entry));
        }
        let mut pages = self.pages.hold(&self.shards, still_wanted);
        if self.remote {
            let paged = firsts.iter().filter(|((_, shard), _)| {
                shard.scanned.is_none() && matches!(shard.file, Stored::Remote(_))
            });
            pages.load(paged.map(|&((number, _), entry)| (number, entry)))?;
        }
        let mut runs = Vec::with_capacity(indices.len());
        for (shard, mut number) in firsts {
            let (mut starts_sample, mut end, mut linked) = (true, 0, 0);
            while starts_sample || number != 0 {
                let entry = match (&shard.1.scanned, &shard.1.file) {
                    (Some(entries), _) => entries[number as usize],
                    (None, Stored::Local(local)) => local.entry(shard.1, number)?,
                    (None, Stored::Remote(_)) => pages.entry(shard.0, number)?,
                };
                let entry = shard.1.checked(number, entry)?;
                if entry.is_target {
                    linked += entry.len();
                } else if entry.offset < end {
                    // A sample's runs ascend, so a damaged index cannot ask for more than the shard has.
                    return Err(shard.1.changed());
                } else {
                    end = entry.offset + entry.len();
                }
                if linked > MAX_LINKED_BYTES {
                    let error = Error::new("the links of one sample stand for over 4 GiB");
                    return Err(shard.1.file.blame(error));
                }
                runs.push(Run { shard, number, entry, starts_sample });
                (number, starts_sample) = (entry.next, false);
            }
        }
        Ok(runs)
    }

    fn check_unchanged(&self, runs: &[Run<'_>]) -> Result<()> {
        let mut numbers: Vec<usize> = runs.iter().map(|run| run.shard.0).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().try_for_each(|number| match &self.shards[number].file {
            Stored::Local(local) => local.check_unchanged(),
            Stored::Remote(_) => Ok(()),
        })
    }

    pub(crate) fn read_samples(
        &self,
        request: &mut Request<'_>,
        out: &mut Vec<Sample>,
    ) -> Result<()> {
        let still_wanted = request.still_wanted();
        let runs = self.runs(request.indices(), &still_wanted)?;
        let fetched =
            if self.remote { fetch_remote(&runs, &still_wanted)? } else { Fetched::default() };
        let mut fetched = (0..).map(|at| fetched.get(at));
        let mut block = self.blocks.take();
        block.clear();
        let total = runs.iter().map(|run| run.entry.len() as usize).sum::<usize>();
        if total + ALIGN > block.bytes.len() {
            // Nothing in it is worth copying to the larger buffer.
            block.bytes = vec![0; total + total / 8 + ALIGN];
        }
        // One byte of each run first, so that the walks of the page tables overlap.
        runs.iter().for_each(|run| run.prefetch(1));
        runs.iter().take(AHEAD).for_each(|run| run.prefetch(AHEAD_BYTES));
        let mut at = block.bytes.as_ptr().addr().wrapping_neg() % ALIGN;
        for (place, &Run { shard, number, entry, starts_sample }) in runs.iter().enumerate() {
            runs.get(place + AHEAD).into_iter().for_each(|run| run.prefetch(AHEAD_BYTES));
            let span = at..at + entry.len() as usize;
            at = span.end;
            let bytes = &mut block.bytes[span.clone()];
            match &shard.1.file {
                _ if shard.1.summary.gzip => request.cursor::<gzip::Cursor>().copy(
                    shard,
                    entry.offset,
                    bytes,
                    &still_wanted,
                )?,
                Stored::Local(local) => local.copy(shard.1, entry.offset, bytes)?,
                Stored::Remote(_) => bytes.copy_from_slice(fetched.next().unwrap_or_default()),
            }
            if starts_sample {
                block.start_sample(shard.0);
            }
            let crc = if entry.is_target { block.add_target(span) } else { block.add_run(span) };
            let is_whole = entry.next != 0 || block.finish_sample();
            if crc != Some(entry.check ^ entry.seal(number)) || !is_whole {
                return Err(shard.1.changed());
            }
        }
        self.check_unchanged(&runs)?;
        let block = Arc::new(block);
        let first = out.len();
        out.extend((0..block.len()).map(|at| Sample { block: Arc::clone(&block), at }));
        if block.has_dotted_names() {
            self.warn_of_first_dot(&out[first..]);
        }
        Ok(())
    }

    /// On reading, since opening an indexed shard sees no names.
    fn warn_of_first_dot(&self, samples: &[Sample]) {
        if self.warned_of_first_dot.load(Relaxed) {
            return;
        }
        let found = samples.iter().find_map(|sample| {
            let warning = first_dot::warning(sample.key(), sample.fields().map(|field| field.0))?;
            Some(format!("in {}, {warning}", self.shards[sample.shard()].name))
        });
        if let Some(warning) = found.filter(|_| !self.warned_of_first_dot.swap(true, Relaxed)) {
            warn(warning);
        }
    }
}
