//! How steps get made. Where a step's samples follow from its number, workers make steps
//! independently ([`direct`]). Otherwise one thread runs the lanes, fed ahead by workers ([`lanes`]).

mod direct;
mod feed;
mod lanes;
mod supply;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use feedline_core::lane::LaneState;
use feedline_core::{Error, Result, SampleId};

use crate::batch::{Buffers, Contents};
use crate::node::{Chunk, Context, Node, Outcome, Read};
use crate::pipeline::Spec;
use crate::plan::Plan;
use crate::pool::{Queue, catch_panic};
use crate::{Arrays, Lease, Pipeline, Recycler, Rows};

type CollateFn<T, B> = Box<dyn Fn(&mut Rows<'_, T>, &mut B) -> Result<()> + Send + Sync>;
/// Lends a batch's data to a columnar source as arrays, and adds the mask if the run has one.
type FillFn<B> =
    fn(&mut B, &mut dyn FnMut(&mut Arrays) -> Result<()>, &Contents, bool) -> Result<()>;

/// A pipeline and its collation.
pub(crate) struct Recipe<T, B> {
    pipeline: Pipeline<T>,
    collate: CollateFn<T, B>,
    pub(crate) wants_template: bool,
    pub(crate) fill: Option<FillFn<B>>,
    pub(crate) documents: Option<Documents<T>>,
}

/// What a packer needs to do with its samples.
pub(crate) struct Documents<T> {
    /// A document's length in a key.
    pub(crate) length: fn(&T, usize) -> usize,
    /// Cuts off that many tokens from the start, and returns them.
    pub(crate) split: fn(&mut T, usize) -> T,
    /// Whether a document has masked itself out of an evaluation.
    pub(crate) is_masked: fn(&T) -> bool,
}

impl<T, B> Recipe<T, B> {
    pub(crate) fn new(
        pipeline: Pipeline<T>,
        collate: impl Fn(&mut Rows<'_, T>, &mut B) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            pipeline,
            collate: Box::new(collate),
            wants_template: false,
            fill: None,
            documents: None,
        }
    }
}

/// A [`Recipe`] without its sample type.
pub(crate) trait Launch<B>: Send + Sync {
    fn specs(&self) -> (u64, Vec<Spec>);

    fn find(&self, slot: usize, key: &str) -> Result<Vec<u64>>;

    /// The engine, and the lanes' states at the first step.
    fn launch(
        self: Arc<Self>,
        runtime: Arc<Runtime>,
    ) -> Result<(Box<dyn Engine<B>>, Vec<LaneState>)>
    where
        B: Default;

    /// The rows of a packed evaluation.
    fn count_rows(self: Arc<Self>, runtime: Arc<Runtime>) -> Result<u64>
    where
        B: Default;
}

pub(crate) trait Engine<B: Default>: Send {
    /// Starts to make `step`. Steps are asked for in order.
    fn request(&self, step: u64, reply: Reply<B>);
}

pub(crate) struct Runtime {
    pub(crate) plan: Plan,
    pub(crate) context: Context,
    pub(crate) workers: Arc<Queue>,
    /// Served by many threads if a source is remote, for reads that mostly wait.
    pub(crate) readers: Arc<Queue>,
    /// Served by one thread, for what must happen in the order of the steps.
    pub(crate) serial: Arc<Queue>,
    pub(crate) prefetch: usize,
}

impl Runtime {
    /// Where a job goes that reads and does little else.
    fn queue_to_read(&self, remote: bool) -> &Queue {
        if remote { &self.readers } else { &self.workers }
    }
}

pub(crate) type Reply<B> = SyncSender<Result<Finished<B>>>;

pub(crate) struct Finished<B: Default> {
    pub(crate) buffers: Lease<Buffers<B>>,
    pub(crate) tally: Tally,
}

/// What a step adds to the loader's counts and state once it is delivered.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) filtered: u64,
    pub(crate) truncated: u64,
    pub(crate) split: u64,
    pub(crate) skipped: Vec<(SampleId, Error)>,
    pub(crate) lanes: Vec<LaneState>,
}

impl Tally {
    /// The sample if it was kept. A dropped one is counted, and any other failure ends the run.
    fn admit<T>(&mut self, spec: &Spec, id: SampleId, outcome: Outcome<T>) -> Result<Option<T>> {
        match outcome {
            Outcome::Kept(sample) => return Ok(Some(sample)),
            Outcome::Filtered => self.filtered += 1,
            Outcome::Failed(error) if spec.skip_errors => self.skipped.push((id, error)),
            Outcome::Failed(error) | Outcome::Fatal(error) => return Err(error),
        }
        Ok(None)
    }
}

/// A step's rows as they are gathered.
struct Draft<T, B: Default> {
    buffers: Lease<Buffers<B>>,
    samples: Vec<T>,
    tally: Tally,
}

impl<T, B: Default> Draft<T, B> {
    fn push(&mut self, id: SampleId, key: Option<&str>, sample: T) {
        let contents = &mut self.buffers.contents;
        contents.ids.push(id);
        key.into_iter().for_each(|key| contents.keys.push_with(|text| text.push_str(key)));
        self.samples.push(sample);
    }

    fn end_row(&mut self) {
        let contents = &mut self.buffers.contents;
        contents.ends.push(contents.ids.len());
    }
}

/// What the jobs of one loader share.
struct Shared<T, B> {
    recipe: Arc<Recipe<T, B>>,
    runtime: Arc<Runtime>,
    recycler: Recycler<Buffers<B>>,
    /// The time that a sample has lately taken, in nanoseconds. It only sizes the jobs.
    cost: AtomicU64,
}

