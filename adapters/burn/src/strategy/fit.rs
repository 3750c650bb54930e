//! The training loop of [`Resumable`].

use std::io;

use burn::data::dataloader::Progress;
use burn::data::dataset::DatasetError;
use burn::module::{ModuleVisitor, Param};
use burn::optim::GradientsAccumulator;
use burn::tensor::{Device, Tensor};
use burn::train::checkpoint::CheckpointerError;
use burn::train::{
    EventProcessorTraining, InferenceStep, Interrupter, Learner, LearnerEvent, LearnerModel,
    TrainOutput, TrainStep, TrainingComponents, TrainingError, TrainingItem, ValidLoader,
};
use feedline_core::Error;
use feedline_loader::Stop;
use feedline_monitor::{Monitor, Periodic};

use super::{Action, Resumable, gradients, records};
use crate::{Feed, Snapshot, Snapshots, barrier};

type Result<T = ()> = std::result::Result<T, TrainingError>;

/// burn's errors have no general variant, so any other failure is reported as the dataset's.
pub(super) fn failure(error: Error) -> TrainingError {
    DatasetError::new(error).into()
}

fn checkpoint_failure(error: Error) -> TrainingError {
    CheckpointerError::IOError(io::Error::other(error)).into()
}

/// Passes a stop on to burn, whose result then says that the training was interrupted.
fn should_stop(stop: &Stop, interrupter: &Interrupter) -> bool {
    if stop.is_requested() && !interrupter.should_stop() {
        interrupter.stop(Some("a stop was requested"));
    }
    interrupter.should_stop()
}

/// Draws a model's first weights, which burn leaves until they are used, so that they follow the
/// user's seed and not the first step's.
struct Initialise;

impl ModuleVisitor for Initialise {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        param.val();
    }
}

struct Fit<'a, M: LearnerModel> {
    parts: &'a mut TrainingComponents<M>,
    learner: &'a mut Learner<M>,
    feed: &'a Feed<<M as TrainStep>::Input>,
    /// Each device, and its share of the feed. The first has the model.
    devices: &'a [Device],
    shares: &'a [Feed<<M as TrainStep>::Input>],
    stop: Stop,
    monitor: Monitor,
    actions: Vec<Action<M>>,
    save: Option<(Snapshots, Periodic)>,
    /// The step at which the run began, or last saved.
    saved: u64,
}

