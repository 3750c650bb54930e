//! The diagnosis of a real loader. The slow part sleeps, which a busy machine only lengthens,
//! and the other parts take microseconds.

use std::thread::sleep;
use std::time::Duration;

use feedline_core::{Fingerprint, Result};
use feedline_loader::{Info, Loader, Pipeline, Request, Source, World};
use feedline_monitor::{Bottleneck, Diagnosis, Input, Schedule};

use crate::{Log, step_until};

const SLOW: Duration = Duration::from_millis(10);
const FAST: Duration = Duration::ZERO;

struct Disk {
    delay: Duration,
    info: Info,
}

impl Source for Disk {
    type Sample = u64;

    fn info(&self) -> Info {
        self.info.clone()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<u64>) -> Result<()> {
        out.extend(request.indices().iter().inspect(|_| sleep(self.delay)));
        Ok(())
    }
}

fn info() -> Info {
    Info::new(1000, Fingerprint::new())
}

fn start(disk: Disk, map: Duration, threads: usize) -> Loader<Vec<()>> {
    let pipeline = Pipeline::new(disk).map(move |_, _| sleep(map));
    pipeline.batch(1).threads(threads).start(World::single()).unwrap()
}

/// Trains until a stretch of 20 steps gets one of the `verdicts`, so that a hiccup of the machine
/// costs another stretch and not the test.
fn diagnose(mut loader: Loader<Vec<()>>, train: Duration, verdicts: &[Bottleneck]) -> Diagnosis {
    let probe = loader.probe();
    step_until(|_| {
        let before = probe.usage();
        loader.by_ref().take(20).for_each(|batch| batch.map(|_| sleep(train)).unwrap());
        let diagnosis = probe.usage().since(&before).diagnose();
        println!("{diagnosis}");
        verdicts.contains(&diagnosis.bottleneck()).then_some(diagnosis)
    })
}

#[test]
fn a_slow_source_is_blamed_on_storage() {
    let loader = start(Disk { delay: SLOW, info: info() }, FAST, 2);
    assert_eq!(diagnose(loader, FAST, &[Bottleneck::Storage]).slowest_stage(), Some("read"));
}

#[test]
fn a_slow_sequential_source_is_not_cured_by_threads() {
    let info = info().sequential().with_shuffle(feedline_core::Shuffle::None);
    let loader = start(Disk { delay: SLOW, info }, FAST, 4);
    assert_eq!(diagnose(loader, FAST, &[Bottleneck::Stream]).slowest_stage(), Some("read"));
}

#[test]
fn a_slow_map_is_blamed_on_the_map() {
    let loader = start(Disk { delay: FAST, info: info() }, SLOW, 1);
    let diagnosis = diagnose(loader, FAST, &[Bottleneck::Threads, Bottleneck::Cores]);
    assert_eq!(diagnosis.slowest_stage(), Some("map"));
}

#[test]
fn a_slow_consumer_is_not_blamed_on_the_input() {
    let loader = start(Disk { delay: FAST, info: info() }, SLOW / 10, 2);
    let diagnosis = diagnose(loader, SLOW, &[Bottleneck::Loop]).to_string();
    assert!(diagnosis.ends_with("the input keeps up"), "{diagnosis}");
}

#[test]
fn the_progress_line_names_the_slow_stage() {
    let log = Log::default();
    let mut monitor = log.monitor().progress(Schedule::new().every_steps(10)).build().unwrap();
    let mut loader = start(Disk { delay: FAST, info: info() }, SLOW, 1);
    monitor.watch(loader.probe());
    step_until(|step| {
        loader.next().unwrap().unwrap();
        monitor.step(step).unwrap();
        log.text().contains("% of the time; map is the slowest stage; ").then_some(())
    });
    log.expect(" steps/s; waited for data ");
}
