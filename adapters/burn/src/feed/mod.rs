//! A pipeline with a position, whose batches are made on a burn device.

mod cursor;
mod data_loader;
mod epochs;
mod loader;
mod lockstep;
mod steps;

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Device;
use feedline_core::{Error, Fingerprint, Result, State};
use feedline_loader::{Batches, Description, World};
use feedline_monitor::{Input, Usage};
use parking_lot::Mutex;

use self::cursor::FeedCursor;
pub(crate) use self::epochs::Epochs;
use self::loader::{AnyBatches, StartLoader};
pub(crate) use self::loader::{DeviceLoader, Start, StepOutput};
use self::lockstep::Lockstep;
pub use self::steps::Steps;

/// A feedline pipeline as burn's [`DataLoader`](burn::data::dataloader::DataLoader), with
/// batches of type `O`.
///
/// A feed keeps its position, and shares it with its `to_device` copies. Each [`Feed::iter`] gives
/// the rest of an epoch, and [`Feed::steps`] goes on through the epochs.
///
/// - A **training** pipeline is one stream of full batches, the same as without burn. An epoch ends
///   with the batch that completes a pass over the data.
/// - An **evaluation** ([`Batches::eval`](feedline_loader::Batches::eval)) gives each sample once in
///   every epoch, and each iterator starts a new pass.
///
/// burn shares a loader out to several devices with `slice`. A feed's slice is that share of the
/// rows of every batch, so all devices take the same steps and together see the same global batch.
/// If one slice cannot load a step, that step is an error on all of them.
///
/// A feed follows a pipeline's phases. Its ranks and devices must divide the first phase's batch
/// too, even when it resumes in a later one.
#[derive(derive_more::Debug)]
#[debug("Feed {{ step: {}, .. }}", cursor.lock().step)]
pub struct Feed<O> {
    batches: Arc<dyn AnyBatches>,
    start_loader: Arc<StartLoader<O>>,
    /// Building and slicing cannot fail, so an error waits here for the first batch.
    description: Result<Arc<Description>, String>,
    sliced: bool,
    /// Shared by the slices that burn takes, which it may iterate on separate threads.
    lockstep: Option<Arc<Mutex<Lockstep>>>,
    device: Option<Device>,
    steps_per_epoch: Option<u64>,
    cursor: Arc<Mutex<FeedCursor<O>>>,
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
    /// `batches` only describe the run. `start_loader` must run the same pipeline.
    pub(crate) fn new<B: Default + Send + 'static>(
        batches: Batches<B>,
        start_loader: impl Fn(Start, World, &Device) -> Result<Box<dyn DeviceLoader<O>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            description: describe(&batches, Ok(World::single())),
            batches: Arc::new(batches),
            start_loader: Arc::new(start_loader),
            sliced: false,
            lockstep: None,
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
        self.cursor.lock().idle = None;
        Self { description: describe(&*self.batches, Ok(world)), ..self }
    }

    /// The length of a training epoch, for a pipeline that mixes, filters or packs. By default an
    /// epoch has a row for each sample of its sources. It changes nothing in the order.
    #[must_use]
    pub fn steps_per_epoch(self, steps: u64) -> Self {
        Self { steps_per_epoch: Some(steps), ..self }
    }

    /// The rows that the first epoch delivers, as burn's `DataLoader::num_items`. It counts those
    /// of filtered samples, but not an evaluation's padding.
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
        let description = self.description()?;
        let row = description.rows.first().map_or(0, |rows| rows.start as u64);
        Ok(Fingerprint::new()
            .bytes(b"device")
            .word(description.seed)
            .word(self.step())
            .word(row)
            .finish())
    }

    /// Where the feed is, to be stored with the model. It stays valid after an error.
    pub fn position(&self) -> Result<Position> {
        let FeedCursor { step, state, .. } = self.cursor.lock().fork();
        let fresh =
            || self.batches.state_at(self.epochs()?.loader_step(step), self.checked_world()?);
        Ok(Position { step, state: state.map_or_else(fresh, Ok)? })
    }

    /// Goes on from `position`. One from another seed, batch size or data is refused.
    pub fn resume(&self, position: impl Into<Position>) -> Result<()> {
        let Position { step, state } = position.into();
        self.batches.describe_from(Start::State(state.clone().into()), self.checked_world()?)?;
        // The state at the end of a pass is not the start of the next.
        let state = (self.epochs()?.loader_step(step) == state.step()).then_some(state);
        self.cursor.lock().seek(step, state);
        Ok(())
    }

    /// Goes to the end of burn's epoch `epoch`, counted from 1, and returns that number:
    /// `training.checkpoint(feed.resume_after(3))`. burn's own resume tells its loader nothing.
    /// Give `SupervisedTraining::new` a clone of the feed's `Arc`, to keep one for this call.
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

    fn description(&self) -> Result<&Arc<Description>> {
        self.description.as_ref().map_err(Error::new)
    }

    pub(crate) fn checked_world(&self) -> Result<World> {
        Ok(self.description()?.world.clone())
    }

    /// Whether other devices or ranks take the other rows, and so must take the same steps.
    fn is_shared(&self) -> bool {
        self.sliced || self.description().is_ok_and(|description| description.world.ranks() > 1)
    }

    pub(crate) fn epochs(&self) -> Result<Epochs> {
        Epochs::new(Arc::clone(self.description()?), self.steps_per_epoch)
    }

    /// A feed for each device, with an equal share of each batch's rows. A single device shares
    /// this feed's cursor. With several, [`Feed::follow`] updates it.
    pub(crate) fn shares(&self, devices: &[Device]) -> Vec<Self> {
        let item = |share: usize| self.num_items() * share / devices.len();
        let share = |(at, device)| match devices {
            [_] => self.copy().on(device),
            _ => self.sliced(item(at)..item(at + 1)).on(device),
        };
        devices.iter().enumerate().map(share).collect()
    }

    /// Moves to the position that its [`Feed::shares`] have reached.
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
            description: describe(&*self.batches, world),
            sliced: true,
            cursor: Arc::new(Mutex::new(self.cursor.lock().fork())),
            ..self.copy()
        }
    }

    /// Another handle that shares the cursor.
    pub(crate) fn copy(&self) -> Self {
        Self {
            batches: Arc::clone(&self.batches),
            start_loader: Arc::clone(&self.start_loader),
            description: self.description.clone(),
            lockstep: self.lockstep.clone(),
            device: self.device.clone(),
            cursor: Arc::clone(&self.cursor),
            lineage: Arc::clone(&self.lineage),
            ..*self
        }
    }
}

fn describe(batches: &dyn AnyBatches, world: Result<World>) -> Result<Arc<Description>, String> {
    let description = world.and_then(|world| batches.describe_from(Start::Step(0), world));
    description.map(Arc::new).map_err(|error| error.to_string())
}
