//! Where a loader's time goes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// The stage in which workers read a source.
pub(crate) const READ: &str = "read";
/// The stage in which threads that are not workers wait for a remote source.
pub(crate) const FETCH: &str = "fetch";

#[derive(Debug)]
struct Meter {
    name: &'static str,
    nanos: AtomicU64,
    running: AtomicUsize,
}

#[derive(Debug)]
pub(crate) struct Counters {
    started: Instant,
    threads: usize,
    one_reader: bool,
    meters: Vec<Meter>,
    pub(crate) waited_nanos: AtomicU64,
    pub(crate) steps: AtomicU64,
    pub(crate) samples: AtomicU64,
    pub(crate) filtered: AtomicU64,
    pub(crate) skipped: AtomicU64,
    pub(crate) truncated: AtomicU64,
    pub(crate) split: AtomicU64,
    /// Finished batches that the loop has not taken.
    pub(crate) ready: AtomicUsize,
}

impl Counters {
    pub(crate) fn new(
        threads: usize,
        one_reader: bool,
        stages: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let mut meters: Vec<Meter> = Vec::new();
        for name in stages {
            if meters.iter().all(|meter| meter.name != name) {
                meters.push(Meter { name, nanos: 0.into(), running: 0.into() });
            }
        }
        let [waited_nanos, steps, samples, filtered, skipped, truncated, split] =
            Default::default();
        let (started, ready) = (Instant::now(), 0.into());
        Self {
            started,
            threads,
            one_reader,
            meters,
            waited_nanos,
            steps,
            samples,
            filtered,
            skipped,
            truncated,
            split,
            ready,
        }
    }

    /// Runs `work` as part of stage `name`. Stages are timed a chunk of samples at a time.
    pub(crate) fn time<R>(&self, name: &'static str, work: impl FnOnce() -> R) -> R {
        let Some(meter) = self.meters.iter().find(|meter| meter.name == name) else {
            return work();
        };
        let _span = tracing::info_span!("stage", name).entered();
        meter.running.fetch_add(1, Relaxed);
        let started = Instant::now();
        let result = work();
        meter.nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        meter.running.fetch_sub(1, Relaxed);
        result
    }

    /// The stage that most threads are in.
    pub(crate) fn busiest(&self) -> Option<&'static str> {
        let running = self.meters.iter().map(|meter| (meter.running.load(Relaxed), meter.name));
        running.filter(|&(threads, _)| threads > 0).max().map(|(_, name)| name)
    }
}

/// Reads a loader's counters, from any thread and after the loader is gone.
#[derive(Clone, Debug)]
pub struct Probe(pub(crate) Arc<Counters>);

impl Probe {
    /// The figures since the loader started.
    pub fn stats(&self) -> Stats {
        let counters = &self.0;
        let time = |nanos: &AtomicU64| Duration::from_nanos(nanos.load(Relaxed));
        Stats {
            elapsed: counters.started.elapsed(),
            waited: time(&counters.waited_nanos),
            threads: counters.threads,
            one_reader: counters.one_reader,
            steps: counters.steps.load(Relaxed),
            samples: counters.samples.load(Relaxed),
            filtered: counters.filtered.load(Relaxed),
            skipped: counters.skipped.load(Relaxed),
            truncated: counters.truncated.load(Relaxed),
            split: counters.split.load(Relaxed),
            stages: counters.meters.iter().map(|meter| (meter.name, time(&meter.nanos))).collect(),
        }
    }
}

/// What a loader has done on this rank. The counts are of delivered steps, not prefetched ones.
#[derive(Clone, Debug)]
pub struct Stats {
    elapsed: Duration,
    waited: Duration,
    threads: usize,
    one_reader: bool,
    steps: u64,
    samples: u64,
    filtered: u64,
    skipped: u64,
    truncated: u64,
    split: u64,
    stages: Vec<(&'static str, Duration)>,
}

impl Stats {
    /// The time since the loader started.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The time that the loop was blocked, waiting for a batch.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// The worker threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether one thread does all the reading, since the source is sequential and in storage order.
    pub fn one_reader(&self) -> bool {
        self.one_reader
    }

    /// The steps delivered.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The samples delivered, without padding. A split document counts once.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The samples that a filter dropped.
    pub fn filtered(&self) -> u64 {
        self.filtered
    }

    /// The samples that failed and were skipped.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The documents that were split into several rows.
    pub fn split(&self) -> u64 {
        self.split
    }

    /// The documents that lost their ends to fit a packed row.
    pub fn truncated(&self) -> u64 {
        self.truncated
    }

    /// Each stage's name and busy time, summed over the threads.
    pub fn stages(&self) -> &[(&'static str, Duration)] {
        &self.stages
    }
}