pub(super) fn run<M: LearnerModel>(
    settings: Resumable<M>,
    parts: &mut TrainingComponents<M>,
    learner: &mut Learner<M>,
    valid: &ValidLoader<M>,
    starting_epoch: usize,
) -> Result {
    let Resumable { feed, mut devices, save, resume, stop, mut monitor, actions } = settings;
    if devices.is_empty() {
        devices.extend(learner.model().devices().into_iter().next());
    }
    let devices: Vec<Device> = devices.into_iter().map(Device::autodiff).collect();
    let device =
        devices.first().ok_or_else(|| failure(Error::new("the model has no parameters")))?;
    let epochs = feed.epochs().map_err(failure)?;
    let resumed = resume.is_some();
    if let Some(snapshot) = resume {
        let records = |learner: &Learner<M>| records::of(learner, &parts.event_store);
        snapshot.restore_learner(learner, &feed, records).map_err(checkpoint_failure)?;
        if let Some(state) = snapshot.monitor() {
            monitor = monitor.resume(state);
        }
    } else {
        feed.resume_after(starting_epoch - 1);
    }
    learner.fork(device);
    learner.model().visit(&mut Initialise);

    let end = epochs.steps_in(parts.num_epochs as u64).min(epochs.end().unwrap_or(u64::MAX));
    let world = feed.checked_world().map_err(failure)?;
    if world.ranks() > 1 {
        monitor = monitor.world(&world);
    }
    let monitor = monitor.first_step(feed.step()).total_steps(end).barrier(barrier(device));
    let mut monitor = monitor.build().map_err(failure)?;
    let shares = feed.shares(&devices);
    monitor.watch(shares[0].input());
    let save = save.map(|(snapshots, schedule)| Ok((snapshots, Periodic::new(schedule)?)));
    let save = save.transpose().map_err(checkpoint_failure)?;

    let valid = valid.to_device(&device.clone().without_autodiff());
    let (feed, devices, shares, saved) = (&*feed, &devices[..], &shares[..], feed.step());
    let mut fit =
        Fit { parts, learner, feed, devices, shares, stop, monitor, actions, save, saved };
    // Early stopping has no record, so it is told of the earlier epochs again, from burn's logs.
    if let Some(stopper) = fit.parts.early_stopping.as_mut().filter(|_| resumed) {
        for epoch in 1..=epochs.of(saved.max(1) - 1) {
            stopper.should_stop(epoch as usize, &fit.parts.event_store);
        }
    }
    // A snapshot at an epoch's last step may predate its validation. Validate again, because burn
    // stops looking for the best epoch at the first one that has no metrics.
    let go_on = match saved.checked_sub(1).filter(|&last| epochs.around(last).end == saved) {
        Some(last) if resumed => fit.end_epoch(&valid, epochs.of(last) as usize + 1)?,
        _ => true,
    };
    while go_on && fit.step() < end {
        let (step, epoch) = (fit.step(), epochs.of(fit.step()) as usize + 1);
        let steps = epochs.around(step);
        fit.train(epoch, epochs.items(steps.clone()), steps.start)?;
        if fit.should_stop() || !fit.end_epoch(&valid, epoch)? {
            break;
        }
    }
    // After an error, the learner may be in the middle of a step.
    if fit.parts.interrupter.error().is_none() {
        fit.save()?;
        feed.follow(shares).map_err(failure)?;
    }
    fit.monitor.finish().map_err(failure)
}

