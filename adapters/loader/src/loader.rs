//! The iterator of batches.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use feedline_core::lane::LaneState;
use feedline_core::{Result, State};

use crate::engine::{Engine, Finished, Launch, Tally, Threads, worker_lost};
use crate::plan::Plan;
use crate::stats::Counters;
use crate::{Batch, Description, Probe, warn};

/// How often a waiting loop checks for a stop.
const POLL: Duration = Duration::from_millis(50);
const TINY_STEP: Duration = Duration::from_micros(200);
const WARN_AFTER: Duration = Duration::from_secs(30);
/// A bad sample comes again in every epoch. Up to this many are remembered, and named only once.
const MAX_NAMED_SKIPS: usize = 1 << 20;

/// A running pipeline: an iterator of one rank's batches, in order. It ends after an error.
///
/// Dropping it stops its threads, each after the sample that it is working on.
pub struct Loader<B: Default> {
    engine: Engine<B>,
    threads: Threads,
    /// The steps from `step` on that are ready or being made.
    pending: VecDeque<Pending<B>>,
    /// The last time that the loop had to wait.
    stall: Option<Stall>,
    step: u64,
    lanes: Vec<LaneState>,
    named: HashSet<(u32, u64)>,
    ended: bool,
}

struct Pending<B: Default> {
    receiver: Receiver<Result<Finished<B>>>,
    received: Option<Result<Finished<B>>>,
}

impl<B: Default> Pending<B> {
    /// Whether the step has come within `timeout`.
    fn wait(&mut self, timeout: Duration) -> bool {
        if self.received.is_none() {
            self.received = match self.receiver.recv_timeout(timeout) {
                Ok(finished) => Some(finished),
                Err(RecvTimeoutError::Disconnected) => Some(Err(worker_lost())),
                Err(RecvTimeoutError::Timeout) => None,
            };
        }
        self.received.is_some()
    }
}

struct Stall {
    step: u64,
    since: Instant,
    warn_after: Duration,
}

