//! One lane's stream of one source, which workers read and map ahead of need.
//!
//! The stream is the same whatever the lane makes of it, so no work is wasted, and a rank with a
//! single lane still keeps every worker busy. One job reads and maps a chunk of a local source that
//! can seek. Any other source is read a window at a time, and its chunks are mapped as they are due.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use feedline_core::{Result, SampleId};

use super::document::Document;
use super::runtime::{Runtime, worker_lost};
use super::sources::Sources;
use crate::node::{Chunk, Deferred, Read};
use crate::plan::{Plan, PlannedSource};
use crate::source::ReadState;

/// Cheap samples are grouped into jobs of about this long.
const JOB_TIME: Duration = Duration::from_millis(1);
/// A job holds no more than a lane uses in this many steps, so that rare sources hold little.
const MAX_JOB_STEPS: usize = 16;

pub(super) struct LaneReader<T> {
    sources: Arc<Sources<T>>,
    lane: usize,
    slot: usize,
    /// The lane's first position that no job has been given.
    next: u64,
    /// The samples that a step is expected to use, and that this one has used.
    usual: usize,
    used: usize,
    /// A sequential source's state, between two reads.
    state: ReadState,

    // The queues that a sample goes through, in order.
    reading: VecDeque<Receiver<(Vec<Deferred<T>>, ReadState)>>,
    read: VecDeque<Deferred<T>>,
    mapping: VecDeque<Receiver<Vec<Document<T>>>>,
    ready: std::vec::IntoIter<Document<T>>,
    /// The samples in the first two queues, and in the last two.
    unmapped: usize,
    mapped: usize,
}

