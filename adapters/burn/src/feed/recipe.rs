//! What a feed needs of the two ways to make a batch.

use std::sync::Arc;

use burn::tensor::Device;
use feedline_core::{Result, State};
use feedline_loader::{Batches, Description, World};
use feedline_monitor::Input;

/// Where a loader starts.
#[derive(Clone)]
pub(crate) enum Start {
    Step(u64),
    State(State),
}

impl Start {
    pub(crate) fn apply<B: Default + Send + 'static>(self, batches: Batches<B>) -> Batches<B> {
        match self {
            Self::Step(step) => batches.from_step(step),
            Self::State(state) => batches.resume(state),
        }
    }
}

/// The state before `step`, from a loader that has no step to make.
pub(crate) fn state_at<B: Default + Send + 'static>(
    batches: Batches<B>,
    step: u64,
    world: World,
) -> Result<State> {
    Ok(batches.from_step(step).steps(step).start(world)?.state())
}

/// A pipeline, and the way its batches become an `O` on a device.
pub(crate) trait Recipe<O>: Send + Sync {
    fn describe(&self, start: Start, world: World) -> Result<Description>;

    fn state(&self, step: u64, world: World) -> Result<State>;

    fn start(&self, start: Start, world: World, device: &Device) -> Result<Box<dyn Run<O>>>;
}

/// One step of a [`Run`].
pub(crate) struct Delivery<O> {
    /// Nothing if no sample was left for a batcher.
    pub(crate) item: Option<O>,
    pub(crate) samples: usize,
}

/// A running loader.
pub(crate) trait Run<O>: Send {
    fn next(&mut self) -> Option<Result<Delivery<O>>>;

    /// The state after the steps delivered, unless it follows from their number.
    fn state(&self) -> Option<State>;

    /// The time in each stage. The time waited need not be the loop's.
    fn input(&self) -> Box<dyn Input>;
}

pub(crate) type SharedRecipe<O> = Arc<dyn Recipe<O>>;
