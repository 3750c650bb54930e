//! Snapshots in a hand-written loop.

use std::fs;
use std::sync::Arc;

use burn::lr_scheduler::linear::LinearLrSchedulerConfig;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::{ModuleMapper, Param};
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamConfig, ModuleOptimizer, RmsPropConfig, SgdConfig};
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::train::TrainStep;
use feedline::Result;
use feedline_burn::{Feed, Snapshot, Snapshots};
use tempfile::tempdir;

use crate::model::{Log, Model, Points, exclusive, feed, points, scheduler};
use crate::{assert_says, devices};

struct Loop {
    device: Device,
    model: Model,
    optimizer: ModuleOptimizer,
    scheduler: ModuleLrScheduler,
    feed: Arc<Feed<Points>>,
    log: Log,
}

impl Loop {
    fn new(classes: usize, batch: usize, device: &Device) -> Self {
        let device = device.clone().autodiff();
        let ((feed, log), model) = (feed(points(batch), &device), Model::new(classes, &device));
        Self {
            device,
            model,
            optimizer: AdamConfig::new().init(),
            scheduler: scheduler(),
            feed,
            log,
        }
    }

    fn train(&mut self, steps: usize) -> Snapshot {
        for batch in self.feed.steps().take(steps) {
            self.device.seed(self.feed.step_seed().unwrap());
            let grads = self.model.step(batch.unwrap()).grads;
            self.model = self.optimizer.step(self.scheduler.step(), self.model.clone(), grads);
        }
        Snapshot::take(&self.model, &self.optimizer, &self.scheduler, &self.feed).unwrap()
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.restore(&mut self.model, &mut self.optimizer, &mut self.scheduler, &self.feed)
    }
}

#[test]
fn a_loop_resumes_from_a_file_with_the_same_losses_bit_for_bit() {
    let _turn = exclusive();
    for device in &devices() {
        let (folder, mut whole) = (tempdir().unwrap(), Loop::new(2, 8, device));
        let snapshots = Snapshots::new(folder.path());
        snapshots.save(&whole.train(7).with_extra("mine")).unwrap();
        whole.train(5);

        let (mut resumed, snapshot) = (Loop::new(2, 8, device), snapshots.at(7).unwrap());
        assert_eq!(snapshot.extra(), b"mine");
        // The second time, it goes back with a model that has been trained further.
        for _ in 0..2 {
            resumed.restore(&snapshot).unwrap();
            assert_eq!(resumed.train(5).step(), 12);
            let steps = std::mem::take(&mut *resumed.log.lock().unwrap());
            assert_eq!(steps, whole.log.lock().unwrap()[7..]);
            assert_eq!(resumed.model.verdict(), whole.model.verdict());
        }
    }
}

/// Release 653471f wrote the file, after 7 steps of this loop. It must never be rewritten.
#[test]
fn a_released_snapshot_resumes_as_a_run_that_never_stopped() {
    let (_turn, device) = (exclusive(), &Device::flex());
    let mut whole = Loop::new(2, 8, device);
    whole.train(12);

    let snapshot = Snapshots::new("tests/data/653471f").latest().unwrap().unwrap();
    assert_eq!((snapshot.step(), snapshot.extra()), (7, &b"mine"[..]));
    assert!(snapshot.monitor().is_some());
    let mut resumed = Loop::new(2, 8, device);
    resumed.restore(&snapshot).unwrap();
    assert_eq!(resumed.train(5).step(), 12);
    let (got, wanted) = (resumed.log.lock().unwrap(), whole.log.lock().unwrap());
    for (got, wanted) in got.iter().zip(&wanted[7..]) {
        assert_eq!(got.0, wanted.0);
        // The CPU that wrote the file may have rounded differently.
        assert!((f32::from_bits(got.1) - f32::from_bits(wanted.1)).abs() < 1e-4);
    }
}

#[test]
fn a_snapshot_of_another_model_or_pipeline_is_refused_and_changes_nothing() {
    let (_turn, device) = (exclusive(), &Device::flex());
    let snapshot = Loop::new(2, 8, device).train(2);
    for (classes, batch, words) in [(3, 8, "shape mismatch"), (2, 4, "batch size 8, not 4")] {
        let mut other = Loop::new(classes, batch, device);
        let before = other.model.verdict();
        assert_says(other.restore(&snapshot).unwrap_err(), words);
        assert_eq!((other.feed.step(), other.model.verdict()), (0, before));
    }
}

