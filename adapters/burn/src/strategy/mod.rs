//! A strategy for burn's learner that saves and resumes at any step.

mod fit;
mod gradients;
mod learner;
mod records;

use std::sync::Arc;

use burn::tensor::Device;
use burn::train::{Learner, LearnerModel, TrainStep};
use feedline_core::Result;
use feedline_loader::Stop;
use feedline_monitor::{Builder, Monitor, Schedule};

use crate::{Feed, Snapshot, Snapshots};

type Action<M> = Box<dyn FnMut(u64, &Learner<M>, &Monitor) -> Result<()>>;

/// Trains as burn's own strategies do, and saves and resumes at any step.
/// Pass it to `SupervisedTraining::with_training_strategy`, with `.into()`.
///
/// It seeds the device before each step with [`Feed::step_seed`], so a resumed run on the CPU gives
/// the same numbers bit for bit, dropout included. Its errors are the `error` of burn's result.
///
/// ```
/// use std::sync::Arc;
///
/// use burn::train::{Learner, LearnerModel, SupervisedTraining, TrainStep, ValidLoader};
/// use feedline::monitor::{Monitor, Periodic, Profiles, Schedule, TensorBoard};
/// use feedline::{Error, Result};
/// use feedline_burn::{Feed, Resumable, Snapshots};
///
/// fn fit<M: LearnerModel>(
///     learner: Learner<M>,
///     train: Arc<Feed<<M as TrainStep>::Input>>,
///     valid: ValidLoader<M>,
/// ) -> Result<M> {
///     let snapshots = Snapshots::new("run/snapshots");
///     let monitor = Monitor::builder().writer(TensorBoard::new("run/board"));
///     let mut report = Periodic::new(Schedule::new().every_steps(100))?;
///     let strategy = Resumable::new(&train)
///         .resume(snapshots.latest()?)
///         .save(snapshots, Schedule::new().every_steps(500))
///         .monitor(monitor.profiles(Profiles::new("run/traces")))
///         .on_step(move |step, learner, monitor| {
///             let rate = [("learning_rate", learner.lr_current().base())];
///             report.step(step, || monitor.writers().scalars(step, &rate))?.unwrap_or(Ok(()))
///         });
///     let result = SupervisedTraining::new("run", train, valid)
///         .with_training_strategy(strategy.into())
///         // burn's logger would take the `tracing` subscriber that profiles need.
///         .with_application_logger(None)
///         .num_epochs(10)
///         .launch(learner);
///     result.error.map_or(Ok(result.model), |error| Err(Error::new(error)))
/// }
/// ```
///
/// # Limits
///
/// - It writes a snapshot on the loop's thread, and exchanges no gradients between processes.
/// - On several devices, it queues their work from the loop's thread. Its sections time the first
///   device, and a batch norm's running statistics are that device's.
/// - burn's training metrics for the epoch of a resume cover only the steps after it. A resume from
///   an epoch's last step validates that epoch again. A schedule of saves by time starts afresh.
/// - Early stopping learns the earlier epochs from burn's logs, so keep the training's folder.
/// - burn does not pass the training's `gradient_checkpointing()` on to a strategy. Make the model,
///   and give [`Resumable::devices`], on `device.autodiff().gradient_checkpointing()`.
/// - The [limits of a snapshot](Snapshot#limits) apply too.
#[derive(derive_more::Debug)]
#[must_use]
#[debug("Resumable {{ resume: {resume:?}, .. }}")]
pub struct Resumable<M: LearnerModel> {
    feed: Arc<Feed<<M as TrainStep>::Input>>,
    devices: Vec<Device>,
    save: Option<(Snapshots, Schedule)>,
    resume: Option<Snapshot>,
    stop: Stop,
    monitor: Builder,
    actions: Vec<Action<M>>,
}

impl<M: LearnerModel> Resumable<M> {
    /// A strategy for a training whose loader is `feed`. With no snapshot to resume, it moves the
    /// feed to the start of burn's first epoch.
    pub fn new(feed: &Arc<Feed<<M as TrainStep>::Input>>) -> Self {
        Self {
            feed: Arc::clone(feed),
            devices: Vec::new(),
            save: None,
            resume: None,
            stop: Stop::default(),
            monitor: Monitor::builder().terminal(None),
            actions: Vec::new(),
        }
    }

    /// Shares each batch's rows out to these devices, in place of training on the model's own. The
    /// first averages their gradients, each weighted by its rows, and runs the optimizer. So a mean
    /// loss has the gradient of the whole batch, and a snapshot resumes on any number of devices. A
    /// batch norm sees only its device's rows, so with one the gradient depends on their number.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: devices.into_iter().collect(), ..self }
    }

    /// Saves on `schedule`, when the run is interrupted, and at its end. With gradient
    /// accumulation, a save and an interruption wait for the optimizer's next step.
    pub fn save(self, snapshots: Snapshots, schedule: Schedule) -> Self {
        Self { save: Some((snapshots, schedule)), ..self }
    }

    /// Goes on from a snapshot, if there is one: `.resume(snapshots.latest()?)`.
    pub fn resume(self, snapshot: impl Into<Option<Snapshot>>) -> Self {
        Self { resume: snapshot.into(), ..self }
    }

    /// Interrupts the training, and so saves, after the step in which `stop` is requested. In a
    /// loop of your own, give the `Stop` to the pipeline instead.
    pub fn stop_on(self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    /// Reports progress and takes profiles. The strategy adds the steps, the device's barrier, the
    /// feed to watch, the saved state, and the sections `train`, `eval` and `save`.
    pub fn monitor(self, monitor: Builder) -> Self {
        Self { monitor, ..self }
    }

    /// Calls `action` after each step with the number of finished steps, as a
    /// [`Periodic`](feedline_monitor::Periodic) or a [`Background`](feedline_monitor::Background)
    /// needs. Its error ends the run.
    pub fn on_step(
        mut self,
        action: impl FnMut(u64, &Learner<M>, &Monitor) -> Result<()> + 'static,
    ) -> Self {
        self.actions.push(Box::new(action));
        self
    }
}
