//! The iterator of batches.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use feedline_core::lane::LaneState;
use feedline_core::{Error, Result, State};

use crate::engine::{Engine, Finished, Launch, Runtime, Tally, worker_lost};
use crate::node::Context;
use crate::plan::Plan;
use crate::stats::{Counters, FETCH, READ};
use crate::stop::Halt;
use crate::{Batch, Description, Probe, warn};

const PREFETCH: usize = 8;
/// The reads of a remote source that may be under way at once.
const READERS: usize = 32;
/// How often a waiting loop looks at whether it has been stopped.
const POLL: Duration = Duration::from_millis(50);
const TINY_STEP: Duration = Duration::from_micros(200);
const STALL: Duration = Duration::from_secs(30);
/// A bad sample comes again in every epoch. Up to this many are remembered, and named only once.
const REMEMBERED_SKIPS: usize = 1 << 20;

/// A running pipeline: an iterator of one rank's batches, in order. It ends after an error.
///
/// Dropping it stops its threads, each after the sample that it is working on.
pub struct Loader<B: Default> {
    engine: Box<dyn Engine<B>>,
    threads: Threads,
    /// The steps from `step` on that are ready or being made.
    pending: VecDeque<Pending<B>>,
    /// When the loop last had to wait, and at which step.
    last_wait: (Instant, u64),
    step: u64,
    lanes: Vec<LaneState>,
    named: HashSet<(u32, u64)>,
    ended: bool,
}

struct Pending<B: Default> {
    receiver: Receiver<Result<Finished<B>>>,
    received: Option<Result<Finished<B>>>,
}

struct Threads {
    runtime: Arc<Runtime>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    fn start(plan: Plan) -> Result<Self> {
        let specs = || plan.sources.iter().map(|source| &source.spec);
        let stages = specs().flat_map(|spec| spec.stages.iter().copied());
        let mut prefixes =
            vec![String::new(); specs().next_back().map_or(0, |spec| spec.number as usize + 1)];
        for spec in specs() {
            prefixes[spec.number as usize].extend(spec.name.iter().flat_map(|name| [name, ":"]));
        }
        let (sequential, remote) = (plan.is_sequential(), plan.is_remote());
        let reading = specs().map(|spec| if spec.info.is_remote() { FETCH } else { READ });
        let context = Context {
            seed: plan.seed,
            eval: plan.settings.eval,
            keyed: plan.settings.keys || specs().any(|spec| !spec.stages.is_empty()),
            prefixes,
            halt: Halt::new(plan.settings.stop.clone()),
            counters: Arc::new(Counters::new(
                plan.threads,
                sequential && !plan.runs_lanes(),
                reading.chain(stages).chain(["collate"]),
            )),
        };
        let serial = plan.runs_lanes() || sequential;
        let usual = if plan.is_columnar() { PREFETCH.max(2 * plan.threads) } else { PREFETCH };
        let prefetch = plan.settings.prefetch.unwrap_or(usual);
        let [workers, readers, in_order] = Default::default();
        let runtime = Runtime { plan, context, workers, readers, serial: in_order, prefetch };

        let mut threads = Self { runtime: Arc::new(runtime), handles: Vec::new() };
        for number in 0..threads.runtime.plan.threads {
            threads.handles.push(threads.runtime.workers.serve(format!("feedline-{number}"))?);
        }
        for number in (0..READERS).filter(|_| remote) {
            threads.handles.push(threads.runtime.readers.serve(format!("feedline-get-{number}"))?);
        }
        if serial {
            threads.handles.push(threads.runtime.serial.serve("feedline-order".into())?);
        }
        Ok(threads)
    }

    fn stop(&self) {
        self.runtime.context.halt.set();
        self.runtime.readers.close();
        self.runtime.serial.close();
        self.runtime.workers.close();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
        // A job's panic is caught where it runs, so joining has nothing to report.
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }
}

/// The rows that the documents of an evaluation are packed into.
pub(crate) fn count_rows<B: Default>(recipe: Arc<dyn Launch<B>>, plan: Plan) -> Result<u64> {
    let threads = Threads::start(plan)?;
    recipe.count_rows(Arc::clone(&threads.runtime))
}

