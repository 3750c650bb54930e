//! Reading a [`Source`], and finding the sample on which a read failed.

use std::ops::Range;
use std::time::{Duration, Instant};

use feedline_core::{Error, Result};

use super::chunk::{Chunk, Deferred, Node, Read, Rejection};
use crate::panics::catch_panic;
use crate::source::ReadState;
use crate::stats::read_stage;
use crate::{Arrays, Request, Source};

/// A fetch that fails only after this long has met an outage, and not a bad sample.
const OUTAGE: Duration = Duration::from_secs(10);

pub(crate) struct SourceNode<S> {
    pub(crate) source: S,
    pub(crate) remote: bool,
}

impl<S: Source> SourceNode<S> {
    /// The samples in this part of `read.ids`, in the order of delivery.
    fn samples(
        &self,
        read: Read<'_>,
        part: Range<usize>,
        state: &mut ReadState,
    ) -> Result<Vec<S::Sample>> {
        let cancel = &read.context.cancel;
        cancel.still_wanted()?;
        let order = read.order.map(|order| order.iter().filter(|at| part.contains(at)));
        let indices: Vec<u64> = match order.clone() {
            Some(order) => order.map(|&at| read.ids[at].index).collect(),
            None => read.ids[part.clone()].iter().map(|id| id.index).collect(),
        };
        let mut samples = Vec::with_capacity(indices.len());
        let shared_bytes = read.context.shared_bytes[read.ids[0].source as usize];
        let read = |request: &mut Request<'_>| {
            request.shared_bytes = shared_bytes;
            self.source.read(request, &mut samples)
        };
        catch_panic(|| Request::with(&indices, state, Some(cancel), read)).flatten()?;
        if samples.len() != indices.len() {
            let (got, wanted) = (samples.len(), indices.len());
            return Err(Error::new(format!(
                "the source gave {got} samples when asked for {wanted}"
            )));
        }
        let Some(order) = order else { return Ok(samples) };
        let mut shuffled: Vec<_> = indices.iter().map(|_| None).collect();
        order.zip(samples).for_each(|(at, sample)| shuffled[at - part.start] = Some(sample));
        Ok(shuffled.into_iter().flatten().collect())
    }

    /// After a read has failed with `error`, the samples before the first bad one, and that one's
    /// error. It is found by bisection. If `is_outage`, or no sample fails alone, the first is blamed.
    fn up_to_failure(
        &self,
        read: Read<'_>,
        error: Error,
        is_outage: bool,
    ) -> (Vec<S::Sample>, Error) {
        let prefix = &read.context.prefixes[read.ids[0].source as usize];
        let name = |at: usize| format!("{prefix}sample {}", read.ids[at].index);
        let (mut good, mut end) = (Vec::new(), read.ids.len());
        while !is_outage && good.len() < end {
            // The first is tried alone, which is all that it takes if the whole file is gone.
            let at = good.len();
            let count = if at == 0 { 1 } else { (end - at).div_ceil(2) };
            match self.samples(read, at..at + count, &mut None) {
                Ok(samples) => good.extend(samples),
                Err(error) if count == 1 => return (good, error.context(name(at))),
                Err(_) => end = at + count,
            }
        }
        let others = if read.ids.len() > 1 { " or one read after it" } else { "" };
        (Vec::new(), error.context(name(read.order.map_or(0, |order| order[0])) + others))
    }
}

impl<S: Source> Node<S::Sample> for SourceNode<S> {
    fn read(&self, read: Read<'_>, state: &mut ReadState) -> Vec<Deferred<S::Sample>> {
        let (started, stage) = (Instant::now(), read_stage(self.remote));
        let all = || self.samples(read, 0..read.ids.len(), state);
        let (samples, mut failure) = match read.context.counters.time(stage, all) {
            Ok(samples) => (samples, None),
            Err(error) => {
                *state = None;
                let is_outage = self.remote && started.elapsed() > OUTAGE;
                let (good, error) = self.up_to_failure(read, error, is_outage);
                (good, Some(Err(Rejection::Fatal(error))))
            }
        };
        let mut samples = samples.into_iter();
        let key = |index, sample: &_, key: &mut _| self.source.key(index, sample, key);
        let chunk = |ids: &[_]| {
            let mut outcomes: Vec<_> = samples.by_ref().take(ids.len()).map(Ok).collect();
            outcomes.extend(failure.take_if(|_| outcomes.len() < ids.len()));
            Chunk::new(read.context, ids, outcomes, key)
        };
        read.ids.chunks(read.chunk).map_while(chunk).map(Deferred::ready).collect()
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.source.find(key)
    }

    fn will_read(&self, indices: &[u64]) {
        self.source.will_read(indices);
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        self.source.fill(request, rows, out)
    }
}
