//! Reading many samples in one call, each checked against its index entry.

use std::sync::Arc;

use feedline_core::Result;
use feedline_loader::Request;

use crate::index::Entry;
use crate::shard::Shard;
use crate::{Sample, WebDataset, gzip};

/// How many runs ahead of the copy the processor is asked to load.
const AHEAD: usize = 4;
/// The processor's own prefetcher takes over in a longer run.
const AHEAD_BYTES: u64 = 4096;
/// Members start at multiples of 512 in a file, and a copy is far quicker if they do so in memory.
const ALIGN: usize = 512;

struct Run<'a> {
    shard: (usize, &'a Shard),
    number: u32,
    entry: Entry,
    starts_sample: bool,
}

impl WebDataset {
    /// In separate passes, so that the misses of the cache overlap.
    fn runs(&self, indices: &[u64]) -> Result<Vec<Run<'_>>> {
        let mut firsts = Vec::with_capacity(indices.len());
        for &index in indices {
            let (number, entry) = self.place(index)?;
            let shard = &self.shards[number];
            shard.note_read(self.bytes)?;
            shard.prefetch_entry(entry);
            firsts.push(((number, shard), entry));
        }
        let mut runs = Vec::with_capacity(indices.len());
        for (shard, mut number) in firsts {
            let (mut starts_sample, mut end) = (true, 0);
            while starts_sample || number != 0 {
                let entry = shard.1.entry(number)?;
                // A sample's runs ascend, so a damaged index cannot ask for more than the shard has.
                if entry.offset < end {
                    return Err(shard.1.changed());
                }
                runs.push(Run { shard, number, entry, starts_sample });
                (number, starts_sample, end) = (entry.next, false, entry.offset + entry.len());
            }
        }
        Ok(runs)
    }

    pub(crate) fn read_samples(
        &self,
        request: &mut Request<'_>,
        out: &mut Vec<Sample>,
    ) -> Result<()> {
        let (runs, still_wanted) = (self.runs(request.indices())?, request.still_wanted());
        let mut block = self.blocks.take();
        block.clear();
        let total = runs.iter().map(|run| run.entry.len() as usize).sum::<usize>();
        if total + ALIGN > block.bytes.len() {
            // Nothing in it is worth copying to the larger buffer.
            block.bytes = vec![0; total + total / 8 + ALIGN];
        }
        // One byte of each run first, so that the walks of the page tables overlap.
        runs.iter().for_each(|run| run.shard.1.prefetch(run.entry, 1));
        runs.iter().take(AHEAD).for_each(|run| run.shard.1.prefetch(run.entry, AHEAD_BYTES));
        let mut at = block.bytes.as_ptr().addr().wrapping_neg() % ALIGN;
        for (place, &Run { shard, number, entry, starts_sample }) in runs.iter().enumerate() {
            runs.get(place + AHEAD)
                .into_iter()
                .for_each(|run| run.shard.1.prefetch(run.entry, AHEAD_BYTES));
            let span = at..at + entry.len() as usize;
            at = span.end;
            let bytes = &mut block.bytes[span.clone()];
            match shard.1.summary.gzip {
                true => request.cursor::<gzip::Cursor>().copy(
                    shard,
                    entry.offset,
                    bytes,
                    still_wanted,
                )?,
                false => shard.1.copy(entry.offset, bytes)?,
            }
            if starts_sample {
                block.start_sample(shard.0);
            }
            if block.add_run(span) != Some(entry.check ^ entry.seal(number)) {
                return Err(shard.1.changed());
            }
        }
        let block = Arc::new(block);
        out.extend((0..block.len()).map(|at| Sample { block: Arc::clone(&block), at }));
        Ok(())
    }
}