#[test]
fn the_newest_sound_snapshot_is_found_and_only_older_ones_are_pruned() {
    let (_turn, folder) = (exclusive(), tempdir().unwrap());
    let snapshots = Snapshots::new(folder.path().join("new")).keep(2);
    assert!(snapshots.latest().unwrap().is_none());
    let mut run = Loop::new(2, 8, &Device::flex());
    let taken: Vec<_> = (0..3).map(|_| run.train(1)).collect();
    let paths: Vec<_> = taken.iter().map(|one| snapshots.save(one).unwrap()).collect();
    assert_eq!(snapshots.steps().unwrap(), [2, 3]);

    fs::write(&paths[2], &fs::read(&paths[2]).unwrap()[..100]).unwrap();
    assert_eq!(snapshots.latest().unwrap().unwrap().step(), 2);
    assert_says(snapshots.at(3).unwrap_err(), "step-000000000003.snapshot is damaged");
    fs::write(&paths[1], "").unwrap();
    assert_says(snapshots.latest().unwrap_err(), "damaged");

    // A run that went back to an earlier step must not prune what it has just saved.
    snapshots.save(&taken[0]).unwrap();
    assert_eq!(snapshots.steps().unwrap(), [1, 2, 3]);
}

#[test]
fn only_the_same_kind_of_optimizer_and_scheduler_resumes() {
    let (_turn, device) = (exclusive(), &Device::flex());
    let optimizers = [
        AdamConfig::new().init(),
        AdamConfig::new().with_amsgrad(true).init(),
        SgdConfig::new().init(),
        SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init(),
        RmsPropConfig::new().with_centered(true).init(),
    ];
    let with_optimizer =
        |at: usize| Loop { optimizer: optimizers[at].clone(), ..Loop::new(2, 8, device) };
    let linear = LinearLrSchedulerConfig::new(0.1, 0.01, 9).init().unwrap();
    let schedulers = [scheduler(), linear, ModuleLrScheduler::new(0.1)];
    let with_scheduler =
        |at: usize| Loop { scheduler: schedulers[at].clone(), ..Loop::new(2, 8, device) };

    let check = |count: usize, make: &dyn Fn(usize) -> Loop, words: &str| {
        for saved in 0..count {
            let snapshot = make(saved).train(3);
            make(saved).restore(&snapshot).unwrap();
            for mut other in (0..count).filter(|&at| at != saved).map(make) {
                let before = other.model.verdict();
                assert_says(other.restore(&snapshot).unwrap_err(), words);
                assert_eq!((other.feed.step(), other.model.verdict()), (0, before));
            }
        }
    };
    check(optimizers.len(), &with_optimizer, "another optimizer");
    check(schedulers.len(), &with_scheduler, "another scheduler");
}

#[test]
fn a_rollback_abandons_later_snapshots_and_another_run_touches_none() {
    let (_turn, folder) = (exclusive(), tempdir().unwrap());
    let (snapshots, mut run) = (Snapshots::new(folder.path()), Loop::new(2, 8, &Device::flex()));
    for _ in 0..3 {
        snapshots.save(&run.train(2)).unwrap();
    }
    run.restore(&snapshots.at(2).unwrap()).unwrap();
    snapshots.save(&run.train(3)).unwrap();
    assert_eq!(snapshots.steps().unwrap(), [2, 5]);
    snapshots.save(&run.train(2)).unwrap();
    assert_eq!(snapshots.steps().unwrap(), [2, 5, 7]);

    let other = Loop::new(2, 4, &Device::flex()).train(8);
    assert_says(snapshots.save(&other).unwrap_err(), "another run, with batch size 8, not 4");
    assert_eq!(snapshots.steps().unwrap(), [2, 5, 7]);
}

#[test]
fn a_snapshot_of_another_float_type_is_refused_and_its_weights_can_be_cast() {
    struct Widen;

    impl ModuleMapper for Widen {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|tensor| tensor.cast(FloatDType::F64))
        }
    }
    let _turn = exclusive();
    let snapshot = Loop::new(2, 8, &Device::flex()).train(2);
    let mut wide = Loop::new(2, 8, &Device::flex());
    wide.model = wide.model.map(&mut Widen);
    assert_says(wide.restore(&snapshot).unwrap_err(), "weights of f32, where this model has f64");
    wide.model.try_load_record(snapshot.model().unwrap().cast_to_module_dtype()).unwrap();
}
