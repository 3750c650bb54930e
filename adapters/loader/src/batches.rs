//! The settings of a run.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use feedline_core::{Remainder, Result, State};

use crate::engine::{Launch, Threads};
use crate::plan::{Plan, Schedule, Settings};
use crate::{Description, Loader, Phase, Stop, World};

/// A pipeline's batches of type `B`, and the settings of a run. It can start any number of loaders.
///
/// The run is endless unless [`Batches::steps`], [`Batches::epochs`] or [`Batches::eval`] ends it.
#[must_use]
pub struct Batches<B> {
    pub(crate) recipe: Arc<dyn Launch<B>>,
    pub(crate) settings: Settings,
    /// The rows of a packed evaluation, which take a pass over the data to count.
    eval_rows: Arc<OnceLock<u64>>,
}

impl<B: Default + Send + 'static> Batches<B> {
    pub(crate) fn new(settings: Settings, recipe: impl Launch<B> + 'static) -> Self {
        Self { recipe: Arc::new(recipe), settings, eval_rows: Arc::default() }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// The number of lanes. The default is the first batch's largest divisor up to 64. With a window,
    /// a filter, a mix or a packer, a rank that takes a part of a lane does the work of all of it.
    pub fn lanes(self, lanes: usize) -> Self {
        self.set(|settings| settings.lanes = Some(lanes))
    }

    /// Adds a phase. They may be added in any order, and an evaluation ignores them.
    pub fn phase(self, phase: Phase) -> Self {
        self.set(|settings| settings.phases.push(phase))
    }

    /// Stops before step `end`, counted from 0 whatever step the run starts at.
    pub fn steps(self, end: u64) -> Self {
        self.set(|settings| settings.end = Some(end))
    }

    /// Ends after this many passes. The rows of filtered samples are masked out. A mix has no common
    /// end, and is refused. To pack whole epochs, every rank reads all documents. A longer run that
    /// resumes after a padded last step starts its next epoch with its first step.
    pub fn epochs(self, epochs: u64) -> Self {
        self.set(|settings| settings.epochs = Some(epochs))
    }

    /// What becomes of the last batch of [`Batches::epochs`]. By default it is padded.
    pub fn remainder(self, remainder: Remainder) -> Self {
        self.set(|settings| settings.remainder = remainder)
    }

    /// One pass in storage order, padded, with the same number of steps on every rank. A mix's
    /// sources come one after the other. To pack them, every rank reads all documents, and once
    /// more beforehand to count the rows.
    pub fn eval(self) -> Self {
        self.set(|settings| settings.eval = true)
    }

    /// As [`Batches::eval`], where each rank's source holds examples of its own: as many as
    /// `samples` says for that rank. All ranks take the steps that the largest needs.
    ///
    /// A packed row then holds one unsplit document. A rank with no example has no shapes for
    /// [`Arrays`](crate::Arrays), so it needs `batch` or `batch_with`.
    pub fn eval_per_host(self, samples: impl IntoIterator<Item = u64>) -> Self {
        self.eval().set(|settings| settings.host_samples = Some(samples.into_iter().collect()))
    }

    /// Starts at `step`, with no checkpoint. That takes no time, unless a filter, a packer or
    /// `skip_errors` makes it a replay of the steps before.
    pub fn from_step(self, step: u64) -> Self {
        self.set(|settings| (settings.start, settings.state) = (step, None))
    }

    /// Goes on from a state that was saved on any world size. If it is only some ranks', the lanes
    /// that it lacks are replayed from step 0.
    pub fn resume(self, state: State) -> Self {
        let step = state.step();
        self.resume_at(state, step)
    }

    /// Starts at `step` as [`Batches::from_step`] does, but replays only from `state`, which must
    /// not be later.
    pub fn resume_at(self, state: State, step: u64) -> Self {
        self.set(|settings| (settings.start, settings.state) = (step, Some(state)))
    }

    /// Ends the run when `stop` is requested, even while the loop waits for a batch. Ranks that save
    /// their [`Loader::state`] then can be resumed although they are at different steps.
    pub fn stop_on(self, stop: &Stop) -> Self {
        self.set(|settings| settings.stop = Some(stop.clone()))
    }

    /// Calls `progress` during a replay with how far it is, and how far it has to go.
    pub fn on_replay(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.on_replay = Some(Arc::new(progress)))
    }

    /// The number of worker threads. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        self.set(|settings| settings.threads = Some(threads))
    }

    /// The most batches that are ready or being made. The default is 8, or for a columnar source
    /// twice the threads if that is more. [`Batches::read_ahead`] may allow fewer.
    pub fn prefetch(self, batches: usize) -> Self {
        self.set(|settings| settings.prefetch = Some(batches))
    }

    /// The most bytes that a rank holds ahead of the loop, over all its lanes and sources: samples
    /// being read, samples mapped ahead, and prefetched batches. The default is 768 MiB. It changes
    /// no batch.
    ///
    /// A sample counts as its source's mean stored size, and a batch of [`Arrays`](crate::Arrays)
    /// as its real size. However small the budget, a rank holds two batches, and each lane about
    /// one step's samples and one window of each compressed source. A remote window that does not
    /// fit is fetched in parts, which is slower.
    pub fn read_ahead(self, bytes: u64) -> Self {
        self.set(|settings| settings.read_ahead = Some(bytes))
    }

    /// Makes [`Batch::keys`](crate::Batch::keys) available.
    pub fn keys(self) -> Self {
        self.set(|settings| settings.keys = true)
    }

    /// How long the loop may wait for a batch before a warning says what for. The default is 30 s.
    pub fn warn_after(self, wait: Duration) -> Self {
        self.set(|settings| settings.warn_after = Some(wait))
    }

    /// The rows of the global batch, at the run's first step.
    pub fn batch(&self) -> usize {
        let at_start = |it: Schedule| it.phases[it.number_at(self.settings.start)].batch;
        Schedule::new(&self.settings).map_or(self.settings.batch, at_start)
    }

    /// Checks the settings, and says what [`Batches::start`] would run.
    pub fn describe(&self, world: World) -> Result<Description> {
        Ok(self.plan(world)?.describe(&[]))
    }

    /// As [`Batches::describe`], with the tokens and the epochs of packed sources. To estimate them,
    /// it reads up to 512 documents or a MiB of each. It fails if those of a later phase's source all do.
    pub fn estimate(&self, world: World) -> Result<Description> {
        let plan = self.plan(world)?;
        if plan.settings.packing.is_none() {
            return Ok(plan.describe(&[]));
        }
        let threads = Threads::start(plan)?;
        Ok(threads.runtime.plan.describe(&self.recipe.measure(&threads.runtime)?))
    }

    /// Starts the threads, which begin to prefetch at once.
    pub fn start(&self, world: World) -> Result<Loader<B>> {
        Loader::start(&*self.recipe, self.plan(world)?)
    }

    pub(crate) fn plan(&self, world: World) -> Result<Plan> {
        let plan = |rows| Plan::new(self.settings.clone(), world.clone(), rows);
        // The settings are checked before the data is read.
        let uncounted = plan(None)?;
        if !self.settings.packs_eval() {
            return Ok(uncounted);
        }
        let (start, history) = (uncounted.first_free_step(), Some(uncounted.history));
        let cache = if start == 0 { &self.eval_rows } else { &OnceLock::new() };
        if cache.get().is_none() {
            let whole =
                Settings { start, state: None, end: None, history, ..self.settings.clone() };
            let threads = Threads::start(Plan::new(whole, World::single(), None)?)?;
            let rows = self.recipe.count_rows(&threads.runtime)?;
            cache.get_or_init(|| rows);
        }
        plan(cache.get().copied())
    }
}

impl<B> Clone for Batches<B> {
    fn clone(&self) -> Self {
        Self {
            recipe: Arc::clone(&self.recipe),
            settings: self.settings.clone(),
            eval_rows: Arc::clone(&self.eval_rows),
        }
    }
}

impl<B> fmt::Debug for Batches<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("batch", &self.settings.batch).finish_non_exhaustive()
    }
}
