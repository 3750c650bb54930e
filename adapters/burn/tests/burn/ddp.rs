//! burn's own `DistributedDataParallel` strategy, with a mock of the all-reduce that only CUDA has.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use burn::data::dataloader::batcher::Batcher;
use burn::module::{Param, ParamId};
use burn::optim::{GradientsParams, SgdConfig};
use burn::prelude::*;
use burn::tensor::distributed::{DistributedConfig, DistributedContext, ReduceOperation};
use burn::train::{
    ExecutionStrategy, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};
use feedline::{Error, Example, Memory, Pipeline, World};
use feedline_burn::Feed;
use tempfile::tempdir;

use crate::assert_says;
use crate::model::{exclusive, scheduler};

const DEVICES: usize = 4;
const BATCH: usize = 8;

/// As burn's `DistributedSyncServer`, it holds each worker in its backward pass until all have come.
#[derive(Default)]
struct AllReduce {
    /// Each worker's rows, in the order of their arrival.
    arrived: Mutex<Vec<Vec<i32>>>,
    changed: Condvar,
}

impl AllReduce {
    fn wait(&self, rows: Vec<i32>) {
        let mut arrived = self.arrived.lock().unwrap();
        arrived.push(rows);
        let all = arrived.len().next_multiple_of(DEVICES);
        self.changed.notify_all();
        let limit = Duration::from_secs(60);
        let waited = self.changed.wait_timeout_while(arrived, limit, |it| it.len() < all).unwrap();
        assert!(!waited.1.timed_out(), "a worker was left waiting in the all-reduce");
    }
}

struct Rows(Vec<i32>, Arc<AllReduce>);

struct ToRows(Arc<AllReduce>);

impl Batcher<i32, Rows> for ToRows {
    fn batch(&self, items: Vec<i32>, _: &Device) -> Rows {
        Rows(items, Arc::clone(&self.0))
    }
}

/// It has no float parameter, since burn refuses to mark one as distributed on the CPU.
#[derive(Module, Debug)]
struct Model {
    constant: Param<Tensor<1, Int>>,
}

impl TrainStep for Model {
    type Input = Rows;
    type Output = ();

    fn step(&self, Rows(rows, all_reduce): Rows) -> TrainOutput<()> {
        all_reduce.wait(rows);
        TrainOutput { grads: GradientsParams::new(), item: () }
    }
}

impl InferenceStep for Model {
    type Input = Rows;
    type Output = ();

    fn step(&self, _: Rows) {}
}

fn numbers(count: i32) -> Pipeline<i32> {
    Pipeline::new(Memory::new((0..count).collect())).seed(7)
}

/// Trains for three epochs. Gives the sorted rows of each step, and the error.
fn train(feed: impl FnOnce(ToRows) -> Feed<Rows>) -> (Vec<Vec<i32>>, Option<String>) {
    let (_turn, folder, all_reduce) = (exclusive(), tempdir().unwrap(), Arc::default());
    let train = Arc::new(feed(ToRows(Arc::clone(&all_reduce))));
    let valid = Feed::batcher(numbers(8), BATCH, ToRows(Arc::default()), |it| it.eval());
    // A context of no devices starts no server.
    let config = DistributedConfig { all_reduce_op: ReduceOperation::Mean };
    let strategy = ExecutionStrategy::DistributedDataParallel {
        devices: vec![Device::flex(); DEVICES],
        context: DistributedContext::init(Vec::new(), config),
    };
    let zero = Tensor::zeros([1], &Device::flex().autodiff());
    let model = Model { constant: Param::initialized(ParamId::new(), zero) };
    let result = SupervisedTraining::new(folder.path(), train, Arc::new(valid))
        .with_application_logger(None)
        .with_training_strategy(strategy.into())
        .num_epochs(3)
        .launch(Learner::new(model, SgdConfig::new().init(), scheduler()));
    let arrived = all_reduce.arrived.lock().unwrap();
    let steps = arrived.chunks(DEVICES).map(|step| sorted(step.concat())).collect();
    (steps, result.error.map(|error| error.to_string()))
}

fn sorted(mut rows: Vec<i32>) -> Vec<i32> {
    rows.sort_unstable();
    rows
}

fn wanted(count: i32, steps: usize) -> Vec<Vec<i32>> {
    let loader = numbers(count).batch(BATCH).start(World::single()).unwrap();
    loader.take(steps).map(|batch| sorted(batch.unwrap().into_data())).collect()
}

#[test]
fn the_workers_together_train_on_the_global_batches() {
    let trained = train(|batcher| Feed::batcher(numbers(33), BATCH, batcher, |it| it));
    assert_eq!(trained, (wanted(33, 13), None));
}

#[test]
fn an_error_on_one_worker_ends_all_at_that_step() {
    // In the first step, within an epoch, and in the first step of the next.
    for step in [0, 2, 4] {
        let wanted = wanted(64, step + 1);
        let (before, broken) = (&wanted[..step], wanted[step][0]);
        let read = move |n: i32| if n == broken { Err(Error::new("unreadable")) } else { Ok(n) };

        let samples = numbers(64).try_map(move |n, _| read(n));
        let batched = train(|it| Feed::batcher(samples, BATCH, it, |it| it).steps_per_epoch(4));
        let uploaded = train(|ToRows(all_reduce)| {
            let batches = numbers(64).map(|n, _| Example::new().with("n", n)).batch_arrays(BATCH);
            let feed = Feed::arrays(batches, move |batch| {
                let rows = batch.host().array("n")?.values::<i32>()?.iter().map(|&n| read(n));
                Ok(Rows(rows.collect::<Result<_, _>>()?, Arc::clone(&all_reduce)))
            });
            feed.steps_per_epoch(4)
        });
        for (steps, error) in [batched, uploaded] {
            assert_eq!(steps, before);
            assert_says(error.unwrap(), "unreadable");
        }
    }
}

#[test]
fn an_error_that_a_retry_would_not_meet_ends_all_at_the_start_of_a_pass() {
    let reads = AtomicUsize::new(0);
    let flaky = numbers(16).try_map(move |n, _| {
        let fails = n == 7 && reads.fetch_add(1, Ordering::Relaxed) == 1;
        if fails { Err(Error::new("unreadable")) } else { Ok(n) }
    });
    let (steps, error) = train(|batcher| Feed::batcher(flaky, BATCH, batcher, |it| it.eval()));
    assert_eq!(steps, [Vec::from_iter(0..8), Vec::from_iter(8..16)]);
    assert_says(error.unwrap(), "unreadable");
}

#[test]
fn a_last_batch_that_leaves_a_worker_no_sample_ends_all() {
    let (steps, error) = train(|it| Feed::batcher(numbers(9), BATCH, it, |it| it.eval()));
    assert_eq!(steps.len(), 1);
    assert_says(error.unwrap(), "step 1 leaves a device with no sample");
}
