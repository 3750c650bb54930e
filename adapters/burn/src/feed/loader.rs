//! What a feed needs of a loader, whether a batcher or an upload thread makes its batches.

use burn::tensor::Device;
use feedline_core::{Result, State};
use feedline_loader::{Batches, Description, World};
use feedline_monitor::Input;

/// Where a loader starts.
#[derive(Clone)]
pub(crate) enum Start {
    Step(u64),
    State(Box<State>),
}

impl Start {
    pub(crate) fn apply<B: Default + Send + 'static>(self, batches: Batches<B>) -> Batches<B> {
        match self {
            Self::Step(step) => batches.from_step(step),
            Self::State(state) => batches.resume(*state),
        }
    }
}

/// What a feed asks of its [`Batches`] without running them, whatever the type of a batch.
pub(super) trait AnyBatches: Send + Sync {
    fn describe_from(&self, start: Start, world: World) -> Result<Description>;

    /// The state before `step`.
    fn state_at(&self, step: u64, world: World) -> Result<State>;
}

impl<B: Default + Send + 'static> AnyBatches for Batches<B> {
    fn describe_from(&self, start: Start, world: World) -> Result<Description> {
        start.apply(self.clone()).describe(world)
    }

    fn state_at(&self, step: u64, world: World) -> Result<State> {
        Ok(self.clone().from_step(step).steps(step).start(world)?.state())
    }
}

/// Starts a loader whose batches become an `O` on a device.
pub(super) type StartLoader<O> =
    dyn Fn(Start, World, &Device) -> Result<Box<dyn DeviceLoader<O>>> + Send + Sync;

/// One step of a [`DeviceLoader`].
pub(crate) struct StepOutput<O> {
    /// Nothing if no sample was left for a batcher.
    pub(crate) item: Option<O>,
    pub(crate) samples: usize,
}

/// A running loader.
pub(crate) trait DeviceLoader<O>: Send {
    fn next(&mut self) -> Option<Result<StepOutput<O>>>;

    /// The state after the steps delivered, or none if the step alone determines it.
    fn state(&self) -> Option<State>;

    /// Whether it has come to an end that was not known beforehand, as a packed run by epochs has.
    fn has_run_out(&self) -> bool {
        false
    }

    /// The time in each stage. The feed replaces its waiting time with the loop's own.
    fn input(&self) -> Box<dyn Input>;
}

/// A running loader, whose next step can be looked at before it is delivered.
pub(super) struct Peekable<O> {
    pub(super) loader: Box<dyn DeviceLoader<O>>,
    peeked: Option<Result<StepOutput<O>>>,
}

impl<O> Peekable<O> {
    pub(super) fn new(loader: Box<dyn DeviceLoader<O>>) -> Self {
        Self { loader, peeked: None }
    }

    pub(super) fn next(&mut self) -> Option<Result<StepOutput<O>>> {
        self.peeked.take().or_else(|| self.loader.next())
    }

    pub(super) fn peek(&mut self) -> Option<&Result<StepOutput<O>>> {
        self.peeked = self.next();
        self.peeked.as_ref()
    }
}
