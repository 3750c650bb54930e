//! Batches that the user's `Batcher` makes, on the loader's threads.

use std::sync::Arc;

use burn::data::dataloader::batcher::Batcher;
use burn::tensor::{Device, StreamId};
use feedline_core::{Result, State};
use feedline_loader::{Batches, Loader, Pipeline, World};
use feedline_monitor::Input;

use crate::Feed;
use crate::feed::{DeviceLoader, Start, StepOutput};

type Settings<O> = Box<dyn Fn(Batches<Option<O>>) -> Batches<Option<O>> + Send + Sync>;

impl<O: Send + 'static> Feed<O> {
    /// Global batches of `rows` rows, which `batcher` makes of the pipeline's samples. `settings`
    /// sets up the run: `|batches| batches.threads(4)`, or `|batches| batches.eval()`. The feed decides
    /// where it starts: call [`Feed::resume`], not `Batches::resume`.
    ///
    /// The batcher runs on the loader's threads, which share one stream of the device and so one
    /// memory pool. It is never given padding: an evaluation's last batch is short.
    pub fn batcher<I: Send + 'static>(
        pipeline: Pipeline<I>,
        rows: usize,
        batcher: impl Batcher<I, O> + 'static,
        settings: impl Fn(Batches<Option<O>>) -> Batches<Option<O>> + Send + Sync + 'static,
    ) -> Self {
        let batched = Batched::new(pipeline, rows, Arc::new(batcher), Box::new(settings));
        Self::new(batched.batches(None), move |start, world, device| {
            Ok(Box::new(batched.loader(start, world, device)?))
        })
    }
}

/// Runs a batcher, unless no sample is left for it.
type MakeBatch<I, O> = dyn Fn(Vec<I>, &Device) -> Option<O> + Send + Sync;

pub(crate) struct Batched<I, O> {
    pipeline: Pipeline<I>,
    rows: usize,
    pub(crate) make: Arc<MakeBatch<I, O>>,
    settings: Settings<O>,
}

impl<I: Send + 'static, O: Send + 'static> Batched<I, O> {
    pub(crate) fn new(
        pipeline: Pipeline<I>,
        rows: usize,
        batcher: Arc<dyn Batcher<I, O>>,
        settings: Settings<O>,
    ) -> Self {
        let stream = StreamId::allocate();
        let make = Arc::new(move |items: Vec<I>, device: &Device| {
            (!items.is_empty()).then(|| stream.executes(|| batcher.batch(items, device)))
        });
        Self { pipeline, rows, make, settings }
    }

    pub(crate) fn loader(
        &self,
        start: Start,
        world: World,
        device: &Device,
    ) -> Result<Loader<Option<O>>> {
        start.apply(self.batches(Some(device.clone()))).start(world)
    }

    /// With no device, the batches can only be described.
    pub(crate) fn batches(&self, device: Option<Device>) -> Batches<Option<O>> {
        let make = Arc::clone(&self.make);
        (self.settings)(self.pipeline.clone().batch_with(self.rows, move |rows, item| {
            *item = device.as_ref().and_then(|device| make(rows.take_samples(), device));
            Ok(())
        }))
    }
}

impl<O: Send + 'static> DeviceLoader<O> for Loader<Option<O>> {
    fn next(&mut self) -> Option<Result<StepOutput<O>>> {
        let batch = Iterator::next(self)?;
        Some(batch.map(|batch| StepOutput { samples: batch.ids().len(), item: batch.into_data() }))
    }

    fn state(&self) -> Option<State> {
        Some(self.state())
    }

    fn input(&self) -> Box<dyn Input> {
        Box::new(self.probe())
    }
}