impl<B: Default + Send + 'static> Loader<B> {
    pub(crate) fn start(recipe: Arc<dyn Launch<B>>, plan: Plan) -> Result<Self> {
        plan.warn();
        let step = plan.settings.start;
        let threads = Threads::start(plan)?;
        let (engine, lanes) = recipe.launch(Arc::clone(&threads.runtime))?;
        let (pending, named) = Default::default();
        let mut loader = Self {
            engine,
            threads,
            pending,
            last_wait: (Instant::now(), step),
            step,
            lanes,
            named,
            ended: false,
        };
        loader.prefetch();
        Ok(loader)
    }

    fn plan(&self) -> &Plan {
        &self.threads.runtime.plan
    }

    fn counters(&self) -> &Arc<Counters> {
        &self.threads.runtime.context.counters
    }

    /// The step of the next batch, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// This rank's state after the batches delivered so far. It stays good after an error.
    pub fn state(&self) -> State {
        let plan = self.plan();
        let last =
            self.step.checked_sub(1).map_or(plan.layout.batch(), |step| plan.real_rows(step));
        let state =
            State::new(plan.identity.clone(), plan.settings.start, self.step, plan.rows.clone())
                .with_history(plan.history.clone())
                .with_lanes(self.lanes.clone())
                .with_padding(plan.layout.batch() - last);
        if self.is_stopped() { state.stopped() } else { state }
    }

    fn is_stopped(&self) -> bool {
        self.threads.runtime.context.halt.is_stopped()
    }

    /// What this run does.
    pub fn describe(&self) -> Description {
        self.plan().describe()
    }

    /// A handle on the counters: time waited, time in each stage, samples dropped.
    pub fn probe(&self) -> Probe {
        Probe(Arc::clone(self.counters()))
    }

    fn prefetch(&mut self) {
        let left = self.plan().end.unwrap_or(u64::MAX).saturating_sub(self.step);
        while (self.pending.len() as u64) < left.min(self.threads.runtime.prefetch as u64) {
            let (reply, receiver) = sync_channel(1);
            self.engine.request(self.step + self.pending.len() as u64, reply);
            self.pending.push_back(Pending { receiver, received: None });
        }
    }

    fn receive(&mut self, Pending { receiver, received }: Pending<B>) -> Result<Finished<B>> {
        if let Some(finished) = received.or_else(|| receiver.try_recv().ok()) {
            return finished;
        }
        let (_span, started) = (tracing::info_span!("wait").entered(), Instant::now());
        // Waking the loop for each of many tiny steps takes a good part of the time that they take,
        // so it sleeps until several are ready.
        let (since, step) = std::mem::replace(&mut self.last_wait, (started, self.step));
        let tiny =
            (started - since).as_nanos() < TINY_STEP.as_nanos() * u128::from(self.step - step);
        let later = self.pending.len() / 2;
        if let Some(later) =
            self.pending.get_mut(later).filter(|later| tiny && later.received.is_none())
        {
            later.received = later.receiver.recv_timeout(8 * TINY_STEP).ok();
        }
        let mut patience =
            self.plan().settings.stall.unwrap_or(STALL).max(Duration::from_millis(1));
        let finished = loop {
            match receiver.recv_timeout(patience.min(POLL)) {
                Ok(finished) => break finished,
                Err(RecvTimeoutError::Disconnected) => break Err(worker_lost()),
                Err(RecvTimeoutError::Timeout) if self.is_stopped() => break Err(worker_lost()),
                Err(RecvTimeoutError::Timeout) if started.elapsed() < patience => {}
                Err(RecvTimeoutError::Timeout) => {
                    let (step, waited) = (self.step, started.elapsed());
                    let stage = self.counters().busiest().unwrap_or("lanes");
                    warn(format_args!(
                        "step {step} has not come for {waited:.0?}: waiting on the stage {stage}"
                    ));
                    patience = patience.saturating_mul(2);
                }
            }
        };
        self.counters().waited_nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        finished
    }

    fn count(&mut self, samples: usize, tally: Tally) {
        let counters = self.counters();
        let ready = counters.ready.fetch_sub(1, Relaxed) - 1;
        tracing::info!(counter.ready_batches = ready);
        counters.steps.fetch_add(1, Relaxed);
        counters.samples.fetch_add(samples as u64, Relaxed);
        counters.filtered.fetch_add(tally.filtered, Relaxed);
        counters.skipped.fetch_add(tally.skipped.len() as u64, Relaxed);
        counters.truncated.fetch_add(tally.truncated, Relaxed);
        let first_split = tally.split > 0 && counters.split.fetch_add(tally.split, Relaxed) == 0;
        // Only now does it show that the checkpoint's run was one that lost tokens.
        if first_split && self.plan().resumes_version_1() && !self.plan().settings.eval {
            self.plan().warn_of_correction(
                "long documents lost their ends (pack_long = \"truncate\" keeps that)",
            );
        }
        for (id, error) in tally.skipped {
            if self.named.len() == REMEMBERED_SKIPS {
                self.named.clear();
            }
            if self.named.insert((id.source, id.index)) {
                warn(format_args!("skipped {error}"));
            }
        }
        self.lanes = tally.lanes;
    }

    /// A finite run masks what it drops, so only its end shows that it kept nothing.
    fn check_kept(&self) -> Result<()> {
        let (plan, stats) = (self.plan(), self.probe().stats());
        let dropped = stats.filtered() + stats.skipped();
        let whole_run =
            plan.finite.is_some_and(|run| plan.settings.start == 0 && self.step >= run.steps());
        if !whole_run || stats.samples() > 0 || dropped == 0 {
            return Ok(());
        }
        let problem = format!(
            "{} keeps nothing: all {dropped} samples were dropped",
            plan.sources[0].spec.title()
        );
        // Another rank may have kept some, and would hang if this one failed.
        if plan.world.ranks() > 1 {
            warn(format_args!("on rank {}, {problem}", plan.world.rank()));
            return Ok(());
        }
        Err(Error::new(problem).cure("check its filters and maps"))
    }
}

impl<B: Default + Send + 'static> Iterator for Loader<B> {
    type Item = Result<Batch<B>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended || self.is_stopped() {
            return None;
        }
        let Some(pending) = self.pending.pop_front() else {
            self.ended = true;
            return self.check_kept().err().map(Err);
        };
        let finished = self.receive(pending).inspect_err(|_| {
            self.ended = true;
            self.threads.stop();
        });
        // A stop makes the workers fail, which is no error.
        if self.is_stopped() {
            return None;
        }
        Some(finished.map(|Finished { buffers, tally }| {
            let batch = Batch { step: self.step, buffers };
            self.step += 1;
            self.prefetch();
            let later_pieces = batch.piece_offsets().iter().filter(|&&offset| offset > 0).count();
            self.count(batch.ids().len() - later_pieces, tally);
            batch
        }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        // An error may end the run at any step, or come as one more item after the last.
        let left = self.plan().end.and_then(|end| end.saturating_sub(self.step).checked_add(1));
        (0, left.and_then(|left| left.try_into().ok()))
    }
}

impl<B: Default> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("step", &self.step).finish_non_exhaustive()
    }
}
