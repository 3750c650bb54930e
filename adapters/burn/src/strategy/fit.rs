//! The training loop of [`Resumable`].

use std::io;

use burn::data::dataset::DatasetError;
use burn::module::{ModuleVisitor, Param};
use burn::optim::GradientsAccumulator;
use burn::tensor::{Device, Tensor};
use burn::train::checkpoint::CheckpointerError;
use burn::train::{
    EventProcessorTraining, InferenceStep, Learner, LearnerEvent, LearnerModel, TrainStep,
    TrainingComponents, TrainingError, TrainingItem, ValidLoader,
};
use feedline_core::Error;
use feedline_monitor::{Monitor, Periodic};

use super::{Action, Resumable, records};
use crate::feed::step_seed;
use crate::{Feed, Snapshot, Snapshots, barrier};

type Result<T = ()> = std::result::Result<T, TrainingError>;

/// burn has no kind of error for the rest of a program.
pub(super) fn failure(error: Error) -> TrainingError {
    DatasetError::new(error).into()
}

fn checkpoint_failure(error: Error) -> TrainingError {
    CheckpointerError::IOError(io::Error::other(error)).into()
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
    device: Device,
    seed: u64,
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
    let Resumable { feed, save, resume, mut monitor, actions } = settings;
    let device = learner.model().devices().into_iter().next();
    let device = device.ok_or_else(|| failure(Error::new("the model has no parameters")))?;
    let device = device.autodiff();
    let feed = feed.copy().on(&device);
    let epochs = feed.epochs().map_err(failure)?;
    if let Some(snapshot) = resume {
        snapshot.restore_learner(learner, &feed).map_err(checkpoint_failure)?;
        monitor = snapshot.monitor().cloned().into_iter().fold(monitor, |to, is| to.resume(is));
    } else if starting_epoch > 1 {
        feed.resume_after(starting_epoch - 1);
    }
    learner.fork(&device);
    learner.model().visit(&mut Initialise);

    let end = epochs.steps_in(parts.num_epochs as u64).min(epochs.end().unwrap_or(u64::MAX));
    let monitor = monitor.first_step(feed.step()).total_steps(end).barrier(barrier(&device));
    let mut monitor = monitor.build().map_err(failure)?;
    monitor.watch(feed.input());
    let save = save.map(|(snapshots, schedule)| Ok((snapshots, Periodic::new(schedule)?)));
    let save = save.transpose().map_err(checkpoint_failure)?;

    let valid = valid.to_device(&device.clone().without_autodiff());
    let (seed, saved) = (epochs.seed(), feed.step());
    let mut fit = Fit { parts, learner, device, seed, monitor, actions, save, saved };
    while feed.step() < end {
        let (step, epoch) = (feed.step(), epochs.of(feed.step()) as usize + 1);
        let steps = epochs.around(step);
        fit.train(&feed, epoch, epochs.items(steps.end - steps.start), steps.start)?;
        if fit.parts.interrupter.should_stop() || !fit.end_epoch(&valid, epoch)? {
            break;
        }
    }
    // After an error, the learner may be in the middle of a step.
    if fit.parts.interrupter.error().is_none() {
        fit.save(&feed)?;
    }
    fit.monitor.finish().map_err(failure)
}

impl<M: LearnerModel> Fit<'_, M> {
    fn train(
        &mut self,
        feed: &Feed<<M as TrainStep>::Input>,
        epoch: usize,
        total_items: usize,
        first_step: u64,
    ) -> Result {
        let start = LearnerEvent::StartSplit { epoch_number: epoch, total_items };
        self.parts.event_processor.process_train(start)?;
        let (mut accumulator, mut accumulated) = (GradientsAccumulator::new(), 0);
        let (mut batches, mut stepped, mut due) = (feed.iter(), feed.step(), false);
        while let Some(batch) = batches.next() {
            let (batch, progress, step) = (batch?, batches.progress(), feed.step());
            self.device.seed(step_seed(self.seed, step));
            let section = self.monitor.section("train");
            let output = self.learner.train_step(batch);
            let mut grads = Some(output.grads);
            if let Some(wanted) = self.parts.grad_accumulation {
                let model = self.learner.model();
                grads.take().into_iter().for_each(|grads| accumulator.accumulate(&model, grads));
                accumulated += 1;
                if accumulated >= wanted || progress.is_completed() {
                    (grads, accumulated) = (Some(accumulator.grads()), 0);
                }
            }
            if let Some(grads) = grads {
                self.learner.lr_step();
                self.learner.optimizer_step(grads);
            }
            drop(section);

            let (iteration, rate) = ((step - first_step) as usize, self.learner.lr_current());
            let item = TrainingItem::new(output.item, progress, Some(iteration), Some(rate));
            self.parts.event_processor.process_train(LearnerEvent::ProcessedItem(item))?;
            // A batch with no sample was passed over, but a schedule must hear of every step.
            for step in std::mem::replace(&mut stepped, step) + 1..=step {
                due |= self.after(step).map_err(failure)?;
            }
            if accumulated == 0 {
                if std::mem::take(&mut due) {
                    self.save(feed)?;
                }
                if self.parts.interrupter.should_stop() {
                    break;
                }
            }
        }
        (stepped + 1..=feed.step())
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

    fn save(&mut self, feed: &Feed<<M as TrainStep>::Input>) -> Result {
        let Some((snapshots, _)) = self.save.as_ref().filter(|_| feed.step() != self.saved) else {
            return Ok(());
        };
        let _section = self.monitor.host_section("save");
        let attempt = || {
            let records = records::of(self.learner, &self.parts.event_store)?;
            let snapshot = Snapshot::of_records(records, feed.position()?)?;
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
        while !parts.interrupter.should_stop()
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
