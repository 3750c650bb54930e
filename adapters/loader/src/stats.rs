//! Where a loader's time goes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use antidote::Mutex;

/// The name of the stage that reads a source. Threads that are not workers fetch a remote one.
pub(crate) fn read_stage(remote: bool) -> &'static str {
    if remote { "fetch" } else { "read" }
}

#[derive(Debug)]
struct Meter {
    name: &'static str,
    nanos: AtomicU64,
    running: AtomicUsize,
}

/// What the loop has taken, and how long it has waited.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) waited: Duration,
    pub(crate) steps: u64,
    pub(crate) samples: u64,
    pub(crate) filtered: u64,
    pub(crate) skipped: u64,
    pub(crate) truncated: u64,
    pub(crate) split: u64,
    /// The tokens from each slot, and the room for tokens in all rows.
    pub(crate) tokens: Vec<u64>,
    pub(crate) cells: u64,
    pub(crate) finished: bool,
}

#[derive(Debug)]
pub(crate) struct Counters {
    started: Instant,
    threads: usize,
    one_reader: bool,
    meters: Vec<Meter>,
    /// The name of each slot's source.
    names: Arc<[Option<String>]>,
    pub(crate) totals: Mutex<Totals>,
    /// Finished batches that the loop has not taken.
    pub(crate) ready: AtomicUsize,
}

impl Counters {
    pub(crate) fn new(
        threads: usize,
        one_reader: bool,
        names: Arc<[Option<String>]>,
        stages: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let mut meters: Vec<Meter> = Vec::new();
        for name in stages {
            if meters.iter().all(|meter| meter.name != name) {
                meters.push(Meter { name, nanos: 0.into(), running: 0.into() });
            }
        }
        let started = Instant::now();
        Self {
            started,
            threads,
            one_reader,
            meters,
            names,
            totals: Mutex::default(),
            ready: 0.into(),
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
        let stage = |meter: &Meter| (meter.name, Duration::from_nanos(meter.nanos.load(Relaxed)));
        Stats {
            elapsed: counters.started.elapsed(),
            threads: counters.threads,
            one_reader: counters.one_reader,
            totals: counters.totals.lock().clone(),
            names: Arc::clone(&counters.names),
            stages: counters.meters.iter().map(stage).collect(),
        }
    }
}

/// What a loader has done on this rank. The counts are of delivered steps, not prefetched ones.
#[derive(Clone, Debug)]
pub struct Stats {
    elapsed: Duration,
    threads: usize,
    one_reader: bool,
    totals: Totals,
    names: Arc<[Option<String>]>,
    stages: Vec<(&'static str, Duration)>,
}

impl Stats {
    /// The time since the loader started.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The time that the loop was blocked, waiting for a batch.
    pub fn waited(&self) -> Duration {
        self.totals.waited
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
        self.totals.steps
    }

    /// The samples delivered, without padding. A split document counts once.
    pub fn samples(&self) -> u64 {
        self.totals.samples
    }

    /// The samples that a filter dropped.
    pub fn filtered(&self) -> u64 {
        self.totals.filtered
    }

    /// The samples that failed and were skipped.
    pub fn skipped(&self) -> u64 {
        self.totals.skipped
    }

    /// The documents that were split into several rows.
    pub fn split(&self) -> u64 {
        self.totals.split
    }

    /// The documents that lost their ends to fit a packed row.
    pub fn truncated(&self) -> u64 {
        self.totals.truncated
    }

    /// Each source's name in its mix, and the tokens delivered from it. Empty unless rows are of tokens.
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = (Option<&str>, u64)> + Clone {
        self.names.iter().map(Option::as_deref).zip(self.totals.tokens.iter().copied())
    }

    /// The share of the delivered rows' cells that held no token, if rows are of tokens.
    pub fn padding(&self) -> Option<f64> {
        let Totals { tokens, cells, .. } = &self.totals;
        (*cells > 0).then(|| 1.0 - tokens.iter().sum::<u64>() as f64 / *cells as f64)
    }

    /// Whether the loader has come to the end of its run, with no error and no stop.
    pub fn finished(&self) -> bool {
        self.totals.finished
    }

    /// Each stage's name and busy time, summed over the threads.
    pub fn stages(&self) -> &[(&'static str, Duration)] {
        &self.stages
    }
}
