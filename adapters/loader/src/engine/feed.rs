//! One lane's stream of one source, which workers read and map ahead of need.
//!
//! The stream is the same whatever the lane makes of it, so no work is wasted, and a rank with a
//! single lane still keeps every worker busy.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use feedline_core::{Result, SampleId};

use super::{Runtime, Shared, worker_lost};
use crate::node::{Chunk, Deferred, Outcome, Read};
use crate::plan::{Plan, Planned};
use crate::pool::Queue;
use crate::source::Cursor;

/// Cheap samples are grouped into jobs of about this long.
const JOB_TIME: Duration = Duration::from_micros(250);
/// A job holds no more than a lane uses in this many steps, so that rare sources hold little.
const JOB_STEPS: usize = 16;
/// What a rank reads ahead of remote sources, unless one window for each of its lanes is more.
const READ_AHEAD_BYTES: f64 = (128 << 20) as f64;
const MOST_WINDOWS: usize = 16;

/// A sample as its stages left it.
pub(super) struct Drawn<T> {
    pub(super) id: SampleId,
    /// The id by which to ask the source for it again.
    pub(super) asked: SampleId,
    pub(super) key: Option<Box<str>>,
    /// Of a split document, the number of tokens before those in `value`.
    pub(super) offset: u64,
    pub(super) value: T,
}

impl<T> Drawn<T> {
    pub(super) fn try_map<U>(self, map: impl FnOnce(T) -> Result<U>) -> Result<Drawn<U>> {
        let Self { id, asked, key, offset, value } = self;
        Ok(Drawn { id, asked, key, offset, value: map(value)? })
    }
}

/// The samples of `chunk`, one by one.
pub(super) fn unpack<T>(
    chunk: Chunk<T>,
    with_keys: bool,
) -> impl Iterator<Item = Drawn<Outcome<T>>> {
    let Chunk { ids, places, keys, outcomes } = chunk;
    ids.into_iter().zip(outcomes).enumerate().map(move |(at, (id, value))| {
        let asked = SampleId { index: places.get(at).copied().unwrap_or(id.index), ..id };
        Drawn { id, asked, key: with_keys.then(|| keys.get(at).into()), offset: 0, value }
    })
}

type Loaded<T> = (Cursor, Vec<Deferred<T>>);

pub(super) struct Feed<T> {
    lane: usize,
    slot: usize,
    /// The lane's first position that no job has been given.
    next: u64,
    current: VecDeque<Drawn<Outcome<T>>>,
    jobs: VecDeque<Receiver<Result<Vec<Chunk<T>>>>>,
    /// The samples in `current` and `jobs`.
    ahead: usize,
    /// The samples that a step is expected to use, and that this one has used.
    usual: usize,
    used: usize,
    /// Of a source that is read in bulk: the pieces of a window that are read but not mapped, and
    /// the windows after it. A sequential source's holds the stream's cursor while it is being read.
    window: VecDeque<Result<Deferred<T>>>,
    loading: VecDeque<Receiver<Result<Loaded<T>>>>,
    most_loading: usize,
    /// The pieces left at which to read on; none after a failed read.
    refill_at: Option<usize>,
    cursor: Cursor,
}

