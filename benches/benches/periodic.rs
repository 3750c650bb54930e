//! What periodic actions cost a loop when nothing is due.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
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
criterion_main!(benches);
