//! The iterators that advance a feed.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use burn::data::dataloader::{DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::tensor::Device;
use feedline_core::{Error, Result, State};
use parking_lot::Mutex;

use super::cursor::{FeedCursor, Running};
use super::loader::Peekable;
use super::{Epochs, Feed, Start, StepOutput};

const NO_END: &str = "leave out its `steps` or `epochs`, and let the training loop end it";

impl<O: Send + 'static> Feed<O> {
    /// The rest of the epoch, as burn's `DataLoader::iter`. It ends after an error, and passes over a
    /// batch in which no sample is left.
    pub fn iter(&self) -> Box<dyn DataLoaderIterator<O> + '_> {
        Box::new(EpochIter(Steps::new(self, true)))
    }

    /// The batches until the pipeline ends or is stopped, or those of one pass of an evaluation.
    pub fn steps(&self) -> Steps<'_, O> {
        Steps::new(self, false)
    }

    /// The steps of the epoch that a new iterator starts in. An evaluation goes on to a new pass.
    pub(super) fn next_epoch(cursor: &mut FeedCursor<O>, epochs: &Epochs) -> Range<u64> {
        if epochs.are_passes() && !cursor.sought && epochs.loader_step(cursor.step) > 0 {
            (cursor.step, cursor.state, cursor.idle) = (epochs.around(cursor.step).end, None, None);
        }
        epochs.around(cursor.step)
    }

    /// The idle loader if it is on this feed's device, or else a new one.
    pub(super) fn take_loader(
        &self,
        cursor: &mut FeedCursor<O>,
        epochs: &Epochs,
    ) -> Result<Running<O>> {
        let device = self.device.clone().unwrap_or_default();
        // Devices compare equal with and without autodiff.
        let same = |on: &Device| *on == device && on.is_autodiff() == device.is_autodiff();
        if let Some(idle) = cursor.idle.take().filter(|(on, _)| same(on)) {
            return Ok(idle);
        }
        let step = Start::Step(epochs.loader_step(cursor.step));
        let start = cursor.state.clone().map(Box::new).map_or(step, Start::State);
        let loader = (self.start_loader)(start, self.checked_world()?, &device)?;
        (cursor.input, cursor.waited) = (Some(loader.input()), Duration::ZERO);
        let loader = Arc::new(Mutex::new(Peekable::new(loader)));
        cursor.current = Arc::downgrade(&loader);
        Ok((device, loader))
    }
}

/// burn would take a loader that ends or is stopped for the end of an epoch, and go on.
pub(super) fn early_end(step: u64, has_run_out: bool) -> Error {
    match has_run_out {
        true => {
            Error::new(format!("the pipeline ends at step {step}, within an epoch")).cure(NO_END)
        }
        false => Error::new(format!("the loader was stopped before step {step}"))
            .cure("give the `Stop` to `Resumable::stop_on`, and not to the pipeline"),
    }
}

/// To skip such a step would leave the devices with different numbers of steps.
pub(super) fn no_sample(step: u64) -> Error {
    Error::new(format!("step {step} leaves a device with no sample")).cure(
        "train on an endless pipeline, whose batches are full, and evaluate with `Feed::arrays`, \
         which pads",
    )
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
        // No other slice may pass a step between this one's failure and its report.
        let lockstep = feed.lockstep.as_ref().map(|lockstep| lockstep.lock());
        let opened = Self::open(feed, for_burn);
        if let (Some(mut lockstep), Err(error)) = (lockstep, &opened) {
            lockstep.fail(feed.step(), error);
        }
        match opened {
            Ok(open) => Self { feed, open: Some(open), failure: None, for_burn },
            Err(error) => Self { feed, open: None, failure: Some(error), for_burn },
        }
    }

    fn open(feed: &Feed<O>, one_epoch: bool) -> Result<Open<O>> {
        let epochs = feed.epochs()?;
        let mut cursor = feed.cursor.lock();
        let Range { start: first, mut end } = Feed::next_epoch(&mut cursor, &epochs);
        cursor.sought = false;
        if !one_epoch && !epochs.are_passes() {
            end = epochs.end().unwrap_or(u64::MAX);
        } else if end <= cursor.step {
            let problem = format!("another epoch is wanted, but the pipeline ends at step {end}");
            return Err(Error::new(problem).cure(NO_END));
        }
        let running = feed.take_loader(&mut cursor, &epochs)?;
        Ok(Open { epochs, first, steps: cursor.step..end, running })
    }

    /// One step, or nothing at the end.
    fn deliver(&mut self) -> Result<Option<StepOutput<O>>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let Some(Open { epochs, steps, running: (_, shared), .. }) = &mut self.open else {
            return Ok(None);
        };
        if steps.is_empty() {
            // A loader reports that it filtered out every sample only after its last step.
            let ended = epochs.are_passes() || epochs.end() == Some(steps.end);
            return if ended { shared.lock().next().transpose() } else { Ok(None) };
        }
        let started = Instant::now();
        if let Some(lockstep) = &self.feed.lockstep {
            lockstep.lock().check(steps.start)?;
        }
        let mut running = shared.lock();
        let Some(delivery) = running.next().transpose()? else {
            let (state, has_run_out) = (running.loader.state(), running.loader.has_run_out());
            self.feed.cursor.lock().state =
                if has_run_out { state } else { state.map(State::stopped) };
            return if self.for_burn { Err(early_end(steps.start, has_run_out)) } else { Ok(None) };
        };
        steps.start += 1;
        let ends_pass = epochs.are_passes() && steps.is_empty();
        let state = if ends_pass { None } else { running.loader.state() };
        let mut cursor = self.feed.cursor.lock();
        (cursor.step, cursor.state, cursor.idle) = (steps.start, state, None);
        cursor.current = if ends_pass { Weak::new() } else { Arc::downgrade(shared) };
        cursor.waited += started.elapsed();
        Ok(Some(delivery))
    }

    fn next_item(&mut self) -> Result<Option<O>> {
        while let Some(StepOutput { item, samples }) = self.deliver()? {
            match item {
                Some(item) if samples > 0 || !self.for_burn || self.feed.is_shared() => {
                    return Ok(Some(item));
                }
                None if self.feed.is_shared() => return Err(no_sample(self.feed.step() - 1)),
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
