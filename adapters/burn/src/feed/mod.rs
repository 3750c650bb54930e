//! A pipeline as burn's `DataLoader`.

mod epochs;
mod recipe;
mod steps;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use burn::data::dataloader::{DataLoader, DataLoaderIterator};
use burn::tensor::Device;
use feedline_core::{Error, Fingerprint, Result, State};
use feedline_loader::{Description, World};
use feedline_monitor::{Input, Usage};
use parking_lot::Mutex;

pub(crate) use self::epochs::Epochs;
use self::recipe::SharedRecipe;
pub(crate) use self::recipe::{Delivery, Recipe, Run, Start, state_at};
pub use self::steps::Steps;
use self::steps::{Cursor, Epoch};

/// A feedline pipeline as burn's [`DataLoader`], with batches of type `O`.
///
/// A feed keeps its place, and shares it with its `to_device` copies. Each [`Feed::iter`] gives the
/// rest of an epoch, and [`Feed::steps`] goes on through the epochs.
///
/// - A **training** pipeline is one stream of full batches, the same as without burn. An epoch ends
///   with the batch that completes a pass over the data.
/// - An **evaluation** ([`Batches::eval`](feedline_loader::Batches::eval)) gives each sample once in
///   every epoch, and each iterator starts a new pass.
///
/// burn shares a loader out to several devices with `slice`. A feed's slice is that share of the
/// rows of every batch, so all devices take the same steps and together see the same global batch.
pub struct Feed<O> {
    recipe: SharedRecipe<O>,
    /// Building and slicing cannot fail, so an error waits here for the first batch.
    run: Result<Arc<Description>, String>,
    sliced: bool,
    device: Option<Device>,
    steps_per_epoch: Option<u64>,
    cursor: Arc<Mutex<Cursor<O>>>,
    /// The step of the snapshot that was last restored, and those of all taken since.
    pub(crate) lineage: Arc<Mutex<Option<Vec<u64>>>>,
}

/// Where a [`Feed`] is: what it has delivered, never what it has prefetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub(crate) step: u64,
    pub(crate) state: State,
}

impl Position {
    /// The position that had this [`Position::step`] and [`Position::state`].
    pub fn new(step: u64, state: State) -> Self {
        Self { step, state }
    }

    /// The number of finished steps.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The loader's state. In an evaluation, its step counts from the start of the pass.
    pub fn state(&self) -> &State {
        &self.state
    }
}

impl From<State> for Position {
    fn from(state: State) -> Self {
        Self { step: state.step(), state }
    }
}

