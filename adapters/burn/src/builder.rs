//! burn's way to build a loader.

use std::sync::Arc;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::Dataset;
use burn::tensor::Device;
use feedline_loader::{Batches, Pipeline, World};

use crate::batcher::Batched;
use crate::grouped::Plain;
use crate::{DatasetSource, Feed};

/// Has the methods of burn's `DataLoaderBuilder`, and builds a [`Feed`]. [`Feed::batcher`] takes
/// any pipeline, and more settings.
///
/// On the CPU, batches that take only microseconds are made many to a job, which changes nothing in
/// them. [`Feed::batcher`] does not do this.
#[derive(derive_more::Debug)]
#[must_use]
#[debug("DataLoaderBuilder {{ batch_size: {batch_size}, .. }}")]
pub struct DataLoaderBuilder<I, O> {
    batcher: Arc<dyn Batcher<I, O>>,
    batch_size: usize,
    seed: Option<u64>,
    workers: Option<usize>,
    device: Option<Device>,
    world: Option<World>,
}

impl<I: Send + 'static, O: Send + 'static> DataLoaderBuilder<I, O> {
    /// Batches that `batcher` makes.
    pub fn new(batcher: impl Batcher<I, O> + 'static) -> Self {
        Self {
            batcher: Arc::new(batcher),
            batch_size: 1,
            seed: None,
            workers: None,
            device: None,
            world: None,
        }
    }

    /// The global batch, which several devices share out. The default is 1.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Shuffles anew in each epoch, for training: every batch is full, and may straddle two epochs.
    ///
    /// Leave it out for validation. Each epoch is then one exact pass in storage order.
    pub fn shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The number of threads, which is at least 1. The default is one for each core.
    pub fn num_workers(self, workers: usize) -> Self {
        Self { workers: Some(workers.max(1)), ..self }
    }

    /// The device that the batcher is given. burn's learner sets its own.
    pub fn set_device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Takes this rank's rows of each batch, as [`Feed::world`] does.
    pub fn world(self, world: World) -> Self {
        Self { world: Some(world), ..self }
    }

    /// The loader. A bad setting is the error of its first batch.
    pub fn build(self, dataset: impl Dataset<I> + 'static) -> Arc<Feed<O>> {
        let Self { batcher, batch_size, seed, workers, device, world } = self;
        let dataset = Arc::new(dataset);
        let pipeline =
            Pipeline::new(DatasetSource::new(Arc::clone(&dataset))).seed(seed.unwrap_or(0));
        let settings = move |mut batches: Batches<Option<O>>| {
            if let Some(workers) = workers {
                batches = batches.threads(workers);
            }
            if seed.is_some() { batches } else { batches.eval() }
        };
        let batched = Batched::new(pipeline, batch_size, batcher, Box::new(settings));
        let mut feed = Plain { batched, dataset }.into_feed();
        if let Some(world) = world {
            feed = feed.world(world);
        }
        if let Some(device) = &device {
            feed = feed.on(device);
        }
        Arc::new(feed)
    }
}