impl<T: Send + 'static> Feed<T> {
    pub(super) fn new(plan: &Plan, lane: usize, slot: usize, next: u64, usual: usize) -> Self {
        let source = &plan.sources[slot];
        let room = READ_AHEAD_BYTES * plan.mix.share(slot) / plan.lanes().count() as f64;
        let most_loading = match source.spec.info.is_sequential() {
            true => 1,
            false => ((room / source.window_bytes() as f64) as usize).clamp(1, MOST_WINDOWS),
        };
        let (current, jobs, window, loading) = Default::default();
        Self {
            lane,
            slot,
            next,
            current,
            jobs,
            ahead: 0,
            usual,
            used: 0,
            window,
            loading,
            most_loading,
            refill_at: Some(0),
            cursor: None,
        }
    }

    pub(super) fn end_step(&mut self) {
        self.usual = self.usual.midpoint(self.used).max(1);
        self.used = 0;
    }

    pub(super) fn pop<B: Default + Send + 'static>(
        &mut self,
        shared: &Arc<Shared<T, B>>,
    ) -> Result<Drawn<Outcome<T>>> {
        self.used += 1;
        loop {
            if let Some(drawn) = self.current.pop_front() {
                self.ahead -= 1;
                return Ok(drawn);
            }
            self.top_up(shared);
            if let Some(job) = self.jobs.pop_front() {
                let with_keys = shared.runtime.plan.settings.keys;
                let chunks = job.recv().map_err(|_| worker_lost())??;
                self.current.extend(chunks.into_iter().flat_map(|chunk| unpack(chunk, with_keys)));
            } else if let Some(loading) = self.loading.pop_front() {
                let source = &shared.runtime.plan.sources[self.slot];
                self.accept(loading.recv().map_err(|_| worker_lost())?, source);
            } else {
                return Err(worker_lost());
            }
        }
    }

    /// Starts jobs until about two steps' samples are on their way. It never waits.
    pub(super) fn top_up<B: Default + Send + 'static>(&mut self, shared: &Arc<Shared<T, B>>) {
        let source = &shared.runtime.plan.sources[self.slot];
        // A long run of dropped samples earns more look-ahead, but only so much.
        let step = self.usual.max(self.used).min(shared.runtime.plan.layout.lane_width().max(1024));
        let piece =
            shared.samples_in(JOB_TIME).unwrap_or(step.div_ceil(shared.runtime.plan.threads));
        let piece = piece.min(JOB_STEPS * step).min(source.chunk());
        let wanted = (2 * step).max(piece + 1);

        if !source.spec.info.reads_in_bulk() {
            while self.ahead < wanted {
                let (lane, slot, next) = (self.lane, self.slot, self.next);
                self.next += piece as u64;
                self.start(shared, piece, move |shared| {
                    let mut ids = Vec::with_capacity(piece);
                    shared.runtime.plan.sources[slot]
                        .order
                        .extend_lane(lane, next, piece, &mut ids);
                    shared.load(&ids)
                });
            }
            return;
        }
        loop {
            if self.window.is_empty()
                && let Some(loaded) = self.loading.front().and_then(|next| next.try_recv().ok())
            {
                self.loading.pop_front();
                self.accept(loaded, source);
            }
            let Some(piece) = (self.ahead < wanted).then(|| self.window.pop_front()).flatten()
            else {
                break;
            };
            let len = piece.as_ref().map_or(1, |piece| piece.len);
            self.start(shared, len, |shared| Ok(vec![piece?.run(&shared.runtime.context)]));
        }
        while self.loading.len() < self.most_loading
            && self.refill_at.is_some_and(|pieces| self.window.len() <= pieces)
            && self.next < shared.runtime.plan.lane_end(self.lane, self.slot)
        {
            self.load_window(shared, piece.max(step.min(source.chunk())));
        }
    }

    fn start<B: Default + Send + 'static>(
        &mut self,
        shared: &Arc<Shared<T, B>>,
        samples: usize,
        job: impl FnOnce(&Shared<T, B>) -> Result<Vec<Chunk<T>>> + Send + 'static,
    ) {
        self.ahead += samples;
        let job = move |shared: &Shared<T, B>| shared.timed(samples, || job(shared));
        self.jobs.push_back(spawn(shared, &shared.runtime.workers, job));
    }

    fn accept(&mut self, loaded: Result<Loaded<T>>, source: &Planned) {
        match loaded {
            Ok((cursor, pieces)) => {
                // From a disk, the next window is read while the last quarter of this one is used.
                let refill_at = pieces.len() / if source.spec.info.is_remote() { 1 } else { 4 };
                (self.cursor, self.refill_at) = (cursor, self.refill_at.and(Some(refill_at)));
                self.window.extend(pieces.into_iter().map(Ok));
            }
            Err(error) => {
                // It is reported when its samples are due, and not while they are only prefetched.
                self.refill_at = None;
                self.window.push_back(Err(error));
            }
        }
    }

    fn load_window<B: Default + Send + 'static>(
        &mut self,
        shared: &Arc<Shared<T, B>>,
        piece: usize,
    ) {
        let (lane, slot, next, mut cursor) = (self.lane, self.slot, self.next, self.cursor.take());
        let source = &shared.runtime.plan.sources[slot];
        let count =
            source.order.window(lane, next).map_or(source.chunk(), |window| window.picks().len());
        self.next += count as u64;
        let queue = shared.runtime.queue_to_read(source.spec.info.is_remote());
        self.loading.push_back(spawn(shared, queue, move |shared| {
            let Runtime { plan, context, .. } = &*shared.runtime;
            let (order, source) = (&plan.sources[slot].order, plan.sources[slot].spec.number);
            let mut ids = Vec::new();
            let picks = order.window(lane, next).map(|window| {
                let epoch = window.epoch();
                window.runs(|run| ids.extend(run.map(|index| SampleId { source, epoch, index })));
                window.picks().collect::<Vec<usize>>()
            });
            if picks.is_none() {
                order.extend_lane(lane, next, count, &mut ids);
            }
            let read = Read { ids: &ids, picks: picks.as_deref(), piece };
            let pieces = shared.node(slot).read(context, read, &mut cursor)?;
            Ok((cursor, pieces))
        }));
    }
}

/// Runs `job` on a thread of `queue`. If that fails to happen, the receiver finds the channel hung up.
pub(super) fn spawn<T: Send + 'static, B: Send + 'static, R: Send + 'static>(
    shared: &Arc<Shared<T, B>>,
    queue: &Queue,
    job: impl FnOnce(&Shared<T, B>) -> R + Send + 'static,
) -> Receiver<R> {
    let ((sender, receiver), own) = (sync_channel(1), Arc::clone(shared));
    queue.spawn(move || drop(sender.send(job(&own))));
    receiver
}
