//! The model, the optimizer, the scheduler and the feed, taken at one step.

mod folder;
mod format;
mod kind;

use burn::lr_scheduler::LrSchedulerRecord;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::Module;
use burn::optim::{ModuleOptimizer, OptimizerRecord};
use burn::store::ModuleRecord;
use burn::tensor::Bytes;
use burn::train::{Learner, LearnerModel};
use feedline_core::{Error, Result};
use feedline_monitor::MonitorState;

pub use self::folder::Snapshots;
use self::kind::{OptimizerFields, check_float_types, check_scheduler};
use crate::{Feed, Position};

/// All that a run needs to go on from a step, on the host. [`Snapshots`] keeps it in one file.
///
/// It can be sent to another thread, to be saved while training goes on.
///
/// ```
/// use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
/// use burn::optim::ModuleOptimizer;
/// use burn::prelude::*;
/// use burn::train::TrainStep;
/// use feedline::Result;
/// use feedline::monitor::Monitor;
/// use feedline_burn::{Feed, Snapshot, Snapshots, barrier};
///
/// fn fit<M: Module + TrainStep>(
///     mut model: M,
///     mut optimizer: ModuleOptimizer,
///     mut scheduler: ModuleLrScheduler,
///     feed: &Feed<M::Input>,
///     device: &Device,
/// ) -> Result<M> {
///     let snapshots = Snapshots::new("run/snapshots");
///     if let Some(snapshot) = snapshots.latest()? {
///         snapshot.restore(&mut model, &mut optimizer, &mut scheduler, feed)?;
///     }
///     let monitor = Monitor::builder().first_step(feed.step()).barrier(barrier(device));
///     let mut monitor = monitor.build()?;
///     monitor.watch(feed.input());
///     for batch in feed.steps() {
///         device.seed(feed.step_seed()?);
///         let section = monitor.section("train");
///         let grads = model.step(batch?).grads;
///         model = optimizer.step(scheduler.step(), model, grads);
///         drop(section);
///         monitor.step(feed.step())?;
///         if feed.step() % 500 == 0 {
///             snapshots.save(&Snapshot::take(&model, &optimizer, &scheduler, feed)?)?;
///         }
///     }
///     monitor.finish()?;
///     Ok(model)
/// }
/// ```
///
/// # Limits
///
/// - It is held whole in the host's memory, and twice while it is read.
/// - burn loads an optimizer's state on its default device. In a build with `wgpu` or `cuda`, set
///   `BURN_DEVICE=flex` to resume on a machine that has no such device.
/// - burn names neither an optimizer nor a scheduler, so their kinds are told by the fields of their
///   state, for which a resume takes one trial step on a copy. Settings such as the learning rate
///   may change, and kinds with the same fields pass for each other: Adam and AdamW, or Muon and SGD
///   with momentum.
/// - A burn `Dataset` is known only by its length, unless it has a
///   [fingerprint](crate::DatasetSource::with_fingerprint).
#[derive(Clone, derive_more::Debug)]
#[debug("Snapshot {{ step: {}, .. }}", position.step)]
pub struct Snapshot {
    position: Position,
    model: Bytes,
    optimizer: Bytes,
    scheduler: Bytes,
    monitor: Option<MonitorState>,
    extra: Vec<u8>,
    /// If its job resumed: the step that it resumed, and those of the snapshots that it has taken.
    /// It is not stored.
    lineage: Option<Vec<u64>>,
}

pub(crate) type Records = (ModuleRecord, OptimizerRecord, LrSchedulerRecord);

