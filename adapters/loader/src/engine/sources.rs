//! Reading and mapping samples on a loader's threads.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use feedline_core::{Result, SampleId};

use super::document::DocumentOps;
use super::runtime::Runtime;
use crate::node::{Chunk, Node, Read, Rejection};
use crate::plan::Plan;
use crate::pool::Queue;

/// A running loader's sources, each with its stages.
pub(super) struct Sources<T> {
    pub(super) runtime: Arc<Runtime>,
    pub(super) nodes: Vec<Arc<dyn Node<T>>>,
    pub(super) document_ops: Option<Arc<DocumentOps<T>>>,
    /// A moving average of the time that a sample takes. It only sizes the jobs.
    pub(super) sample_nanos: AtomicU64,
}

impl<T: Send + 'static> Sources<T> {
    /// Runs `job` on a thread of `queue`. If that fails to happen, the channel hangs up.
    pub(super) fn spawn<R: Send + 'static>(
        self: &Arc<Self>,
        queue: &Queue,
        job: impl FnOnce(&Self) -> R + Send + 'static,
    ) -> Receiver<R> {
        let ((sender, receiver), sources) = (sync_channel(1), Arc::clone(self));
        queue.spawn(move || drop(sender.send(job(&sources))));
        receiver
    }

    /// Gives a hint of the samples that `list` appends, if the data is not in the page cache.
    pub(super) fn hint(
        self: &Arc<Self>,
        list: impl FnOnce(&Plan, &mut Vec<SampleId>) + Send + 'static,
    ) {
        let sources = Arc::clone(self);
        self.runtime.hints.give(move || {
            let (plan, mut ids) = (&sources.runtime.plan, Vec::new());
            list(plan, &mut ids);
            ids.sort_by_key(|id| id.source);
            for ids in ids.chunk_by(|a, b| a.source == b.source) {
                let indices: Vec<u64> = ids.iter().map(|id| id.index).collect();
                sources.nodes[plan.slot(ids[0].source)].will_read(&indices);
            }
        });
    }

    /// How many samples take about `time`, if any have been timed.
    pub(super) fn samples_in(&self, time: Duration) -> Option<usize> {
        let count = (time.as_nanos() as u64).checked_div(self.sample_nanos.load(Relaxed))?;
        Some(count.max(1) as usize)
    }

    pub(super) fn timed<R>(&self, samples: usize, work: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let result = work();
        let time = started.elapsed();
        self.runtime.hints.after_job(time);
        let nanos = time.as_nanos() as u64 / samples.max(1) as u64 + 1;
        let before = self.sample_nanos.load(Relaxed);
        self.sample_nanos
            .store(if before == 0 { nanos } else { (3 * before + nanos) / 4 }, Relaxed);
        result
    }

    /// Reads samples and runs their stages, a chunk at a time, up to the first that ends the run.
    pub(super) fn load(&self, ids: &[SampleId]) -> Vec<Chunk<T>> {
        let Runtime { plan, context, .. } = &*self.runtime;
        let mut chunks = Vec::new();
        for ids in ids.chunk_by(|a, b| a.source == b.source) {
            let slot = plan.slot(ids[0].source);
            let (source, mut state) = (&plan.sources[slot], None);
            let chunk = source.chunk();
            for ids in ids.chunks(if source.config.info.remote { ids.len() } else { chunk }) {
                let read = Read { context, ids, order: None, chunk };
                let read = self.nodes[slot].read(read, &mut state);
                chunks.extend(read.into_iter().map(|chunk| (chunk.run)(context)));
                if chunks.last().is_some_and(Chunk::is_fatal) {
                    return chunks;
                }
            }
        }
        chunks
    }

    /// The first sample that the pipeline keeps, in storage order.
    pub(super) fn first_kept(&self) -> Result<Option<T>> {
        for source in &self.runtime.plan.sources {
            let id = |index| SampleId { source: source.config.number, epoch: 0, index };
            let (mut start, end) = (0, source.config.info.samples().min(source.max_dropped()));
            while start < end {
                let ids: Vec<SampleId> = (start..end.min(2 * start + 1)).map(id).collect();
                start += ids.len() as u64;
                for outcome in self.load(&ids).into_iter().flat_map(|chunk| chunk.outcomes) {
                    match outcome {
                        Ok(sample) => return Ok(Some(sample)),
                        Err(Rejection::Fatal(error)) => return Err(error),
                        Err(_) => {}
                    }
                }
            }
        }
        Ok(None)
    }
}
