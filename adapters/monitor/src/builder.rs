use std::fmt;
use std::time::Duration;

use feedline_core::periodic::{MonitorState, Schedule};
use feedline_core::{Error, Result};
use feedline_loader::World;

use crate::{Barrier, Monitor, Profiles, RunInfo, Terminal, Writer};

/// The settings of a [`Monitor`].
///
/// By default it has the launcher's rank, so that ranks write files of their own. It reports
/// progress to standard error once a minute, and takes no profiles.
#[must_use]
pub struct Builder {
    pub(crate) run: RunInfo,
    pub(crate) progress: Schedule,
    pub(crate) terminal: Option<Terminal>,
    pub(crate) writers: Vec<Box<dyn Writer>>,
    pub(crate) barrier: Option<Box<dyn Barrier>>,
    pub(crate) profiles: Option<Profiles>,
    pub(crate) state: Option<MonitorState>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        // A loader reports variables that make no sense. Here they only name files.
        let world = World::from_env().unwrap_or(World::single());
        Self {
            run: RunInfo {
                rank: world.rank(),
                ranks: world.ranks(),
                first_step: None,
                total_steps: None,
            },
            progress: Schedule::new().every(Duration::from_secs(60)),
            terminal: Some(Terminal::stderr()),
            writers: Vec::new(),
            barrier: None,
            profiles: None,
            state: None,
        }
    }

    /// This process's rank, and the number of ranks.
    pub fn world(mut self, world: &World) -> Self {
        (self.run.rank, self.run.ranks) = (world.rank(), world.ranks());
        self
    }

    /// The last step. It gives the percentage and the time left, and is always reported.
    pub fn total_steps(mut self, steps: impl Into<Option<u64>>) -> Self {
        self.run.total_steps = steps.into();
        self
    }

    /// How many steps have already finished: 0, or the step of the checkpoint resumed.
    ///
    /// The rate is then measured from when the monitor is built. Otherwise it is measured from
    /// the first call of [`Monitor::step`], which leaves out a first step's warm-up.
    pub fn first_step(mut self, step: u64) -> Self {
        self.run.first_step = Some(step);
        self
    }

    /// When to report progress.
    pub fn progress(mut self, schedule: Schedule) -> Self {
        self.progress = schedule;
        self
    }

    /// Replaces the writer to standard error, or with `None` removes it.
    pub fn terminal(mut self, terminal: impl Into<Option<Terminal>>) -> Self {
        self.terminal = terminal.into();
        self
    }

    /// Adds a writer.
    pub fn writer(mut self, writer: impl Writer + 'static) -> Self {
        self.writers.push(Box::new(writer));
        self
    }

    /// Makes [`Monitor::section`] time the device's work.
    pub fn barrier(mut self, barrier: impl Barrier + 'static) -> Self {
        self.barrier = Some(Box::new(barrier));
        self
    }

    /// Takes profiles.
    pub fn profiles(mut self, profiles: Profiles) -> Self {
        self.profiles = Some(profiles);
        self
    }

    /// Goes on from [`Monitor::state`]: the schedules, the uptime, the note and the sections.
    pub fn resume(mut self, state: &MonitorState) -> Self {
        self.state = Some(state.clone());
        self
    }

    /// Checks the settings, opens the writers' files and starts the clock.
    pub fn build(self) -> Result<Monitor> {
        let RunInfo { rank, ranks, .. } = self.run;
        if rank >= ranks {
            return Err(Error::new(format_args!("there is no rank {rank} of {ranks}")));
        }
        Monitor::start(self)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("run", &self.run).finish_non_exhaustive()
    }
}
