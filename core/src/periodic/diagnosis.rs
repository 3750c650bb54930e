use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::time::Duration;

/// A loop that waits for less than this share of its time would gain little from a faster input.
const NOTICEABLE_WAIT: f64 = 0.05;
/// Workers that are busy for less than this share are held back by something other than work.
const SATURATED: f64 = 0.6;
/// The stage that waits for storage, where more threads than cores still help.
const READ: &str = "read";
/// The stage that waits for a network, on threads that are not workers.
const FETCH: &str = "fetch";
/// The stage that hands batches to a device, on one thread that is not a worker.
const UPLOAD: &str = "upload";

/// Where the time of a loader and of its loop went.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Usage {
    elapsed: Duration,
    waited: Duration,
    threads: usize,
    cores: Option<usize>,
    one_reader: bool,
    stages: Vec<(String, Duration)>,
    metrics: Vec<(String, f64)>,
}

impl Usage {
    /// The figures of a stretch of time of this length.
    pub fn over(elapsed: Duration) -> Self {
        Self { elapsed, ..Self::default() }
    }

    /// How long the loop was blocked on the loader.
    pub fn waited(mut self, waited: Duration) -> Self {
        self.waited = waited;
        self
    }

    /// How many worker threads the loader has.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// How many cores the process may use. If unknown, a spare core is assumed.
    pub fn cores(mut self, cores: usize) -> Self {
        self.cores = Some(cores);
        self
    }

    /// Whether one thread does all the reading, as for a compressed file in storage order.
    pub fn one_reader(mut self, one_reader: bool) -> Self {
        self.one_reader = one_reader;
        self
    }

    /// Adds a stage and its busy time, summed over threads. One named `read` is taken to wait for
    /// storage, one named `fetch` for a network without holding a worker, one named `upload` to run on
    /// a thread of its own, and the others to compute.
    pub fn stage(mut self, name: impl Into<String>, busy: Duration) -> Self {
        self.stages.push((name.into(), busy));
        self
    }

    /// Adds a figure that each report gives as it is, such as the tokens delivered so far.
    pub fn metric(mut self, name: impl Into<String>, value: f64) -> Self {
        self.metrics.push((name.into(), value));
        self
    }

    /// What [`Usage::metric`] was given.
    pub fn metrics(&self) -> impl Iterator<Item = (&str, f64)> {
        self.metrics.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// The part of these cumulative figures that came after `earlier`; or all of them, if one has
    /// gone down, since they are then of a loader that was started anew.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        let shrunk = self.stages.iter().zip(&earlier.stages).any(|(now, then)| now.1 < then.1);
        if shrunk || self.elapsed < earlier.elapsed || self.waited < earlier.waited {
            return later;
        }
        later.elapsed = self.elapsed.saturating_sub(earlier.elapsed);
        later.waited = self.waited.saturating_sub(earlier.waited);
        for ((_, busy), (_, before)) in later.stages.iter_mut().zip(&earlier.stages) {
            *busy = busy.saturating_sub(*before);
        }
        later
    }