impl<T: Send + 'static> LaneReader<T> {
    /// Starts to read from position `next`, expecting a step to use `usual` samples.
    pub(super) fn start(
        sources: &Arc<Sources<T>>,
        lane: usize,
        slot: usize,
        next: u64,
        usual: usize,
    ) -> Self {
        let mut reader = Self {
            sources: Arc::clone(sources),
            lane,
            slot,
            next,
            usual,
            used: 0,
            state: None,
            reading: VecDeque::new(),
            read: VecDeque::new(),
            mapping: VecDeque::new(),
            ready: Vec::new().into_iter(),
            unmapped: 0,
            mapped: 0,
        };
        reader.top_up();
        reader
    }

    pub(super) fn end_step(&mut self) {
        self.usual = self.usual.midpoint(self.used).max(1);
        self.used = 0;
        self.top_up();
    }

    /// Waits for the next sample.
    pub(super) fn pop(&mut self) -> Result<Document<T>> {
        self.used += 1;
        loop {
            if let Some(document) = self.ready.next() {
                self.mapped -= 1;
                return Ok(document);
            }
            self.top_up();
            if let Some(job) = self.mapping.pop_front() {
                self.ready = job.recv().map_err(|_| worker_lost())?.into_iter();
            } else {
                let read = self.reading.front().and_then(|read| read.recv().ok());
                self.finish_read(read.ok_or_else(worker_lost)?);
            }
        }
    }

    /// Starts jobs until about two steps' samples are on their way, or the budget is used. It never
    /// waits.
    fn top_up(&mut self) {
        let Runtime { plan, budget, .. } = &*self.sources.runtime;
        let (source, limit) = (&plan.sources[self.slot], budget.lanes[self.slot].mapped);
        let width = plan.layout.lane_width();
        // A long run of dropped samples earns more look-ahead, but only so much.
        let step = self.usual.max(self.used).min(width.max(1024));
        let max_chunk = source.chunk().min(limit / 3).max(1);
        let chunk = self.sources.samples_in(JOB_TIME).unwrap_or(step.div_ceil(plan.threads));
        let chunk = chunk.min(MAX_JOB_STEPS * step).min(max_chunk);
        // The lanes must have jobs for all workers between them.
        let jobs = (2 * plan.threads).div_ceil(plan.streams());
        let wanted = (2 * step)
            .max(jobs * chunk + 1)
            .min(limit.saturating_sub(max_chunk).max(step.min(width)));

        if source.config.info.reads_in_bulk() {
            while self.mapped < wanted && self.map_next_chunk() {}
            while self.read_next_window(chunk.max(step.min(max_chunk))) {}
            return;
        }
        while self.mapped < wanted {
            let (lane, slot, next) = (self.lane, self.slot, self.next);
            self.next += chunk as u64;
            let list = move |plan: &Plan, ids: &mut Vec<SampleId>| {
                plan.sources[slot].order.extend_lane(lane, next, chunk, ids)
            };
            self.sources.hint(list);
            self.spawn_map(chunk, move |sources| {
                let mut ids = Vec::with_capacity(chunk);
                list(&sources.runtime.plan, &mut ids);
                sources.load(&ids)
            });
        }
    }

    fn spawn_map(
        &mut self,
        samples: usize,
        job: impl FnOnce(&Sources<T>) -> Vec<Chunk<T>> + Send + 'static,
    ) {
        let Runtime { plan, workers, .. } = &*self.sources.runtime;
        let (config, with_keys) = (&plan.sources[self.slot].config, plan.settings.keys);
        let job = move |sources: &Sources<T>| Document::of_chunks(job(sources), with_keys);
        self.mapped += samples;
        self.mapping.push_back(if config.info.reads_in_bulk() && config.stages.is_empty() {
            // With no stage there is nothing for a worker to do.
            let (sender, receiver) = sync_channel(1);
            drop(sender.send(job(&self.sources)));
            receiver
        } else {
            self.sources.spawn(workers, move |sources| sources.timed(samples, || job(sources)))
        });
    }

    /// Starts the stages of the next chunk, if it has been read.
    fn map_next_chunk(&mut self) -> bool {
        if self.read.is_empty()
            && let Some(read) = self.reading.front().and_then(|read| read.try_recv().ok())
        {
            self.finish_read(read);
        }
        let Some(Deferred { len, run }) = self.read.pop_front() else { return false };
        self.unmapped -= len;
        self.spawn_map(len, |sources| vec![run(&sources.runtime.context)]);
        true
    }

    fn finish_read(&mut self, (chunks, state): (Vec<Deferred<T>>, ReadState)) {
        self.reading.pop_front();
        self.state = state;
        self.read.extend(chunks);
    }

    /// Starts the next read, to be cut into chunks of `chunk` samples, if the budget has room.
    fn read_next_window(&mut self, chunk: usize) -> bool {
        let Runtime { plan, budget, .. } = &*self.sources.runtime;
        let (lane, slot, next) = (self.lane, self.slot, self.next);
        let (source, limit) = (&plan.sources[slot], budget.lanes[slot]);
        let info = &source.config.info;
        // One window's room is for the one in use. A sequential source's state allows one read.
        let max_reads = if info.sequential { 1 } else { (limit.unmapped / limit.read - 1).max(1) };
        // A team's first lane asks early, so that the others find the window decoded, and no worker waits.
        let team = source.order.team_size();
        let lead = if team > 1 && lane % team == 0 { limit.read / 4 } else { 0 };
        let is_full = self.unmapped > 0 && self.unmapped + limit.read > limit.unmapped + lead;
        if self.reading.len() >= max_reads || is_full || next >= plan.stream_end(lane, slot) {
            return false;
        }
        let left = source.order.window(lane, next).map_or(source.chunk(), |it| it.picks().len());
        // A window that is over the budget is fetched in equal parts, in the order of delivery.
        let count = if info.sequential { left } else { left.div_ceil(left.div_ceil(limit.read)) };
        self.next += count as u64;
        self.unmapped += count;
        let mut state = self.state.take();
        let read = move |sources: &Sources<T>| {
            let Runtime { plan, context, .. } = &*sources.runtime;
            let (ids, order) = lane_samples(&plan.sources[slot], lane, next, count);
            let read = Read { context, ids: &ids, order: order.as_deref(), chunk };
            (sources.nodes[slot].read(read, &mut state), state)
        };
        let queue = self.sources.runtime.read_queue(info.remote);
        self.reading.push_back(self.sources.spawn(queue, read));
        true
    }
}

/// `count` samples of a lane from position `next`, and if they are in a window, the order in which
/// to read them.
fn lane_samples(
    source: &PlannedSource,
    lane: usize,
    next: u64,
    count: usize,
) -> (Vec<SampleId>, Option<Vec<usize>>) {
    let (order, source) = (&source.order, source.config.number);
    let mut ids = Vec::with_capacity(count);
    let Some(window) = order.window(lane, next) else {
        order.extend_lane(lane, next, count, &mut ids);
        return (ids, None);
    };
    let mut picks: Vec<(usize, usize)> = window.picks().take(count).zip(0..).collect();
    picks.sort_unstable();
    ids.resize(picks.len(), SampleId { source, epoch: window.epoch(), index: 0 });
    let (mut rest, mut passed) = (picks.iter().peekable(), 0);
    window.runs(|run| {
        let end = passed + (run.end - run.start) as usize;
        while let Some(&(pick, at)) = rest.next_if(|(pick, _)| *pick < end) {
            ids[at].index = run.start + (pick - passed) as u64;
        }
        passed = end;
    });
    (ids, Some(picks.into_iter().map(|(_, at)| at).collect()))
}
