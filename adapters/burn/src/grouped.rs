//! A plain dataset's batches, made many to a job if each takes only microseconds.
//!
//! Handing such a batch from thread to thread costs more than making it. The samples of a step
//! follow from its number, so the batches are the same either way.

use std::sync::Arc;
use std::time::Duration;

use burn::data::dataset::{Dataset, DatasetError};
use burn::tensor::Device;
use feedline_core::{Error, Finite, Order, Remainder, Result, Shuffle, State};
use feedline_loader::{Description, Loader, Pipeline, Probe, World};
use feedline_monitor::Input;
use parking_lot::Mutex;

use crate::batcher::Batched;
use crate::device::is_cpu;
use crate::feed::{DeviceLoader, Start, StepOutput};
use crate::{DatasetSource, Feed};

/// The cost of a step is measured every this many steps.
const MEASURE_EVERY: u64 = 16;
/// The target duration of one job. It also bounds a group's memory to what can be written so fast.
const JOB_DURATION: Duration = Duration::from_millis(1);
const MIN_GROUP_STEPS: u128 = 4;
const MAX_GROUP_STEPS: u128 = 128;

/// `batched` must read `dataset` with no stage, in a full shuffle or as an evaluation.
pub(crate) struct Plain<I, O> {
    pub(crate) batched: Batched<I, O>,
    pub(crate) dataset: Arc<dyn Dataset<I>>,
}

impl<I: Send + 'static, O: Send + 'static> Plain<I, O> {
    pub(crate) fn into_feed(self) -> Feed<O> {
        let plain = Arc::new(self);
        Feed::new(plain.batched.batches(None), move |start, world, device| {
            let loader = plain.batched.loader(start, world, device)?;
            // A GPU works after the batcher has returned, so the time does not bound its memory.
            if !is_cpu(device) {
                return Ok(Box::new(loader));
            }
            Ok(Box::new(Grouping::new(Arc::clone(&plain), loader, device)))
        })
    }
}

enum Mode<O> {
    Single(Loader<Option<O>>),
    Groups(Loader<Vec<StepOutput<O>>>),
}

struct Grouping<I, O> {
    plain: Arc<Plain<I, O>>,
    description: Description,
    device: Device,
    step: u64,
    probe: Arc<Mutex<Probe>>,
    mode: Mode<O>,
    ready: std::vec::IntoIter<StepOutput<O>>,
    failed: bool,
}

/// An endless dataset whose item `n` is the group number `n`.
struct Numbers;

impl Dataset<u64> for Numbers {
    fn get(&self, index: usize) -> Result<u64, DatasetError> {
        Ok(index as u64)
    }

    fn len(&self) -> usize {
        isize::MAX as usize
    }
}

impl<I: Send + 'static, O: Send + 'static> Grouping<I, O> {
    fn new(plain: Arc<Plain<I, O>>, loader: Loader<Option<O>>, device: &Device) -> Self {
        Self {
            plain,
            description: loader.describe(),
            device: device.clone(),
            step: loader.step(),
            probe: Arc::new(Mutex::new(loader.probe())),
            mode: Mode::Single(loader),
            ready: Vec::new().into_iter(),
            failed: false,
        }
    }

    /// Changes to groups if the steps so far have been cheap.
    fn consider_groups(&mut self) -> Result<()> {
        let stats = self.probe.lock().stats();
        let busy: Duration = stats.stages().iter().map(|stage| stage.1).sum();
        let steps = JOB_DURATION.as_nanos() * u128::from(stats.steps()) / busy.as_nanos().max(1);
        if steps >= MIN_GROUP_STEPS {
            let loader = self.groups(steps.min(MAX_GROUP_STEPS) as u64, stats.threads())?;
            *self.probe.lock() = loader.probe();
            self.mode = Mode::Groups(loader);
        }
        Ok(())
    }

