//! burn's learner, with its own strategies and with `Resumable`.

use std::path::Path;
use std::sync::{Arc, Mutex};

use burn::optim::{AdamConfig, SgdConfig};
use burn::prelude::*;
use burn::train::metric::store::{Aggregate, Direction, Split};
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{
    ExecutionStrategy, InferenceStep, Learner, LearnerSummary, LearningResult,
    MetricEarlyStoppingStrategy, MultiDeviceOptim, StoppingCondition, SupervisedTraining,
};
use feedline::monitor::{JsonLines, Monitor, Periodic, Schedule};
use feedline::{Error, Stop, World};
use feedline_burn::{Feed, Resumable, Snapshots};
use tempfile::tempdir;

use crate::model::{Model, Points, exclusive, feed, points, scheduler};
use crate::{assert_says, devices};

type Training = SupervisedTraining<Model>;
type Steps = Vec<(Vec<u64>, u32)>;

/// Trains for three epochs, which are 14 steps, unless `change` says otherwise.
fn launch(
    folder: &Path,
    device: &Device,
    change: impl FnOnce(Training, &Arc<Feed<Points>>) -> Training,
) -> (LearningResult<Model>, Steps) {
    let (train, log) = feed(points(8), device);
    let model = Model::new(2, &device.clone().autodiff());
    let learner = Learner::new(model, AdamConfig::new().init(), scheduler());
    let result = change(training(folder, &train, device), &train).launch(learner);
    (result, log.lock().unwrap().clone())
}

fn training(folder: &Path, train: &Arc<Feed<Points>>, device: &Device) -> Training {
    SupervisedTraining::new(folder, train.clone(), feed(points(8).eval(), device).0)
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .with_application_logger(None)
        .num_epochs(3)
}

fn trained(folder: &Path, change: impl FnOnce(Training, &Arc<Feed<Points>>) -> Training) -> Steps {
    let (result, steps) = launch(folder, &Device::flex(), change);
    assert!(result.error.is_none(), "{:?}", result.error);
    steps
}

/// Stops the training after `last`. With `snapshots`, it resumes from them and saves to them.
fn interrupted(
    training: Training,
    strategy: Resumable<Model>,
    last: u64,
    snapshots: Option<&Snapshots>,
) -> Training {
    let stop = Stop::new();
    let mut strategy = strategy.stop_on(&stop).on_step(move |step, _, _| {
        (step == last).then(|| stop.request());
        Ok(())
    });
    if let Some(snapshots) = snapshots {
        strategy = strategy.resume(snapshots.latest().unwrap());
        strategy = strategy.save(snapshots.clone(), Schedule::new());
    }
    training.with_training_strategy(strategy.into())
}

fn samples(steps: Steps) -> Vec<Vec<u64>> {
    steps.into_iter().map(|step| step.0).collect()
}

fn wanted() -> Vec<Vec<u64>> {
    let loader = points(8).steps(14).start(World::single()).unwrap();
    loader.map(|batch| batch.unwrap().ids().iter().map(|id| id.index).collect()).collect()
}

#[test]
fn burns_own_resume_goes_on_with_the_right_epoch() {
    let _turn = exclusive();
    for resumable in [false, true] {
        let folder = tempdir().unwrap();
        let mut steps =
            trained(folder.path(), |all, _| all.with_default_checkpointers().num_epochs(2));
        steps.extend(trained(folder.path(), |all, feed| match resumable {
            false => all.with_default_checkpointers().checkpoint(feed.resume_after(2)),
            true => (all.with_default_checkpointers().checkpoint(2))
                .with_training_strategy(Resumable::new(feed).into()),
        }));
        assert_eq!(samples(steps), wanted());
    }
}

#[test]
fn burns_strategy_for_several_devices_trains_on_the_same_global_batches() {
    let (_turn, folder) = (exclusive(), tempdir().unwrap());
    let two = ExecutionStrategy::multi(vec![Device::flex(); 2], MultiDeviceOptim::OptimMainDevice);
    let halves = samples(trained(folder.path(), |all, _| all.with_training_strategy(two.into())));
    assert_eq!(halves.len(), 28);
    for (halves, wanted) in halves.chunks(2).zip(wanted()) {
        assert!(wanted.chunks(4).all(|half| halves.contains(&half.to_vec())));
    }
}

