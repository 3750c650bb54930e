//! Batches that the user's `Batcher` makes, on the loader's threads.

use std::sync::Arc;

use burn::data::dataloader::batcher::Batcher;
use burn::tensor::{Device, StreamId};
use feedline_core::{Result, State};
use feedline_loader::{Batches, Description, Loader, Pipeline, World};
use feedline_monitor::Input;

use crate::Feed;
use crate::feed::{Delivery, Recipe, Run, Start};

type Settings<O> = Box<dyn Fn(Batches<Option<O>>) -> Batches<Option<O>> + Send + Sync>;

impl<O: Send + 'static> Feed<O> {
    /// Global batches of `rows` rows, which `batcher` makes of the pipeline's samples. `settings`
    /// sets up the run: `|batches| batches.threads(4)`, or `|batches| batches.eval()`.
    ///
    /// The batcher runs on the loader's threads, which share one stream of the device and so one
    /// memory pool. It is never given padding: an evaluation's last batch is short.
    pub fn batcher<I: Send + 'static>(
        pipeline: Pipeline<I>,
        rows: usize,
        batcher: impl Batcher<I, O> + 'static,
        settings: impl Fn(Batches<Option<O>>) -> Batches<Option<O>> + Send + Sync + 'static,
    ) -> Self {
        Self::shared_batcher(pipeline, rows, Arc::new(batcher), settings)
    }

    pub(crate) fn shared_batcher<I: Send + 'static>(
        pipeline: Pipeline<I>,
        rows: usize,
        batcher: Arc<dyn Batcher<I, O>>,
        settings: impl Fn(Batches<Option<O>>) -> Batches<Option<O>> + Send + Sync + 'static,
    ) -> Self {
        let (settings, stream) = (Box::new(settings), StreamId::allocate());
        Self::new(Batched { pipeline, rows, batcher, settings, stream })
    }
}

struct Batched<I, O> {
    pipeline: Pipeline<I>,
    rows: usize,
    batcher: Arc<dyn Batcher<I, O>>,
    settings: Settings<O>,
    stream: StreamId,
}

impl<I: Send + 'static, O: Send + 'static> Batched<I, O> {
    /// With no device, the batches can only be described.
    fn batches(&self, start: Start, device: Option<Device>) -> Batches<Option<O>> {
        let (batcher, stream) = (Arc::clone(&self.batcher), self.stream);
        let batches = self.pipeline.clone().batch_with(self.rows, move |rows, item| {
            let samples = rows.take_samples();
            let device = device.as_ref().filter(|_| !samples.is_empty());
            *item = device.map(|device| stream.executes(|| batcher.batch(samples, device)));
            Ok(())
        });
        start.apply((self.settings)(batches))
    }
}

impl<I: Send + 'static, O: Send + 'static> Recipe<O> for Batched<I, O> {
    fn describe(&self, start: Start, world: World) -> Result<Description> {
        self.batches(start, None).describe(world)
    }

    fn start(&self, start: Start, world: World, device: &Device) -> Result<Box<dyn Run<O>>> {
        Ok(Box::new(self.batches(start, Some(device.clone())).start(world)?))
    }
}

impl<O: Send + 'static> Run<O> for Loader<Option<O>> {
    fn next(&mut self) -> Option<Result<Delivery<O>>> {
        let batch = Iterator::next(self)?;
        Some(batch.map(|batch| Delivery { samples: batch.ids().len(), item: batch.into_data() }))
    }

    fn state(&self) -> State {
        self.state()
    }

    fn input(&self) -> Box<dyn Input> {
        Box::new(self.probe())
    }
}