    /// Whether the input holds the loop back, and the cure.
    ///
    /// ```
    /// use core::time::Duration;
    /// use feedline_core::periodic::Usage;
    ///
    /// let seconds = Duration::from_secs;
    /// let usage = Usage::over(seconds(100)).waited(seconds(38)).threads(2).cores(16);
    /// let usage = usage.stage("read", seconds(20)).stage("decode", seconds(170));
    /// assert_eq!(
    ///     usage.diagnose().to_string(),
    ///     "waited for data 38% of the time; decode is the slowest stage; add threads"
    /// );
    /// ```
    pub fn diagnose(&self) -> Diagnosis {
        let elapsed = self.elapsed.as_secs_f64();
        let waited = share(self.waited.as_secs_f64(), elapsed);
        let stages = || self.stages.iter().filter(|(_, busy)| !busy.is_zero());
        let seconds = |wanted: &dyn Fn(&str) -> bool| -> f64 {
            stages().filter(|(name, _)| wanted(name)).map(|(_, busy)| busy.as_secs_f64()).sum()
        };
        let saturates = |stage| share(seconds(&|name| name == stage), elapsed) >= SATURATED;
        let busy = seconds(&|name| name != FETCH && name != UPLOAD);
        let busy = share(busy, elapsed * self.threads.max(1) as f64);
        // Many fetches overlap, so their sum says little while the workers have enough to do.
        let slowest = stages().filter(|(name, _)| name != FETCH || busy < SATURATED);
        let slowest =
            slowest.max_by_key(|(name, busy)| (name == UPLOAD && saturates(UPLOAD), busy));
        let slowest = slowest.map(|(name, _)| name.clone());
        let bottleneck = if waited < NOTICEABLE_WAIT {
            Bottleneck::Loop
        } else if saturates(UPLOAD) {
            Bottleneck::Upload
        } else if self.one_reader && saturates(READ) {
            Bottleneck::Stream
        } else if slowest.as_deref() == Some(FETCH) {
            Bottleneck::Network
        } else if busy < SATURATED {
            Bottleneck::IdleWorkers
        } else if slowest.as_deref() == Some(READ) {
            Bottleneck::Storage
        } else if self.cores.is_some_and(|cores| self.threads >= cores) {
            Bottleneck::Cores
        } else {
            Bottleneck::Threads
        };
        Diagnosis { waited, busy, slowest, bottleneck }
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// What limits the run's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bottleneck {
    /// The training loop itself: the input keeps up.
    Loop,
    /// The workers spend most of their time reading.
    Storage,
    /// The workers wait for data that is remote.
    Network,
    /// The source is one stream, and the thread that reads it is busy.
    Stream,
    /// The thread that hands batches to the device is busy.
    Upload,
    /// The workers are busy computing, and there are cores to spare.
    Threads,
    /// The workers are busy computing on every core.
    Cores,
    /// The loop waits although the workers are often outside the stages: it takes batches in
    /// bursts, a few batches are very slow, or each is so cheap that handing it over costs more.
    IdleWorkers,
}

/// Why the loop waits for data, if it does. It prints as one line that ends in the cure.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    waited: f64,
    busy: f64,
    slowest: Option<String>,
    bottleneck: Bottleneck,
}

impl Diagnosis {
    /// The share of its time for which the loop was blocked, from 0 to 1.
    pub fn waited(&self) -> f64 {
        self.waited
    }

    /// The stage that took the most time, if any took some.
    pub fn slowest_stage(&self) -> Option<&str> {
        self.slowest.as_deref()
    }

    /// What limits the run's speed.
    pub fn bottleneck(&self) -> Bottleneck {
        self.bottleneck
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "waited for data {:.0}% of the time; ", 100.0 * self.waited)?;
        if let Some(stage) = self.slowest_stage().filter(|_| self.bottleneck != Bottleneck::Loop) {
            write!(f, "{stage} is the slowest stage; ")?;
        }
        match self.bottleneck {
            Bottleneck::Loop => f.write_str("the input keeps up"),
            Bottleneck::Storage => f.write_str("add threads, or use faster storage"),
            Bottleneck::Network => {
                f.write_str("use the window shuffle, a nearer store or a faster network")
            }
            Bottleneck::Stream => {
                f.write_str("the source is read as one stream, so store it in a form that can seek")
            }
            Bottleneck::Upload => {
                f.write_str("one thread uploads, so send smaller types or move work to a map")
            }
            Bottleneck::Threads => f.write_str("add threads"),
            Bottleneck::Cores => {
                f.write_str("every core is in use, so make it cheaper or add cores")
            }
            Bottleneck::IdleWorkers => {
                write!(
                    f,
                    "the stages keep workers only {:.0}% busy, so prefetch more or use larger batches",
                    100.0 * self.busy
                )
            }
        }
    }
}