#[test]
fn an_interrupted_run_resumes_with_the_same_losses_bit_for_bit() {
    let _turn = exclusive();
    // In the middle of an epoch, at its end, and in the middle of an accumulation.
    for (stop, accumulation, saved) in [(7, None, 7), (5, None, 5), (6, Some(3), 8)] {
        let folder = tempdir().unwrap();
        let snapshots = Snapshots::new(folder.path().join("snapshots"));
        let run = |name: &str, stop: u64, resume: bool| {
            let (result, steps) =
                launch(&folder.path().join(name), &Device::flex(), |mut training, feed| {
                    if let Some(steps) = accumulation {
                        training = training.grads_accumulation(steps);
                    }
                    interrupted(training, Resumable::new(feed), stop, resume.then_some(&snapshots))
                });
            assert!(result.error.is_none(), "{:?}", result.error);
            assert_eq!(result.interrupted.is_some(), stop > 0);
            (steps, result.model.verdict())
        };
        let (whole, first) = (run("whole", 0, false), run("parts", stop, true));
        assert_eq!(snapshots.steps().unwrap(), [saved]);
        let rest = run("parts", 0, true);
        assert_eq!(([first.0, rest.0].concat(), rest.1), whole);
        assert_eq!(samples(whole.0), wanted());

        // Each epoch was validated, wherever the stop fell.
        let losses = |name: &str| {
            let summary = LearnerSummary::new(folder.path().join(name), &["Loss"]).unwrap();
            summary.metrics.valid[0].entries.iter().map(|it| it.value).collect::<Vec<_>>()
        };
        assert_eq!((losses("parts"), losses("whole").len()), (losses("whole"), 3));
    }
}

#[test]
fn a_loader_serves_many_trainings_and_any_number_of_devices_takes_the_same_gradients() {
    let (_turn, device) = (exclusive(), Device::flex());
    let (train, log) = feed(points(8), &device);
    let verdicts = [1, 2, 3].map(|count| {
        let (folder, model) = (tempdir().unwrap(), Model::linear(2, &device.clone().autodiff()));
        let strategy = Resumable::new(&train).devices(vec![device.clone(); count]);
        let training = training(folder.path(), &train, &device);
        let learner = Learner::new(model, SgdConfig::new().init(), scheduler());
        let result = training.with_training_strategy(strategy.into()).launch(learner);
        assert_eq!(std::mem::take(&mut *log.lock().unwrap()).len(), 14 * count);
        result.model.verdict()
    });
    for verdict in &verdicts[1..] {
        let close = verdict.iter().zip(&verdicts[0]).all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(close, "{verdicts:?}");
    }
}

#[test]
fn on_several_devices_it_resumes_bit_for_bit_and_also_on_fewer() {
    let _turn = exclusive();
    for (device, resumed_on) in devices().into_iter().flat_map(|it| [(it.clone(), 2), (it, 1)]) {
        let folder = tempdir().unwrap();
        let snapshots = Snapshots::new(folder.path().join("snapshots"));
        let run = |count: usize, stop: u64, resume: bool| {
            let (result, steps) = launch(folder.path(), &device, |training, feed| {
                let strategy = Resumable::new(feed).devices(vec![device.clone(); count]);
                interrupted(training, strategy, stop, resume.then_some(&snapshots))
            });
            assert!(result.error.is_none(), "{:?}", result.error);
            steps
        };
        let parts = [run(2, 7, true), run(resumed_on, 0, true)];
        assert_eq!((parts[0].len(), parts[1].len()), (14, 7 * resumed_on));
        assert_eq!(samples(parts.concat()).concat(), wanted().concat());
        if resumed_on == 2 && device == Device::flex() {
            assert_eq!(parts.concat(), run(2, 0, false));
        }
    }
}