impl Snapshot {
    /// Takes it between two steps, after the optimizer's.
    pub fn take<O: Send + 'static>(
        model: &impl Module,
        optimizer: &ModuleOptimizer,
        scheduler: &ModuleLrScheduler,
        feed: &Feed<O>,
    ) -> Result<Self> {
        settle(model);
        let records = (model.clone().into_record(), optimizer.to_record(), scheduler.to_record());
        Self::of_records(records, feed)
    }

    pub(crate) fn of_records<O: Send + 'static>(records: Records, feed: &Feed<O>) -> Result<Self> {
        let (position, mut lineage) = (feed.position()?, feed.lineage.lock());
        if let Some(steps) = &mut *lineage {
            steps.push(position.step());
        }
        Ok(Self {
            position,
            model: records.0.into_bytes().map_err(part("the model"))?.shared(),
            optimizer: records.1.into_bytes().map_err(part("the optimizer"))?.shared(),
            scheduler: records.2.into_bytes().map_err(part("the scheduler"))?.shared(),
            monitor: None,
            extra: Vec::new(),
            lineage: lineage.clone(),
        })
    }

    /// Adds [`Monitor::state`](feedline_monitor::Monitor::state).
    #[must_use]
    pub fn with_monitor(self, state: MonitorState) -> Self {
        Self { monitor: Some(state), ..self }
    }

    /// Adds bytes of your own, such as the record of an averaged model or of a second optimizer.
    #[must_use]
    pub fn with_extra(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { extra: bytes.into(), ..self }
    }

    /// What [`Snapshot::with_extra`] added.
    pub fn extra(&self) -> &[u8] {
        &self.extra
    }

    /// Where the feed was.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The number of finished steps.
    pub fn step(&self) -> u64 {
        self.position.step()
    }

    /// The monitor's state, for [`Builder::resume`](feedline_monitor::Builder::resume).
    pub fn monitor(&self) -> Option<&MonitorState> {
        self.monitor.as_ref()
    }

    /// The model's record alone, for inference: `model.load_record(snapshot.model()?)`.
    pub fn model(&self) -> Result<ModuleRecord> {
        ModuleRecord::from_bytes(self.model.clone()).map_err(part("the model"))
    }

    /// Puts all four back as they were. If one of them does not fit, none is changed.
    pub fn restore<M: Module, O: Send + 'static>(
        &self,
        model: &mut M,
        optimizer: &mut ModuleOptimizer,
        scheduler: &mut ModuleLrScheduler,
        feed: &Feed<O>,
    ) -> Result<()> {
        let trial = |saved: &OptimizerFields| {
            let mut fresh = optimizer.clone().load_record(OptimizerRecord::default());
            fresh.step(0.0, model.clone(), saved.trial_gradients(model));
            Ok((fresh.to_record(), scheduler.to_record()))
        };
        let records = self.resume(model, feed, trial)?;
        *model = model.clone().try_load_record(records.0).map_err(part("the model"))?;
        *optimizer = optimizer.clone().load_record(records.1);
        *scheduler = scheduler.clone().load_record(records.2);
        Ok(())
    }

    pub(crate) fn restore_learner<M: LearnerModel, O: Send + 'static>(
        &self,
        learner: &mut Learner<M>,
        feed: &Feed<O>,
        records_of: impl Fn(&Learner<M>) -> Result<Records>,
    ) -> Result<()> {
        let trial = |saved: &OptimizerFields| {
            let mut fresh = learner.clone();
            fresh.load_optim(OptimizerRecord::default());
            fresh.optimizer_step(saved.trial_gradients(&fresh.model()));
            records_of(&fresh).map(|(_, optimizer, scheduler)| (optimizer, scheduler))
        };
        let (model, optimizer, scheduler) = self.resume(&learner.model(), feed, trial)?;
        learner.load_model(model);
        learner.load_optim(optimizer);
        learner.load_scheduler(scheduler);
        Ok(())
    }

    /// Runs every check, and only then moves the feed. `trial` gives the records of the scheduler,
    /// and of a copy of the optimizer that has taken one step.
    fn resume<O: Send + 'static>(
        &self,
        model: &impl Module,
        feed: &Feed<O>,
        trial: impl Fn(&OptimizerFields) -> Result<(OptimizerRecord, LrSchedulerRecord)>,
    ) -> Result<Records> {
        let attempt = || {
            let records = (
                self.model()?,
                OptimizerRecord::from_bytes(self.optimizer.clone())
                    .map_err(part("the optimizer"))?,
                LrSchedulerRecord::from_bytes(self.scheduler.clone())
                    .map_err(part("the scheduler"))?,
            );
            // On a copy, since a clone would share the running statistics that this overwrites.
            let loaded = settle(model).try_load_record(records.0.clone());
            check_float_types(&loaded.map_err(part("the model"))?, model)?;
            let saved = OptimizerFields::of(self.optimizer.clone())?;
            let (optimizer, scheduler) = trial(&saved)?;
            saved.check(optimizer.into_bytes().map_err(part("the optimizer"))?)?;
            let scheduler = scheduler.into_bytes().map_err(part("the scheduler"))?;
            check_scheduler(self.scheduler.clone(), scheduler)?;
            feed.resume(self.position.clone())?;
            *feed.lineage.lock() = Some(vec![self.step()]);
            Ok(records)
        };
        attempt().map_err(|error: Error| error.context(format!("resuming step {}", self.step())))
    }
}

/// Applies the last step's update of running statistics, such as a batch norm's, which burn holds
/// back and leaves out of a record. Gives a copy that does not share them.
pub(crate) fn settle<M: Module>(model: &M) -> M {
    model.valid()
}

fn part(name: &str) -> impl Fn(burn::store::RecordError) -> Error {
    move |error| Error::at(name, error)
}
