//! Steps whose samples follow from their number alone.

use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use feedline_core::{Result, SampleId};

use super::collate::{AsArrays, Collator, Draft, Engine, Reply};
use super::runtime::Runtime;
use super::sources::Sources;
use crate::array::write_mask;
use crate::batch::Buffers;
use crate::node::{Chunk, Deferred, Read};
use crate::panics::catch_panic;
use crate::source::{ReadState, Request};
use crate::stats::read_stage;

/// A step that takes longer than this is split among the workers.
const JOB_TIME: Duration = Duration::from_millis(2);
/// With many workers a shorter one is split too, down to this.
const MIN_JOB_TIME: Duration = Duration::from_micros(100);

pub(super) fn engine<T: Send + 'static, B: Default + Send + 'static>(
    collator: Arc<Collator<T, B>>,
) -> Engine<B> {
    let runtime = Arc::clone(&collator.sources.runtime);
    let (sequential, remote) = (runtime.plan.is_sequential(), runtime.plan.is_remote());
    let as_arrays = collator.as_arrays.filter(|_| runtime.plan.is_columnar());
    // Sequential sources are read by one thread, which keeps their states from step to step.
    let kept_states = sequential.then(|| Arc::new(Mutex::new(Vec::new())));
    Box::new(move |step, reply| {
        let (collator, kept_states) = (Arc::clone(&collator), kept_states.clone());
        // A source fills the first rows, so padding must come last.
        let as_arrays = as_arrays.filter(|_| runtime.plan.gaps(step).is_none());
        let queue = if sequential { &runtime.ordering[0] } else { runtime.read_queue(remote) };
        if !sequential && !remote {
            collator.sources.hint(move |plan, ids| plan.ids(step, ids));
        }
        queue.spawn(move || {
            if as_arrays.is_none() && !sequential && !remote {
                return collator.read_in_parts(step, reply);
            }
            let (mut kept, mut fresh) = (kept_states.as_ref().map(|it| it.lock()), Vec::new());
            let states = kept.as_deref_mut().unwrap_or(&mut fresh);
            states.resize_with(collator.sources.nodes.len(), || None);
            match as_arrays {
                Some(arrays) => {
                    collator.deliver(&reply, collator.fill(step, arrays, &mut states[0]))
                }
                None => collator.read_whole(step, reply, states),
            }
        });
    })
}

impl<T: Send + 'static, B: Default + Send + 'static> Collator<T, B> {
    /// Has a columnar source write the batch itself.
    fn fill(&self, step: u64, arrays: AsArrays<B>, state: &mut ReadState) -> Result<Draft<T, B>> {
        let Runtime { plan, context, .. } = &*self.sources.runtime;
        let mut draft = self.draft(step);
        let Buffers { data, contents } = &mut *draft.buffers;
        plan.ids(step, &mut contents.ids);
        let indices: Vec<u64> = contents.ids.iter().map(|id| id.index).collect();
        let arrays = arrays(data);
        arrays.clear();
        let fill =
            |request: &mut Request<'_>| self.sources.nodes[0].fill(request, contents.rows, arrays);
        let fill = || catch_panic(|| Request::with(&indices, state, Some(&context.cancel), fill));
        let fill = || context.counters.time(read_stage(plan.is_remote()), fill).flatten();
        let filled = self.sources.timed(indices.len(), fill);
        filled.inspect_err(|_| *state = None)?;
        if plan.finite.is_some() {
            write_mask(arrays, (0..contents.rows).map(|row| row < indices.len()));
        }
        Ok(draft)
    }

    /// The samples of `step`, and how many of them make one job.
    fn split(&self, step: u64) -> (Vec<SampleId>, usize) {
        let plan = &self.sources.runtime.plan;
        let mut ids = Vec::with_capacity(plan.local_rows(step));
        plan.ids(step, &mut ids);
        let least = ids.len().div_ceil(2 * plan.threads);
        let samples_in = |time| self.sources.samples_in(time).unwrap_or(1);
        // The steps in flight must have jobs for all workers between them.
        let to_fill =
            ids.len() / (2 * plan.threads).div_ceil(self.sources.runtime.budget.prefetch.max(1));
        let most = samples_in(JOB_TIME).min(to_fill.max(samples_in(MIN_JOB_TIME)));
        let jobs = ids.len().div_ceil(most.max(least));
        let in_job = ids.len().div_ceil(jobs.max(1)).max(1);
        (ids, in_job)
    }