impl<T: Send + 'static, B: Default + Send + 'static> Shared<T, B> {
    fn new(recipe: Arc<Recipe<T, B>>, runtime: Arc<Runtime>) -> Arc<Self> {
        let recycler = Recycler::new(runtime.prefetch + 4);
        Arc::new(Self { recipe, runtime, recycler, cost: 0.into() })
    }

    fn node(&self, slot: usize) -> &dyn Node<T> {
        &*self.recipe.pipeline.branches[slot].1
    }

    /// How many samples take about `time`, if any have been timed.
    fn samples_in(&self, time: Duration) -> Option<usize> {
        (time.as_nanos() as u64)
            .checked_div(self.cost.load(Relaxed))
            .map(|count| count.max(1) as usize)
    }

    fn timed<R>(&self, samples: usize, work: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let result = work();
        let cost = started.elapsed().as_nanos() as u64 / samples.max(1) as u64 + 1;
        let before = Some(self.cost.load(Relaxed)).filter(|&before| before > 0).unwrap_or(cost);
        self.cost.store((3 * before + cost) / 4, Relaxed);
        result
    }

    /// Reads samples and runs their stages, a chunk at a time, up to the first that ends the run.
    fn load(&self, ids: &[SampleId]) -> Result<Vec<Chunk<T>>> {
        let Runtime { plan, context, .. } = &*self.runtime;
        let mut chunks = Vec::new();
        for ids in ids.chunk_by(|a, b| a.source == b.source) {
            let slot = plan.slot(ids[0].source);
            let (source, mut cursor) = (&plan.sources[slot], None);
            let piece = source.chunk();
            for ids in ids.chunks(if source.spec.info.is_remote() { ids.len() } else { piece }) {
                context.still_wanted()?;
                let pieces =
                    self.node(slot).read(context, Read { ids, picks: None, piece }, &mut cursor)?;
                chunks.extend(pieces.into_iter().map(|piece| piece.run(context)));
                if chunks.last().is_some_and(Chunk::is_fatal) {
                    return Ok(chunks);
                }
            }
        }
        Ok(chunks)
    }

    fn draft(&self, step: u64) -> Draft<T, B> {
        let mut buffers = self.recycler.take();
        buffers.contents.clear();
        buffers.contents.rows = self.runtime.plan.local_rows(step);
        Draft { buffers, samples: Vec::new(), tally: Tally::default() }
    }

    fn collate(&self, step: u64, draft: Draft<T, B>) -> Result<Finished<B>> {
        let Draft { mut buffers, samples, mut tally } = draft;
        let wanted = samples.is_empty() && self.recipe.wants_template;
        let template = if wanted { self.template()? } else { None };
        let Buffers { data, contents } = &mut *buffers;
        let plan = &self.runtime.plan;
        let mut rows = Rows {
            contents,
            samples,
            template,
            masked: plan.finite.is_some(),
            packed: plan.packer.is_some(),
            truncated: &mut tally.truncated,
        };
        let collate = move || (self.recipe.collate)(&mut rows, data);
        let collated =
            self.runtime.context.counters.time("collate", || catch_panic(collate)).flatten();
        collated.map_err(|error| error.context(format!("step {step}")))?;
        Ok(Finished { buffers, tally })
    }

    /// The first sample that the pipeline keeps, in storage order.
    fn template(&self) -> Result<Option<T>> {
        for source in &self.runtime.plan.sources {
            let id = |index| SampleId { source: source.spec.number, epoch: 0, index };
            let (mut start, end) = (0, source.spec.info.samples().min(source.patience()));
            while start < end {
                let ids: Vec<SampleId> = (start..end.min(2 * start + 1)).map(id).collect();
                start += ids.len() as u64;
                for outcome in self.load(&ids)?.into_iter().flat_map(|chunk| chunk.outcomes) {
                    match outcome {
                        Outcome::Kept(sample) => return Ok(Some(sample)),
                        Outcome::Fatal(error) => return Err(error),
                        Outcome::Filtered | Outcome::Failed(_) => {}
                    }
                }
            }
        }
        Ok(None)
    }

    fn deliver(&self, reply: &Reply<B>, finished: Result<Finished<B>>) {
        let ready = self.runtime.context.counters.ready.fetch_add(1, Relaxed) + 1;
        tracing::info!(counter.ready_batches = ready);
        // The loader may be gone.
        let _ = reply.send(finished);
    }
}

impl<T: Send + 'static, B: Send + 'static> Launch<B> for Recipe<T, B> {
    fn specs(&self) -> (u64, Vec<Spec>) {
        (self.pipeline.seed, self.pipeline.branches.iter().map(|(spec, _)| spec.clone()).collect())
    }

    fn find(&self, slot: usize, key: &str) -> Result<Vec<u64>> {
        self.pipeline.branches[slot].1.find(key)
    }

    fn launch(
        self: Arc<Self>,
        runtime: Arc<Runtime>,
    ) -> Result<(Box<dyn Engine<B>>, Vec<LaneState>)>
    where
        B: Default,
    {
        let by_lanes = runtime.plan.runs_lanes();
        let shared = Shared::new(self, runtime);
        match by_lanes {
            true => lanes::start(shared),
            false => Ok((Box::new(direct::Direct::new(shared)), Vec::new())),
        }
    }

    fn count_rows(self: Arc<Self>, runtime: Arc<Runtime>) -> Result<u64>
    where
        B: Default,
    {
        lanes::count_rows(Shared::new(self, runtime))
    }
}

pub(crate) fn worker_lost() -> Error {
    Error::new("a worker stopped before it had finished its part of the batch")
}