impl<O: Send + 'static> Feed<O> {
    pub(crate) fn new(recipe: impl Recipe<O> + 'static) -> Self {
        Self {
            run: describe(&recipe, Ok(World::single())),
            recipe: Arc::new(recipe),
            sliced: false,
            device: None,
            steps_per_epoch: None,
            cursor: Arc::default(),
            lineage: Arc::default(),
        }
    }

    /// Makes the batches on `device`, in place of burn's default. burn's learner sets its own.
    #[must_use]
    pub fn on(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Takes this rank's rows of each batch, in place of all.
    #[must_use]
    pub fn world(self, world: World) -> Self {
        self.cursor.lock().stop();
        Self { run: describe(&*self.recipe, Ok(world)), ..self }
    }

    /// The length of a training epoch, for a pipeline that mixes, filters or packs. By default an
    /// epoch has a row for each sample of its sources. It changes nothing in the order.
    #[must_use]
    pub fn steps_per_epoch(self, steps: u64) -> Self {
        Self { steps_per_epoch: Some(steps), ..self }
    }

    /// The rest of the epoch, as [`DataLoader::iter`]. It ends after an error, and passes over a
    /// batch in which no sample is left.
    pub fn iter(&self) -> Box<dyn DataLoaderIterator<O> + '_> {
        Box::new(Epoch(Steps::new(self, true)))
    }

    /// The batches until the pipeline ends or is stopped, or those of one pass of an evaluation.
    pub fn steps(&self) -> Steps<'_, O> {
        Steps::new(self, false)
    }

    /// The rows that the first epoch delivers, as [`DataLoader::num_items`]. It counts those of
    /// filtered samples, but not an evaluation's padding.
    pub fn num_items(&self) -> usize {
        self.epochs().map_or(0, |epochs| epochs.num_items())
    }

    /// The step of the next batch, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.cursor.lock().step
    }

    /// A seed that follows from the pipeline's seed, [`Feed::step`] and this rank's first row. Give
    /// it to `Device::seed` before each step, and dropout is the same after a resume.
    pub fn step_seed(&self) -> Result<u64> {
        let run = self.run()?;
        let row = run.rows.first().map_or(0, |rows| rows.start as u64);
        Ok(Fingerprint::new().bytes(b"device").word(run.seed).word(self.step()).word(row).finish())
    }

    /// Where the feed is, to be stored with the model. It stays good after an error.
    pub fn position(&self) -> Result<Position> {
        let Cursor { step, state, .. } = self.cursor.lock().fork();
        let fresh = || self.recipe.state(self.epochs()?.loader_step(step), self.checked_world()?);
        Ok(Position { step, state: state.map_or_else(fresh, Ok)? })
    }

    /// Goes on from `position`. One from another seed, batch size or data is refused.
    pub fn resume(&self, position: impl Into<Position>) -> Result<()> {
        let Position { step, state } = position.into();
        self.recipe.describe(Start::State(state.clone()), self.checked_world()?)?;
        // The state at the end of a pass is not the start of the next.
        let state = (self.epochs()?.loader_step(step) == state.step()).then_some(state);
        self.cursor.lock().seek(step, state);
        Ok(())
    }

    /// Goes to the end of burn's epoch `epoch`, counted from 1, and returns that number:
    /// `training.checkpoint(feed.resume_after(3))`. burn's own resume tells its loader nothing.
    pub fn resume_after(&self, epoch: usize) -> usize {
        // Settings that fail here fail again at the first batch.
        let step = self.epochs().map_or(0, |epochs| epochs.steps_in(epoch as u64));
        self.cursor.lock().seek(step, None);
        epoch
    }

    /// For [`Monitor::watch`](feedline_monitor::Monitor::watch): how long the loop has waited for
    /// this feed, and the time in each stage.
    pub fn input(&self) -> impl Input + use<O> {
        let cursor = Arc::clone(&self.cursor);
        move || -> Usage { cursor.lock().usage() }
    }

    fn run(&self) -> Result<&Arc<Description>> {
        self.run.as_ref().map_err(Error::new)
    }

    pub(crate) fn checked_world(&self) -> Result<World> {
        Ok(self.run()?.world.clone())
    }

    /// Whether other devices or ranks take the other rows, and so must take the same steps.
    fn is_shared(&self) -> bool {
        self.sliced || self.run().is_ok_and(|run| run.world.ranks() > 1)
    }

    pub(crate) fn epochs(&self) -> Result<Epochs> {
        Epochs::new(Arc::clone(self.run()?), self.steps_per_epoch)
    }

    /// A feed for each device, with an equal share of each batch's rows. One device takes this
    /// feed's own place, and for several [`Feed::follow`] keeps it up.
    pub(crate) fn shares(&self, devices: &[Device]) -> Vec<Self> {
        let item = |share: usize| self.num_items() * share / devices.len();
        let share = |(at, device)| match devices {
            [_] => self.copy().on(device),
            _ => self.sliced(item(at)..item(at + 1)).on(device),
        };
        devices.iter().enumerate().map(share).collect()
    }

    /// Moves to where its [`Feed::shares`] have got.
    pub(crate) fn follow(&self, shares: &[Self]) -> Result<()> {
        if shares.len() == 1 {
            return Ok(());
        }
        let states = shares.iter().map(|share| Ok(share.position()?.state));
        let state = State::merge(states.collect::<Result<Vec<_>>>()?)?;
        self.resume(Position { step: shares[0].step(), state })
    }

    fn sliced(&self, items: Range<usize>) -> Self {
        let world = self.epochs().and_then(|epochs| epochs.share(items));
        Self {
            run: describe(&*self.recipe, world),
            sliced: true,
            cursor: Arc::new(Mutex::new(self.cursor.lock().fork())),
            ..self.copy()
        }
    }

    /// Another handle on the same place.
    pub(crate) fn copy(&self) -> Self {
        Self {
            recipe: Arc::clone(&self.recipe),
            run: self.run.clone(),
            device: self.device.clone(),
            cursor: Arc::clone(&self.cursor),
            lineage: Arc::clone(&self.lineage),
            ..*self
        }
    }
}

fn describe<O>(recipe: &dyn Recipe<O>, world: Result<World>) -> Result<Arc<Description>, String> {
    let run = world.and_then(|world| recipe.describe(Start::Step(0), world));
    run.map(Arc::new).map_err(|error| error.to_string())
}

impl<O: Send + 'static> DataLoader<O> for Feed<O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        self.iter()
    }

    fn num_items(&self) -> usize {
        self.num_items()
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        // burn takes a loader off the autodiff device only to validate or test with it.
        let validates = !device.is_autodiff() && !self.sliced;
        if validates && self.epochs().is_ok_and(|all| !all.are_passes() && all.straddle()) {
            feedline_loader::warn(
                "a training loader is used without autodiff, and its epochs count some samples \
                 twice; to validate, build it without `shuffle`, or with `eval`",
            );
        }
        Arc::new(self.copy().on(device))
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        Arc::new(self.sliced(start..end))
    }
}

impl<O> fmt::Debug for Feed<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("step", &self.cursor.lock().step).finish_non_exhaustive()
    }
}