    /// Each job reads and maps a part of the step.
    fn read_in_parts(self: Arc<Self>, step: u64, reply: Reply<B>) {
        let (ids, in_job) = self.split(step);
        let job = |ids: Vec<_>| move |all: &Sources<T>| all.timed(ids.len(), || all.load(&ids));
        self.scatter(step, reply, ids.chunks(in_job).map(<[_]>::to_vec).map(job).collect(), true);
    }

    /// Reads all of a step on this thread, and leaves its stages to the workers.
    fn read_whole(self: Arc<Self>, step: u64, reply: Reply<B>, states: &mut [ReadState]) {
        let Runtime { plan, context, .. } = &*self.sources.runtime;
        let (ids, chunk) = self.split(step);
        let chunks = ids.chunk_by(|a, b| a.source == b.source).flat_map(|ids| {
            let (slot, read) =
                (plan.slot(ids[0].source), Read { context, ids, order: None, chunk });
            self.sources.nodes[slot].read(read, &mut states[slot])
        });
        let job = |Deferred { len, run }| {
            move |all: &Sources<T>| vec![all.timed(len, || run(&all.runtime.context))]
        };
        self.scatter(step, reply, chunks.map(job).collect(), false);
    }

    /// Runs `jobs` on the workers, the first on this thread if it is one of them. Whichever
    /// finishes last collates the step.
    fn scatter<J>(self: &Arc<Self>, step: u64, reply: Reply<B>, jobs: Vec<J>, on_worker: bool)
    where
        J: FnOnce(&Sources<T>) -> Vec<Chunk<T>> + Send + 'static,
    {
        if jobs.is_empty() {
            return self.deliver(&reply, self.assemble(step, Vec::new()));
        }
        let parts: Vec<Vec<Chunk<T>>> = jobs.iter().map(|_| Vec::new()).collect();
        let gathered = Arc::new(Mutex::new((jobs.len(), parts, reply)));
        for (at, job) in jobs.into_iter().enumerate().rev() {
            let (collator, gathered) = (Arc::clone(self), Arc::clone(&gathered));
            let run = move || {
                let part = job(&collator.sources);
                let (missing, parts, reply) = &mut *gathered.lock();
                parts[at] = part;
                *missing -= 1;
                if *missing == 0 {
                    collator.deliver(reply, collator.assemble(step, std::mem::take(parts)));
                }
            };
            match on_worker {
                true if at == 0 => run(),
                // Ahead of the later steps, which are queued already.
                true => self.sources.runtime.workers.spawn_first(run),
                false => self.sources.runtime.workers.spawn(run),
            }
        }
    }

    fn assemble(&self, step: u64, parts: Vec<Vec<Chunk<T>>>) -> Result<Draft<T, B>> {
        let plan = &self.sources.runtime.plan;
        let mut draft = self.draft(step);
        draft.samples.reserve_exact(draft.buffers.contents.rows);
        let mut is_real = plan.gaps(step).into_iter().flatten();
        for Chunk { ids, keys, outcomes, .. } in parts.into_iter().flatten() {
            let config = &plan.source_of(ids[0]).config;
            for (at, (id, outcome)) in ids.into_iter().zip(outcomes).enumerate() {
                while is_real.next() == Some(false) {
                    draft.end_row();
                }
                match outcome {
                    Ok(sample) => draft.push(id, plan.settings.keys.then(|| keys.get(at)), sample),
                    Err(why) => draft.tally.reject(config, id, why)?,
                }
                draft.end_row();
            }
        }
        self.collate(step, draft)
    }
}