impl<B: Default + Send + 'static> Loader<B> {
    pub(crate) fn start(recipe: &dyn Launch<B>, plan: Plan) -> Result<Self> {
        let step = plan.settings.start;
        let threads = Threads::start(plan)?;
        threads.runtime.plan.warn(&threads.runtime.budget);
        let (engine, lanes) = recipe.launch(&threads.runtime)?;
        let mut loader = Self {
            engine,
            threads,
            pending: VecDeque::new(),
            stall: None,
            step,
            lanes,
            named: HashSet::new(),
            ended: false,
        };
        // The size of arrays is not known until one batch has been made.
        loader.prefetch(recipe.makes_arrays().then_some(u64::MAX));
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
        let identity = plan.identity.clone().contents_of_first(plan.schedule.begun(self.step));
        let state = State::new(identity, plan.settings.start, self.step, plan.rows.clone())
            .with_batch(plan.first_batch())
            .with_history(plan.history.clone())
            .with_lanes(self.lanes.clone())
            .with_padding(plan.finite.map_or(0, |finite| plan.padding_before(finite, self.step)));
        if self.is_stopped() { state.stopped() } else { state }
    }

    fn is_stopped(&self) -> bool {
        self.threads.runtime.context.cancel.is_stopped()
    }

    /// What this run does.
    pub fn describe(&self) -> Description {
        self.plan().describe(&[])
    }

    /// The step before which the epoch of `step` ends. Its last batch may hold the first
    /// samples of the next. A run that mixes, filters or packs has no such step.
    pub fn epoch_end(&self, step: u64) -> Result<u64> {
        self.plan().epoch_end(step)
    }

    /// A handle on the counters: time waited, time in each stage, samples dropped.
    pub fn probe(&self) -> Probe {
        Probe(Arc::clone(self.counters()))
    }

    /// Requests as many steps as the budget allows, if a finished batch holds `batch_bytes`.
    fn prefetch(&mut self, batch_bytes: Option<u64>) {
        let left = self.plan().end.unwrap_or(u64::MAX).saturating_sub(self.step);
        let wanted = left.min(self.threads.runtime.budget.batches(batch_bytes));
        while (self.pending.len() as u64) < wanted {
            let (reply, receiver) = sync_channel(1);
            (self.engine)(self.step + self.pending.len() as u64, reply);
            self.pending.push_back(Pending { receiver, received: None });
        }
    }

    /// Waits up to `timeout` for the next item, and says whether `next` would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.ended || self.pending.front_mut().is_none_or(|next| next.wait(Duration::ZERO)) {
            return true;
        }
        if timeout.is_zero() {
            return self.is_stopped();
        }
        let (_span, started) = (tracing::info_span!("wait").entered(), Instant::now());
        if self.stall.as_ref().is_none_or(|stall| stall.step != self.step) {
            self.start_waiting(started);
        }
        let is_ready = self.pending[0].wait(timeout) || self.is_stopped();
        self.counters().totals.lock().waited += started.elapsed();
        let is_due = |stall: &&mut Stall| !is_ready && stall.since.elapsed() >= stall.warn_after;
        if let Some(stall) = self.stall.as_mut().filter(is_due) {
            stall.warn_after = stall.warn_after.saturating_mul(2);
            let (step, waited) = (stall.step, stall.since.elapsed());
            let stage = self.counters().busiest().unwrap_or("lanes");
            warn(format_args!(
                "step {step} has not come for {waited:.0?}: waiting on the stage {stage}"
            ));
        }
        is_ready
    }

    fn start_waiting(&mut self, now: Instant) {
        let stall = Stall { step: self.step, since: now, warn_after: self.warn_after() };
        // Waking the loop for each of many tiny steps takes a good part of the time that they take,
        // so it sleeps until several are ready.
        let is_tiny = |last: Stall| {
            (now - last.since).as_nanos() < TINY_STEP.as_nanos() * u128::from(self.step - last.step)
        };
        if self.stall.replace(stall).is_some_and(is_tiny) {
            let later = self.pending.len() / 2;
            self.pending[later].wait(8 * TINY_STEP);
        }
    }

    fn warn_after(&self) -> Duration {
        self.plan().settings.warn_after.unwrap_or(WARN_AFTER).max(Duration::from_millis(1))
    }

    fn count(&mut self, rows: usize, samples: usize, tally: Tally) {
        let counters = self.counters();
        let ready = counters.ready.fetch_sub(1, Relaxed) - 1;
        tracing::info!(counter.ready_batches = ready);
        let mut totals = counters.totals.lock();
        let first_split = tally.split > 0 && totals.split == 0;
        totals.steps += 1;
        totals.samples += samples as u64;
        totals.filtered += tally.filtered;
        totals.skipped += tally.skipped.len() as u64;
        totals.truncated += tally.truncated;
        totals.split += tally.split;
        if let Some(cells) = self.plan().row_cells().filter(|_| !tally.tokens.is_empty()) {
            totals.cells += rows as u64 * cells;
            totals.tokens.resize(tally.tokens.len(), 0);
            totals.tokens.iter_mut().zip(&tally.tokens).for_each(|(sum, own)| *sum += own);
        }
        drop(totals);
        // Only now does it show that the checkpoint's run was one that lost tokens.
        if first_split && self.plan().resumes_version_1() && !self.plan().settings.eval {
            self.plan().warn_of_correction(
                "long documents lost their ends (pack_long = \"truncate\" keeps that)",
            );
        }
        for (id, error) in tally.skipped {
            if self.named.len() == MAX_NAMED_SKIPS {
                self.named.clear();
            }
            if self.named.insert((id.source, id.index)) {
                warn(format_args!("skipped {error}"));
            }
        }
        self.lanes = tally.lanes;
    }

    fn finish(&mut self) {
        self.ended = true;
        self.counters().totals.lock().finished = true;
    }

    /// A finite run masks what it drops, so only its end shows that it kept nothing.
    fn check_kept(&self) -> Result<()> {
        let (plan, stats) = (self.plan(), self.probe().stats());
        let dropped = stats.filtered() + stats.skipped();
        let is_over = |finite| self.step >= plan.timeline.steps(finite, plan.settings.remainder);
        let whole_run = plan.settings.start == 0 && plan.finite.is_some_and(is_over);
        if !whole_run || stats.samples() > 0 || dropped == 0 {
            return Ok(());
        }
        let error =
            plan.sources[0].config.keeps_nothing(format!("all {dropped} samples were dropped"));
        // Another rank may have kept some, and would hang if this one failed.
        if plan.world.ranks() > 1 {
            warn(format_args!("on rank {}, {error}", plan.world.rank()));
            return Ok(());
        }
        Err(error.cure("check its filters and maps"))
    }
}

impl<B: Default + Send + 'static> Iterator for Loader<B> {
    type Item = Result<Batch<B>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.wait(self.warn_after().min(POLL)) {}
        if self.ended || self.is_stopped() {
            return None;
        }
        let Some(pending) = self.pending.pop_front() else {
            self.finish();
            return self.check_kept().err().map(Err);
        };
        let finished = pending.received.unwrap_or_else(|| Err(worker_lost())).inspect_err(|_| {
            self.ended = true;
            self.threads.stop();
        });
        // A stop makes the workers fail, which is no error.
        if self.is_stopped() {
            return None;
        }
        if finished.as_ref().is_ok_and(|finished| finished.tally.is_past_end) {
            self.finish();
            return None;
        }
        Some(finished.map(|Finished { buffers, bytes, tally }| {
            let batch = Batch { step: self.step, buffers };
            self.step += 1;
            self.prefetch(bytes);
            let later_pieces = batch.piece_offsets().iter().filter(|&&offset| offset > 0).count();
            self.count(batch.rows(), batch.ids().len() - later_pieces, tally);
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