impl<M: LearnerModel> Fit<'_, M> {
    /// The number of finished steps.
    fn step(&self) -> u64 {
        self.shares[0].step()
    }

    fn should_stop(&self) -> bool {
        should_stop(&self.stop, &self.parts.interrupter)
    }

    /// Adds the gradients of each device's batch, and gives their outputs. The devices are given
    /// their work in turn, so that the sum and the random numbers do not depend on timing.
    fn forward_and_back(
        &self,
        batches: Vec<<M as TrainStep>::Input>,
        sum: &mut GradientsAccumulator<M>,
    ) -> feedline_core::Result<Vec<<M as TrainStep>::Output>> {
        let (model, rows) = (self.learner.model(), self.feed.epochs()?.rows());
        let first = self.devices[0].clone().without_autodiff();
        // All are queued before the first result is moved, so that they work at once.
        let mut queued = Vec::new();
        for (at, batch) in batches.into_iter().enumerate() {
            let (device, share) = (&self.devices[at], &self.shares[at]);
            device.seed(share.step_seed()?);
            let copy = if at == 0 { model.clone() } else { model.clone().fork(device) };
            queued.push((TrainStep::step(&copy, batch), share.epochs()?.rows()));
        }
        let add = |(TrainOutput { mut grads, item }, share): (_, usize)| {
            if share < rows {
                grads = gradients::weighted(grads, share as f64 / rows as f64, &first, &model);
            }
            sum.accumulate(&model, grads);
            item
        };
        Ok(queued.into_iter().map(add).collect())
    }

    fn train(&mut self, epoch: usize, total_items: usize, first_step: u64) -> Result {
        let start = LearnerEvent::StartSplit { epoch_number: epoch, total_items };
        self.parts.event_processor.process_train(start)?;
        let (mut sum, mut accumulated) = (GradientsAccumulator::new(), 0);
        let mut iterators: Vec<_> = self.shares.iter().map(Feed::iter).collect();
        let (mut stepped, mut due) = (self.step(), false);
        loop {
            let batches = iterators.iter_mut().filter_map(Iterator::next);
            let batches = batches.collect::<std::result::Result<Vec<_>, _>>()?;
            if batches.is_empty() {
                break;
            }
            let done = iterators.iter().map(|it| it.progress().items_processed).sum();
            let (progress, step) =
                (Progress::new(done, total_items, Some("items".into())), self.step());
            let section = self.monitor.section("train");
            let outputs = self.forward_and_back(batches, &mut sum).map_err(failure)?;
            accumulated += 1;
            if accumulated >= self.parts.grad_accumulation.unwrap_or(1) || progress.is_completed() {
                self.learner.lr_step();
                self.learner.optimizer_step(sum.grads());
                accumulated = 0;
            }
            drop(section);

            for output in outputs {
                let (iteration, rate) = ((step - first_step) as usize, self.learner.lr_current());
                let item = TrainingItem::new(output, progress.clone(), Some(iteration), Some(rate));
                self.parts.event_processor.process_train(LearnerEvent::ProcessedItem(item))?;
            }
            // A batch with no sample was skipped, but a schedule must be told of every step.
            for step in std::mem::replace(&mut stepped, step) + 1..=step {
                due |= self.after(step).map_err(failure)?;
            }
            if accumulated == 0 {
                if std::mem::take(&mut due) {
                    self.save()?;
                }
                if self.should_stop() {
                    break;
                }
            }
        }
        (stepped + 1..=self.step())
            .try_for_each(|step| self.after(step).map(drop))
            .map_err(failure)?;
        Ok(self.parts.event_processor.process_train(LearnerEvent::EndSplit(epoch))?)
    }

    /// Runs the periodic actions, and says whether a save is due.
    fn after(&mut self, step: u64) -> feedline_core::Result<bool> {
        self.actions.iter_mut().try_for_each(|act| act(step, self.learner, &self.monitor))?;
        self.monitor.step(step)?;
        let due = self.save.as_mut().map(|(_, schedule)| schedule.step(step, || ()));
        Ok(due.transpose()?.flatten().is_some())
    }

    fn save(&mut self) -> Result {
        let feed = self.feed;
        let Some((snapshots, _)) = self.save.as_ref().filter(|_| self.step() != self.saved) else {
            return Ok(());
        };
        let _section = self.monitor.host_section("save");
        let attempt = || {
            feed.follow(self.shares)?;
            let records = records::of(self.learner, &self.parts.event_store)?;
            let snapshot = Snapshot::of_records(records, feed)?;
            let path = snapshots.save(&snapshot.with_monitor(self.monitor.state()))?;
            self.monitor.writers().artifact(feed.step(), "snapshot", path.display())
        };
        attempt().map_err(checkpoint_failure)?;
        self.saved = feed.step();
        Ok(())
    }

    /// Validates, runs burn's own checkpointer and early stopping, and says whether to go on.
    fn end_epoch(&mut self, valid: &ValidLoader<M>, epoch: usize) -> Result<bool> {
        let (parts, model) = (&mut *self.parts, self.learner.model().valid());
        let (events, section) = (&mut parts.event_processor, self.monitor.section("eval"));
        let total_items = valid.num_items();
        events.process_valid(LearnerEvent::StartSplit { epoch_number: epoch, total_items })?;
        let (mut batches, mut iteration) = (valid.iter(), 0);
        while !should_stop(&self.stop, &parts.interrupter)
            && let Some(batch) = batches.next()
        {
            iteration += 1;
            let output = InferenceStep::step(&model, batch?);
            let item = TrainingItem::new(output, batches.progress(), Some(iteration), None);
            events.process_valid(LearnerEvent::ProcessedItem(item))?;
        }
        drop(section);
        events.process_valid(LearnerEvent::EndSplit(epoch))?;
        events.process_train(LearnerEvent::EndEpoch(epoch))?;
        events.flush()?;
        if parts.interrupter.should_stop() {
            return Ok(false);
        }
        if let Some(checkpointer) = &mut parts.checkpointer {
            checkpointer.checkpoint(self.learner, epoch, &parts.event_store);
        }
        let stopper = parts.early_stopping.as_mut();
        Ok(!stopper.is_some_and(|stopper| stopper.should_stop(epoch, &parts.event_store)))
    }
}
