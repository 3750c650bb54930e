//! The budget in bytes for all that a rank holds ahead of its loop.

mod common;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use common::{Numbers, failure, global};
use feedline_core::{Fingerprint, Result, SampleId, Shuffle};
use feedline_loader::{
    Array, Batches, DType, Example, Info, Mix, Pipeline, Request, Source, World,
};

const SAMPLES: u64 = 20_000;
const SAMPLE_BYTES: u64 = 1000;
const BLOCK: u64 = 25;
const WINDOW_BYTES: u64 = 8 * BLOCK * SAMPLE_BYTES;
const LANES: u64 = 8;
const BATCH: u64 = 16;

#[derive(Default)]
struct Meter {
    alive: AtomicU64,
    peak: AtomicU64,
    read: AtomicU64,
    requests: AtomicU64,
}

/// A sample that counts as `SAMPLE_BYTES` for as long as it lives.
struct Held(Arc<Meter>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.alive.fetch_sub(SAMPLE_BYTES, SeqCst);
    }
}

struct Metered(Info, Arc<Meter>);

impl Source for Metered {
    type Sample = Held;

    fn info(&self) -> Info {
        self.0.clone()
    }

    fn read(&self, request: &mut Request, out: &mut Vec<Held>) -> Result<()> {
        let (meter, count) = (&self.1, request.indices().len() as u64);
        let before = meter.alive.fetch_add(count * SAMPLE_BYTES, SeqCst);
        meter.peak.fetch_max(before + count * SAMPLE_BYTES, SeqCst);
        meter.read.fetch_add(count, SeqCst);
        meter.requests.fetch_add(1, SeqCst);
        out.extend((0..count).map(|_| Held(Arc::clone(meter))));
        Ok(())
    }
}

fn local() -> Info {
    Info::new(SAMPLES, Fingerprint::new()).with_bytes(SAMPLES * SAMPLE_BYTES)
}

/// A mix of these sources, with a map and one meter for all of them.
fn batches(sources: &[Info], shuffle: Shuffle) -> (Batches<Vec<Held>>, Arc<Meter>) {
    let (meter, mut mix) = (Arc::new(Meter::default()), Mix::new());
    for (number, info) in sources.iter().enumerate() {
        let open = || Ok(Pipeline::new(Metered(info.clone(), Arc::clone(&meter))));
        mix = mix.source(number.to_string(), 1.0 + number as f64, open);
    }
    let pipeline = mix.open().unwrap().shuffle(shuffle).block(BLOCK).map(|held, _| held);
    (pipeline.batch(BATCH as usize).lanes(LANES as usize).prefetch(1000).steps(400), meter)
}

/// The samples of a run whose loop is slow at times, so that the loader gets as far ahead as it may.
fn slow_run<B: Default + Send + 'static>(batches: &Batches<B>) -> Vec<SampleId> {
    let mut ids = Vec::new();
    for batch in batches.start(World::single()).unwrap() {
        let batch = batch.unwrap();
        ids.extend(batch.ids());
        if batch.step() % 100 == 0 {
            sleep(Duration::from_millis(10));
        }
    }
    ids
}

#[test]
fn all_lanes_and_sources_share_one_budget_which_changes_no_batch() {
    let remote = local().remote();
    for (sources, shuffle) in [
        (vec![remote.clone()], Shuffle::Window),
        (vec![remote.clone()], Shuffle::Full),
        (vec![remote.clone(), local(), remote.clone()], Shuffle::Window),
        (vec![remote.clone(), remote], Shuffle::Full),
        (vec![local()], Shuffle::Full),
        (vec![local(), local()], Shuffle::Full),
    ] {
        let expected = slow_run(&batches(&sources, shuffle).0);
        for budget in [500_000, 2_500_000] {
            let (batches, meter) = batches(&sources, shuffle);
            assert!(slow_run(&batches.read_ahead(budget)) == expected);
            // The loop holds one batch itself.
            let held_ahead = meter.peak.load(SeqCst) - BATCH * SAMPLE_BYTES;
            assert!(held_ahead <= budget, "{held_ahead} of {budget}: {shuffle:?} {sources:?}");
        }
    }
}

#[test]
fn with_no_budget_a_rank_holds_a_few_steps_and_a_window_of_compressed_data_in_each_lane() {
    // The loop's batch, two more with their recycled buffers, and in each lane a step's samples
    // and the next two.
    let steps = (6 * BATCH + 2 * LANES) * SAMPLE_BYTES;
    for (info, floor) in [
        (local().remote(), steps),
        (local().remote().sequential(), steps + LANES * WINDOW_BYTES),
        (local().sequential(), steps + LANES * WINDOW_BYTES),
    ] {
        let (batches, meter) = batches(&[info], Shuffle::Window);
        let ids = slow_run(&batches.clone().read_ahead(0));
        assert!(meter.peak.load(SeqCst) <= floor, "{:?} of {floor}", meter.peak);
        assert!(ids == slow_run(&batches));
    }
}

#[test]
fn a_window_is_one_request_if_it_fits_and_each_sample_is_read_once_if_not() {
    let windows = SAMPLES.div_ceil(LANES * 8 * BLOCK) * LANES;
    for (budget, fits) in [(LANES * WINDOW_BYTES * 3 / 2, true), (LANES * WINDOW_BYTES, false)] {
        let (batches, meter) = batches(&[local().remote()], Shuffle::Window);
        slow_run(&batches.steps(SAMPLES).epochs(1).read_ahead(budget));
        assert_eq!(meter.read.load(SeqCst), SAMPLES);
        assert_eq!(meter.requests.load(SeqCst) == windows, fits);
    }
}

#[test]
fn a_bad_sample_ends_the_run_at_the_same_step_with_any_budget() {
    let source = Numbers::new(900).remote(true).unreadable(417);
    let batches = Pipeline::new(source).shuffle(Shuffle::Window).batch(6).lanes(3).epochs(1);
    let good_steps = |batches: &Batches<Vec<u64>>| {
        assert!(failure(batches).contains("sample 417: "));
        batches.start(World::single()).unwrap().take_while(Result::is_ok).count() as u64
    };
    let steps = good_steps(&batches);
    for budget in [0, 10_000_000] {
        let small = batches.clone().read_ahead(budget);
        assert_eq!(good_steps(&small), steps);
        assert_eq!(global(&small.steps(steps), 1), global(&batches.clone().steps(steps), 1));
    }
}

#[test]
fn arrays_count_at_their_real_size() {
    let source = Numbers::new(1000);
    let read = Arc::clone(&source.read);
    let decode = |_, _: &mut _| Example::new().with("pixels", Array::zeros(DType::U8, &[1 << 20]));
    let batches = Pipeline::new(source).map(decode).batch_arrays(1).read_ahead(4 << 20);
    let mut loader = batches.start(World::single()).unwrap();
    loader.by_ref().take(5).for_each(|batch| drop(batch.unwrap()));
    sleep(Duration::from_millis(20));
    assert!(read.load(SeqCst) <= 5 + 3, "{read:?}");
}