    /// A loader of `size` steps at a time, from the next on.
    fn groups(&self, size: u64, threads: usize) -> Result<Loader<Vec<StepOutput<O>>>> {
        let Description { seed, layout, rows, end, eval, sources, .. } = self.description.clone();
        let samples = sources[0].info.samples();
        let order =
            Order::builder(samples, layout).seed(seed).shuffle(sources[0].shuffle).build()?;
        let pass = eval.then(|| Finite::new(samples, 1, layout, Remainder::Pad));
        let (plain, device) = (Arc::clone(&self.plain), self.device.clone());
        let make = move |step: u64| {
            let real = pass.map_or(layout.batch(), |pass| pass.real_rows(step));
            let mut indices = Vec::new();
            for rows in rows.iter().filter(|rows| rows.start < real) {
                let at = indices.len();
                indices.resize(at + rows.end.min(real) - rows.start, 0);
                order.fill(step, rows.start, &mut indices[at..]);
            }
            let samples = indices.len();
            let items = plain.dataset.get_many(indices.into_iter().map(|i| i as usize).collect());
            let items = items.ok().filter(|items| items.len() == samples)?;
            Some(StepOutput { item: (plain.batched.make)(items, &device), samples })
        };
        let (first, end) = (self.step, end.unwrap_or(u64::MAX));
        let numbers = Pipeline::new(DatasetSource::new(Numbers)).shuffle(Shuffle::None);
        let groups = numbers.batch_with(1, move |number, group: &mut Vec<_>| {
            let start = first.saturating_add(number.samples()[0] * size);
            group.reserve_exact(size as usize);
            for step in start..end.min(start.saturating_add(size)) {
                group.push(make(step).ok_or_else(|| Error::new("the dataset failed"))?);
            }
            Ok(())
        });
        let groups = groups.steps(end.saturating_sub(first).div_ceil(size));
        groups.threads(threads).prefetch(4 * threads).start(World::single())
    }

    fn advance(&mut self) -> Result<Option<StepOutput<O>>> {
        loop {
            if let Some(delivery) = self.ready.next() {
                return Ok(Some(delivery));
            }
            match &mut self.mode {
                Mode::Single(loader) => return DeviceLoader::next(loader).transpose(),
                Mode::Groups(loader) => match Iterator::next(loader) {
                    None => return Ok(None),
                    Some(Ok(group)) => self.ready = group.into_data().into_iter(),
                    // Redo it step by step, to deliver the good batches and name the bad sample.
                    Some(Err(_)) => {
                        let (start, world) =
                            (Start::Step(self.step), self.description.world.clone());
                        let loader = self.plain.batched.loader(start, world, &self.device)?;
                        *self.probe.lock() = loader.probe();
                        (self.mode, self.failed) = (Mode::Single(loader), true);
                    }
                },
            }
        }
    }
}

impl<I: Send + 'static, O: Send + 'static> DeviceLoader<O> for Grouping<I, O> {
    fn next(&mut self) -> Option<Result<StepOutput<O>>> {
        let due = self.step > self.description.start
            && (self.step - self.description.start).is_multiple_of(MEASURE_EVERY);
        let trial = due && !self.failed && matches!(self.mode, Mode::Single(_));
        if trial && let Err(error) = self.consider_groups() {
            return Some(Err(error));
        }
        self.advance().transpose().inspect(|_| self.step += 1)
    }

    fn state(&self) -> Option<State> {
        None
    }

    fn input(&self) -> Box<dyn Input> {
        let probe = Arc::clone(&self.probe);
        Box::new(move || probe.lock().usage())
    }
}

#[cfg(all(test, feature = "flex"))]
mod tests {
    use burn::data::dataloader::batcher::Batcher;
    use burn::data::dataset::InMemDataset;
    use feedline_loader::Batches;

    use super::*;

    struct Same;

    impl Batcher<u64, Vec<u64>> for Same {
        fn batch(&self, items: Vec<u64>, _: &Device) -> Vec<u64> {
            items
        }
    }

    #[test]
    fn groups_of_any_size_hold_the_batches_of_single_steps() {
        let (device, world) = (Device::flex(), World::single().with_rows([0..1, 3..6]));
        for (eval, size) in [(false, 1), (false, 7), (true, 4), (true, 128)] {
            let dataset = Arc::new(InMemDataset::new((0..100).collect()));
            let pipeline = Pipeline::new(DatasetSource::new(Arc::clone(&dataset))).seed(7);
            let end = move |all: Batches<_>| if eval { all.eval() } else { all.steps(40) };
            let batched = Batched::new(pipeline, 8, Arc::new(Same), Box::new(end));
            let loader = || batched.loader(Start::Step(3), world.clone(), &device).unwrap();
            let wanted: Vec<_> = loader().map(|batch| batch.unwrap().into_data()).collect();

            let loader = loader();
            let grouping = Grouping::new(Arc::new(Plain { batched, dataset }), loader, &device);
            let groups = grouping.groups(size, 2).unwrap().map(|group| group.unwrap().into_data());
            assert_eq!(groups.flatten().map(|step| step.item).collect::<Vec<_>>(), wanted);
        }
    }
}
