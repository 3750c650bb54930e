//! Which ranks profile, when, and with what.

mod request;
mod runner;

use std::path::{Path, PathBuf};
use std::time::Duration;

use feedline_core::Result;
use feedline_core::periodic::ProfilePlan;
pub use request::Request;
pub(crate) use runner::Runner;

/// One profile on one rank.
#[derive(Clone, Debug)]
pub struct Capture {
    folder: PathBuf,
    rank: usize,
}

impl Capture {
    /// Rank `rank`'s part of the profile whose files go in `folder`.
    pub fn new(folder: impl Into<PathBuf>, rank: usize) -> Self {
        Self { folder: folder.into(), rank }
    }

    /// The folder for this profile's files. It exists, and all ranks share it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The rank, which belongs in the name of any file written.
    pub fn rank(&self) -> usize {
        self.rank
    }
}

/// Something that records a stretch of the run. Its errors are warnings, and training goes on.
pub trait Profiler: Send {
    /// Starts recording.
    fn start(&mut self, capture: &Capture) -> Result<()>;

    /// Stops recording, and returns the path of what it wrote. Called only if `start` succeeded.
    fn stop(&mut self, capture: &Capture) -> Result<PathBuf>;
}

#[derive(Debug)]
enum Starter {
    EachRank(ProfilePlan),
    RankZero(ProfilePlan),
    Nobody,
}

/// How a [`Monitor`](crate::Monitor) takes profiles.
///
/// Each profile gets a subfolder with one Chrome trace a rank. If several ranks share the folder,
/// the last to finish adds `merged.json`. A [`Request`] in the folder starts a profile on demand.
///
/// A trace holds every thread's `tracing` spans and events. A span is called by its field `name`, if
/// it has one, and an event's field `counter.x` is drawn as the graph `x`. Unless
/// [`trace_layer`](crate::trace_layer) has been called, the monitor installs the global subscriber.
#[derive(derive_more::Debug)]
#[must_use]
#[debug("Profiles {{ folder: {folder:?}, .. }}")]
pub struct Profiles {
    folder: PathBuf,
    starter: Starter,
    ranks: Option<Vec<usize>>,
    profilers: Vec<Box<dyn Profiler>>,
    poll_every: Duration,
}

impl Profiles {
    /// Profiles every rank into `folder`, on the default [`ProfilePlan`].
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            starter: Starter::EachRank(ProfilePlan::new()),
            ranks: None,
            profilers: Vec::new(),
            poll_every: Duration::from_millis(500),
        }
    }

    /// Each rank follows `plan` by itself. Starts by step line up exactly; starts by the clock
    /// may fall on different steps, and are then separate profiles.
    pub fn plan(mut self, plan: ProfilePlan) -> Self {
        self.starter = Starter::EachRank(plan);
        self
    }

    /// Instead, rank 0 follows `plan` and sends a [`Request`] for its duration, so that the ranks
    /// start together even when the clock decides.
    pub fn all_hosts(mut self, plan: ProfilePlan) -> Self {
        self.starter = Starter::RankZero(plan);
        self
    }

    /// Instead, nothing is profiled but on request.
    pub fn on_demand_only(mut self) -> Self {
        self.starter = Starter::Nobody;
        self
    }

    /// Profiles only these ranks, unless a request names others.
    pub fn ranks(mut self, ranks: impl IntoIterator<Item = usize>) -> Self {
        self.ranks = Some(ranks.into_iter().collect());
        self
    }

    /// Runs another profiler, such as a device's, beside the built-in one.
    pub fn profiler(mut self, profiler: impl Profiler + 'static) -> Self {
        self.profilers.push(Box::new(profiler));
        self
    }

    /// How often to look for a request. The default is twice a second.
    pub fn poll_every(mut self, period: Duration) -> Self {
        self.poll_every = period;
        self
    }
}
