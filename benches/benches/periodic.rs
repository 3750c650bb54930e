//! What periodic actions cost a loop when nothing is due. With the argument `counters`: what
//! counters and a monitor cost a loader while no profile runs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group};
use feedline::{Batches, Memory, Pipeline, World};
use feedline_monitor::{Builder, Monitor, Periodic, ProfilePlan, Profiles, Schedule};

const CALLS: u64 = 1000;
const NEVER: u64 = 1 << 60;

/// Both the step and the clock must be checked on every call.
fn schedule() -> Schedule {
    Schedule::new().every_steps(NEVER).every(Duration::from_secs(3600))
}

fn settings() -> Builder {
    Monitor::builder().terminal(None).total_steps(NEVER).progress(schedule())
}

fn profiling(folder: &tempfile::TempDir) -> Monitor {
    let profiles = Profiles::new(folder.path()).plan(ProfilePlan::new().first_step(NEVER));
    settings().profiles(profiles).build().unwrap()
}

fn time_calls(criterion: &mut Criterion, name: &str, mut call: impl FnMut(u64)) {
    let mut steps = 1..;
    criterion.benchmark_group("idle").throughput(Throughput::Elements(CALLS)).bench_function(
        name,
        |bencher| {
            bencher.iter(|| {
                steps.by_ref().take(CALLS as usize).for_each(|step| call(black_box(step)))
            });
        },
    );
}

fn idle(criterion: &mut Criterion) {
    let mut callback = Periodic::new(schedule()).unwrap();
    time_calls(criterion, "callback", |step| {
        assert!(callback.step(step, || ()).unwrap().is_none())
    });
    let mut monitor = settings().build().unwrap();
    time_calls(criterion, "progress", |step| monitor.step(step).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let mut monitor = profiling(&folder);
    time_calls(criterion, "progress and profile", |step| monitor.step(step).unwrap());
    time_calls(criterion, "section", |_| drop(monitor.section("train")));
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = idle
}

const SAMPLES: u64 = 300_000;
const ROUNDS: usize = 21;

/// About the cheapest work there is, where counters weigh most: 1 KB samples, copied and summed.
fn epoch(batch: usize) -> Batches<Vec<u64>> {
    let samples = Memory::new((0..SAMPLES).map(|index| vec![index; 128]).collect());
    let sums = Pipeline::new(samples).map(|words, _| words.iter().sum());
    sums.batch(batch).steps(SAMPLES / batch as u64)
}

fn run(batches: &Batches<Vec<u64>>, mut monitor: Option<Monitor>) {
    let loader = batches.start(World::single()).unwrap();
    monitor.iter_mut().for_each(|monitor| monitor.watch(loader.probe()));
    for batch in loader {
        let step = black_box(batch.unwrap()).step() + 1;
        monitor.iter_mut().for_each(|monitor| monitor.step(step).unwrap());
    }
}

fn median_seconds(mut job: impl FnMut()) -> f64 {
    let mut times = [(); ROUNDS].map(|()| {
        let started = Instant::now();
        job();
        started.elapsed()
    });
    times.sort();
    times[ROUNDS / 2].as_secs_f64()
}

/// The counters cannot be turned off, and their cost is less than the noise between two runs. So
/// this counts how often they are touched, from a trace, and charges each time as much as a timed
/// section, which does the same work and takes a lock as well.
fn counters() {
    let folder = tempfile::tempdir().unwrap();
    let monitor = profiling(&folder);
    let sections = || (0..100 * CALLS).for_each(|_| drop(monitor.section("read")));
    let each = median_seconds(sections) / (100 * CALLS) as f64;
    println!("a timed section: {:.0} ns", each * 1e9);
    for batch in [32, 256, 2048] {
        let batches = epoch(batch);
        let seconds = median_seconds(|| run(&batches, Some(profiling(&folder))));
        let plan = ProfilePlan::new().first_step(0).min_steps(NEVER);
        run(
            &batches,
            Some(settings().profiles(Profiles::new(folder.path()).plan(plan)).build().unwrap()),
        );
        let trace = std::fs::read_to_string(folder.path().join("step-000000/rank-0.json")).unwrap();
        let timed = trace.matches(r#""ph":"X""#).count() as f64;
        let steps = (SAMPLES / batch as u64) as f64;
        let threads = std::thread::available_parallelism().unwrap().get() as f64;
        // The call of `step` and the queue's two disabled events are charged as one more section.
        let share = (timed + steps) * each / (seconds * threads);
        println!(
            "batch {batch}: {:.1} M samples/s, {:.1} timed spans a step, about {:.2}% of the cores' time",
            SAMPLES as f64 / seconds / 1e6,
            timed / steps,
            100.0 * share
        );
    }
}

fn main() {
    if std::env::args().any(|word| word == "counters") { counters() } else { benches() }
}
