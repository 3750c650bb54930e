use std::collections::HashMap;

use antidote::RwLock;
use feedline_core::Result;

use super::{Info, Request, Source};
use crate::{Arrays, Footprint};

/// Keeps a source's samples in memory as they are read, up to a budget.
///
/// Nothing is evicted: every epoch reads each sample once, so no sample is a better one to keep than
/// another. The order, the batches and the checkpoints are those of the source alone.
#[derive(Debug)]
pub struct Cached<S: Source> {
    source: S,
    held: RwLock<Held<S::Sample>>,
}

#[derive(Debug)]
struct Held<T> {
    samples: HashMap<u64, T>,
    room: usize,
}

impl<S: Source> Cached<S> {
    /// Caches up to `bytes` bytes of `source`.
    pub fn new(source: S, bytes: usize) -> Self {
        Self { source, held: RwLock::new(Held { samples: HashMap::new(), room: bytes }) }
    }
}

impl<S: Source<Sample: Clone + Footprint + Sync>> Source for Cached<S> {
    type Sample = S::Sample;

    fn info(&self) -> Info {
        self.source.info()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<S::Sample>) -> Result<()> {
        let indices = request.indices();
        let held = self.held.read();
        let hits: Vec<_> = indices.iter().map(|index| held.samples.get(index).cloned()).collect();
        drop(held);

        let missed = indices.iter().zip(&hits).filter(|(_, hit)| hit.is_none());
        let missed: Vec<u64> = missed.map(|(&index, _)| index).collect();
        let mut fresh = Vec::with_capacity(missed.len());
        if !missed.is_empty() {
            let shared_bytes = request.shared_bytes;
            let read = |request: &mut Request<'_>| {
                request.shared_bytes = shared_bytes;
                self.source.read(request, &mut fresh)
            };
            Request::with(&missed, &mut request.cursor, request.cancel, read)?;
            let mut held = self.held.write();
            for (&index, sample) in missed.iter().zip(&fresh) {
                // The table is between half full and full.
                let cost = sample.footprint() + 2 * size_of::<(u64, S::Sample)>();
                if cost <= held.room && held.samples.insert(index, sample.clone()).is_none() {
                    held.room -= cost;
                }
            }
        }
        let mut fresh = fresh.into_iter();
        out.extend(hits.into_iter().filter_map(|hit| hit.or_else(|| fresh.next())));
        Ok(())
    }

    fn will_read(&self, indices: &[u64]) {
        let held = self.held.read();
        let missed =
            Vec::from_iter(indices.iter().copied().filter(|it| !held.samples.contains_key(it)));
        drop(held);
        self.source.will_read(&missed);
    }

    fn key(&self, index: u64, sample: &S::Sample, out: &mut String) {
        self.source.key(index, sample, out);
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.source.find(key)
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        self.source.fill(request, rows, out)
    }
}
