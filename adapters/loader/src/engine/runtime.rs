//! A loader's threads, and what they share.

use std::sync::Arc;
use std::thread::JoinHandle;

use feedline_core::{Error, Result};

use super::hints::Hints;
use crate::node::Context;
use crate::plan::{Budget, Plan};
use crate::pool::Queue;
use crate::stats::{Counters, read_stage};
use crate::stop::CancelToken;

/// The reads of remote sources that may be under way at once.
const IO_THREADS: usize = 32;
/// A hint for a mapped file waits for the disk, and any other keeps a core busy with about 1.5 GB/s.
const HINT_THREADS: usize = 4;
/// Ordering cheap samples takes a few percent of the CPU time, so one thread would hold back more.
const WORKERS_PER_ORDERING_THREAD: usize = 8;

pub(crate) struct Runtime {
    pub(crate) plan: Plan,
    pub(crate) budget: Budget,
    pub(crate) context: Context,
    /// The queue for CPU-bound jobs.
    pub(super) workers: Arc<Queue>,
    /// The queue for I/O-bound jobs. It has threads only if a source is remote.
    io: Arc<Queue>,
    /// The queues for what must happen in the order of the steps, each of which has one thread.
    pub(super) ordering: Vec<Arc<Queue>>,
    pub(super) hints: Arc<Hints>,
}

impl Runtime {
    pub(super) fn read_queue(&self, remote: bool) -> &Queue {
        if remote { &self.io } else { &self.workers }
    }
}

/// Dropping it stops the threads, and waits for them.
pub(crate) struct Threads {
    pub(crate) runtime: Arc<Runtime>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(crate) fn start(plan: Plan) -> Result<Self> {
        let ordering_threads = match plan.runs_lanes() {
            true => plan.threads.div_ceil(WORKERS_PER_ORDERING_THREAD).min(plan.lanes.len()),
            false => plan.is_sequential().into(),
        };
        let runtime = Arc::new(Runtime {
            budget: Budget::new(&plan),
            context: context(&plan),
            plan,
            workers: Arc::default(),
            io: Arc::default(),
            ordering: (0..ordering_threads).map(|_| Arc::default()).collect(),
            hints: Arc::default(),
        });
        let Runtime { plan, workers, io, ordering, hints, .. } = &*runtime;
        let mut threads = Self { runtime: Arc::clone(&runtime), handles: Vec::new() };
        for number in 0..plan.threads {
            threads.handles.push(workers.serve(format!("feedline-{number}"))?);
        }
        for number in 0..if plan.is_remote() { IO_THREADS } else { 0 } {
            threads.handles.push(io.serve(format!("feedline-get-{number}"))?);
        }
        for queue in ordering {
            threads.handles.push(queue.serve("feedline-order".into())?);
        }
        let has_hints = plan.sources.iter().any(|source| !source.config.info.reads_in_bulk());
        for _ in 0..if has_hints { HINT_THREADS } else { 0 } {
            threads.handles.push(hints.queue.serve("feedline-hints".into())?);
        }
        Ok(threads)
    }

    pub(crate) fn stop(&self) {
        let Runtime { context, workers, io, ordering, hints, .. } = &*self.runtime;
        context.cancel.cancel();
        ordering.iter().chain([io, workers, &hints.queue]).for_each(|queue| queue.close());
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
        // A job's panic is caught where it runs, so joining has nothing to report.
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }
}

fn context(plan: &Plan) -> Context {
    let (configs, mut prefixes) = (&plan.settings.sources, Vec::new());
    for config in configs {
        prefixes.resize(config.number as usize, String::new());
        prefixes.push(config.name.as_ref().map_or(String::new(), |name| format!("{name}:")));
    }
    let (mut shared_bytes, lanes) = (vec![0; prefixes.len()], plan.streams());
    for source in plan.sources.iter().filter(|_| plan.runs_lanes()) {
        shared_bytes[source.config.number as usize] = source.shared_bytes(lanes);
    }
    let reads = configs.iter().map(|config| read_stage(config.info.remote));
    let stages = configs.iter().flat_map(|config| config.stages.iter().copied());
    let one_reader = plan.is_sequential() && !plan.runs_lanes();
    Context {
        seed: plan.settings.seed,
        eval: plan.settings.eval,
        keyed: plan.settings.keys || stages.clone().next().is_some(),
        prefixes,
        shared_bytes,
        cancel: CancelToken::new(plan.settings.stop.clone()),
        counters: Arc::new(Counters::new(
            plan.threads,
            one_reader,
            plan.sources.iter().map(|source| source.config.name.clone()).collect(),
            reads.chain(stages).chain(["collate"]),
        )),
    }
}

pub(crate) fn worker_lost() -> Error {
    Error::new("a worker stopped before it had finished its part of the batch")
}
