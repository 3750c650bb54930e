//! The iterators that advance a feed, and the feed as burn's `DataLoader`.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use burn::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::tensor::Device;
use feedline_core::{Error, Result, State};

use super::cursor::Running;
use super::{Epochs, Feed, Start, StepOutput};

const NO_END: &str = "leave out its `steps` or `epochs`, and let the training loop end it";

impl<O: Send + 'static> Feed<O> {
    /// The rest of the epoch, as [`DataLoader::iter`]. It ends after an error, and passes over a
    /// batch in which no sample is left.
    pub fn iter(&self) -> Box<dyn DataLoaderIterator<O> + '_> {
        Box::new(EpochIter(Steps::new(self, true)))
    }

    /// The batches until the pipeline ends or is stopped, or those of one pass of an evaluation.
    pub fn steps(&self) -> Steps<'_, O> {
        Steps::new(self, false)
    }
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

/// The batches of [`Feed::steps`]. It ends after an error.
#[derive(derive_more::Debug)]
#[debug("Steps {{ feed: {feed:?}, .. }}")]
pub struct Steps<'a, O> {
    feed: &'a Feed<O>,
    /// Nothing once it has failed, or if the pipeline has ended.
    open: Option<Open<O>>,
    failure: Option<Error>,
    /// Whether burn iterates, whose metrics cannot take a batch with no sample.
    for_burn: bool,
}

struct Open<O> {
    epochs: Epochs,
    /// The first step of the epoch that it started in.
    first: u64,
    steps: Range<u64>,
    running: Running<O>,
}

impl<'a, O: Send + 'static> Steps<'a, O> {
    fn new(feed: &'a Feed<O>, for_burn: bool) -> Self {
        match Self::open(feed, for_burn) {
            Ok(open) => Self { feed, open: Some(open), failure: None, for_burn },
            Err(error) => Self { feed, open: None, failure: Some(error), for_burn },
        }
    }

    fn open(feed: &Feed<O>, one_epoch: bool) -> Result<Open<O>> {
        let epochs = feed.epochs()?;
        let mut cursor = feed.cursor.lock();
        let sought = std::mem::take(&mut cursor.sought);
        if epochs.are_passes() && !sought && epochs.loader_step(cursor.step) > 0 {
            (cursor.step, cursor.state, cursor.idle) = (epochs.around(cursor.step).end, None, None);
        }
        let Range { start: first, mut end } = epochs.around(cursor.step);
        if !one_epoch && !epochs.are_passes() {
            end = epochs.end().unwrap_or(u64::MAX);
        } else if end <= cursor.step {
            let problem = format!("another epoch is wanted, but the pipeline ends at step {end}");
            return Err(Error::new(problem).cure(NO_END));
        }
        let device = feed.device.clone().unwrap_or_default();
        // Devices compare equal with and without autodiff.
        let same = |on: &Device| *on == device && on.is_autodiff() == device.is_autodiff();
        let running = match cursor.idle.take().filter(|(on, _)| same(on)) {
            Some(idle) => idle,
            None => {
                let step = Start::Step(epochs.loader_step(cursor.step));
                let start = cursor.state.clone().map(Box::new).map_or(step, Start::State);
                let loader = (feed.start_loader)(start, feed.checked_world()?, &device)?;
                (cursor.input, cursor.waited) = (Some(loader.input()), Duration::ZERO);
                (device, loader)
            }
        };
        Ok(Open { epochs, first, steps: cursor.step..end, running })
    }

    /// One step, or nothing at the end.
    fn deliver(&mut self) -> Result<Option<StepOutput<O>>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let Some(Open { epochs, steps, running: (_, loader), .. }) = &mut self.open else {
            return Ok(None);
        };
        if steps.is_empty() {
            // A loader reports that it filtered out every sample only after its last step.
            let ended = epochs.are_passes() || epochs.end() == Some(steps.end);
            return if ended { loader.next().transpose() } else { Ok(None) };
        }
        let started = Instant::now();
        let Some(delivery) = loader.next().transpose()? else {
            let (state, step, has_ended) = (loader.state(), steps.start, loader.has_run_out());
            self.feed.cursor.lock().state =
                if has_ended { state } else { state.map(State::stopped) };
            // burn would take either for the end of an epoch, and go on.
            let error = match has_ended {
                true => Error::new(format!("the pipeline ends at step {step}, within an epoch"))
                    .cure(NO_END),
                false => Error::new(format!("the loader was stopped before step {step}"))
                    .cure("give the `Stop` to `Resumable::stop_on`, and not to the pipeline"),
            };
            return if self.for_burn { Err(error) } else { Ok(None) };
        };
        steps.start += 1;
        let state = (!(epochs.are_passes() && steps.is_empty())).then(|| loader.state()).flatten();
        let mut cursor = self.feed.cursor.lock();
        (cursor.step, cursor.state, cursor.idle) = (steps.start, state, None);
        cursor.waited += started.elapsed();
        Ok(Some(delivery))
    }

    fn next_item(&mut self) -> Result<Option<O>> {
        while let Some(StepOutput { item, samples }) = self.deliver()? {
            match item {
                Some(item) if samples > 0 || !self.for_burn || self.feed.is_shared() => {
                    return Ok(Some(item));
                }
                // To skip it would leave the devices with different numbers of steps.
                None if self.feed.is_shared() => {
                    let step = self.feed.step() - 1;
                    return Err(Error::new(format!("step {step} leaves a device with no sample"))
                        .cure("train on an endless pipeline, whose batches are full, and evaluate with `Feed::arrays`, which pads"));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

impl<O: Send + 'static> Iterator for Steps<'_, O> {
    type Item = Result<O>;

    fn next(&mut self) -> Option<Result<O>> {
        self.next_item().inspect_err(|_| self.open = None).transpose()
    }
}

impl<O> Drop for Steps<'_, O> {
    fn drop(&mut self) {
        if let Some(open) = self.open.take().filter(|open| !open.epochs.are_passes()) {
            let mut cursor = self.feed.cursor.lock();
            if cursor.step == open.steps.start {
                cursor.idle = Some(open.running);
            }
        }
    }
}

/// One epoch, in burn's terms.
struct EpochIter<'a, O>(Steps<'a, O>);

impl<O: Send + 'static> Iterator for EpochIter<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map_err(DatasetError::new))
    }
}

impl<O: Send + 'static> DataLoaderIterator<O> for EpochIter<'_, O> {
    fn progress(&self) -> Progress {
        let (done, all) =
            self.0.open.as_ref().map_or((0, 0), |Open { epochs, first, steps, .. }| {
                (epochs.items(*first..steps.start), epochs.items(*first..steps.end))
            });
        Progress::new(done, all, Some("items".into()))
    }
}