#[test]
fn the_strategy_trains_saves_and_monitors_and_validation_counts_each_sample_once() {
    let _turn = exclusive();
    for device in &devices() {
        let folder = tempdir().unwrap();
        let (snapshots, board) = (Snapshots::new(folder.path().join("s")), folder.path().join("m"));
        let (acted, every) = (Arc::new(Mutex::new(Vec::new())), Schedule::new().every_steps(4));
        let (result, _) = launch(folder.path(), device, |training, feed| {
            let (acted, mut periodic) = (acted.clone(), Periodic::new(every.clone()).unwrap());
            let monitor = Monitor::builder().terminal(None).writer(JsonLines::new(&board));
            let strategy = Resumable::new(feed)
                .save(snapshots.clone(), every.clone())
                .monitor(monitor.progress(every.clone()))
                .on_step(move |step, _, _| {
                    periodic.step(step, || acted.lock().unwrap().push(step)).map(drop)
                });
            training.with_training_strategy(strategy.into())
        });
        assert!(result.error.is_none(), "{:?}", result.error);
        assert_eq!(*acted.lock().unwrap(), [4, 8, 12]);
        assert_eq!(snapshots.steps().unwrap(), [8, 12, 14]);
        let lines = std::fs::read_to_string(board.join("rank-0.jsonl")).unwrap();
        ["(14/14)", "% train", "data_wait"].iter().for_each(|words| assert_says(&lines, words));

        // One batch of all 37 has no padding, so it is what the padded batches must add up to.
        let (all, _) = feed(points(37).eval(), device);
        let all = InferenceStep::step(&result.model, all.steps().next().unwrap().unwrap());
        let hits = all.output.argmax(1).squeeze_dim::<1>(1).equal(all.targets).float();
        let wanted = [all.loss.mean(), hits.mean() * 100.0].map(Tensor::into_scalar::<f64>);
        assert!(wanted[1] > 85.0, "the accuracy is {}", wanted[1]);
        for (name, wanted) in ["Loss", "Accuracy"].into_iter().zip(wanted) {
            let summary = LearnerSummary::new(folder.path(), &[name]).unwrap();
            let last = summary.metrics.valid[0].entries.last().unwrap().value;
            assert!((last - wanted).abs() < 1e-4, "{name} is {last}, not {wanted}");
        }
    }
}

#[test]
fn a_failure_is_the_results_error_and_saves_nothing() {
    let (_turn, folder) = (exclusive(), tempdir().unwrap());
    let fails = |words: &str, strategy: &dyn Fn(&Arc<Feed<Points>>) -> Resumable<Model>| {
        let (result, _) = launch(folder.path(), &Device::flex(), |training, feed| {
            training.with_training_strategy(strategy(feed).into())
        });
        assert_says(result.error.unwrap(), words);
    };
    let snapshots = Snapshots::new(folder.path().join("snapshots"));
    fails("broken", &|feed| {
        let strategy = Resumable::new(feed).save(snapshots.clone(), Schedule::new());
        strategy.on_step(|_, _, _| Err(Error::new("broken")))
    });
    assert!(snapshots.steps().unwrap().is_empty());

    fails("different loaders", &|_| Resumable::new(&feed(points(8), &Device::flex()).0));
    std::fs::write(folder.path().join("occupied"), "").unwrap();
    let blocked = Snapshots::new(folder.path().join("occupied"));
    fails("occupied", &|feed| Resumable::new(feed).save(blocked.clone(), Schedule::new()));
}

#[test]
fn a_learner_with_another_optimizer_is_refused() {
    let (_turn, folder, device) = (exclusive(), tempdir().unwrap(), &Device::flex());
    let snapshots = Snapshots::new(folder.path().join("snapshots"));
    let strategy =
        |training, train: &_| interrupted(training, Resumable::new(train), 3, Some(&snapshots));
    trained(folder.path(), strategy);
    let (train, log) = feed(points(8), device);
    let model = Model::new(2, &device.clone().autodiff());
    let learner = Learner::new(model, SgdConfig::new().init(), scheduler());
    let result = strategy(training(folder.path(), &train, device), &train).launch(learner);
    assert!(result.error.unwrap().to_string().contains("another optimizer"));
    assert!(log.lock().unwrap().is_empty());
}

#[test]
fn early_stopping_remembers_the_epochs_before_a_resume_and_a_stopped_run_stays_stopped() {
    let (_turn, folder) = (exclusive(), tempdir().unwrap());
    let snapshots = Snapshots::new(folder.path().join("snapshots"));
    let steps = [7, 0, 0].map(|stop| {
        let steps = trained(folder.path(), |training, feed| {
            // The loss falls, so by this measure the first epoch stays the best.
            let (loss, patience) =
                (LossMetric::new(), StoppingCondition::NoImprovementSince { n_epochs: 2 });
            let stopper = MetricEarlyStoppingStrategy::new(
                &loss,
                Aggregate::Mean,
                Direction::Highest,
                Split::Valid,
                patience,
            );
            let training = training.early_stopping(stopper).num_epochs(9);
            interrupted(training, Resumable::new(feed), stop, Some(&snapshots))
        });
        steps.len()
    });
    assert_eq!(steps, [7, 7, 0]);
}
