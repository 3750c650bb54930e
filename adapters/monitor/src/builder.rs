use std::time::Duration;

use feedline_core::periodic::{MonitorState, Progress, Schedule, Time};
use feedline_core::{Error, Result};
use feedline_loader::World;

use crate::clock::Clock;
use crate::monitor::REDRAW_EVERY;
use crate::profile::Runner;
use crate::section::Sections;
use crate::{Barrier, Monitor, Profiles, Record, RunInfo, Terminal, Writer, Writers};

/// The settings of a [`Monitor`].
///
/// By default it has the launcher's rank, so that ranks write files of their own. It reports
/// progress to standard error once a minute, and takes no profiles.
#[derive(derive_more::Debug)]
#[must_use]
#[debug("Builder {{ run: {run:?}, .. }}")]
pub struct Builder {
    run: RunInfo,
    progress: Schedule,
    terminal: Option<Terminal>,
    writers: Vec<Box<dyn Writer>>,
    barrier: Option<Box<dyn Barrier>>,
    profiles: Option<Profiles>,
    state: Option<MonitorState>,
}

impl Monitor {
    /// The default settings, from which to build a monitor.
    pub fn builder() -> Builder {
        // The loader reports invalid launcher variables. Here the rank only names files.
        let world = World::from_env().unwrap_or(World::single());
        Builder {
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
}

impl Builder {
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
        let Self { run, progress, terminal, mut writers, barrier, profiles, state } = self;
        let RunInfo { rank, ranks, .. } = run;
        if rank >= ranks {
            return Err(Error::new(format_args!("there is no rank {rank} of {ranks}")));
        }
        writers.extend(terminal.map(|terminal| Box::new(terminal) as Box<dyn Writer>));
        let writers = Writers::new(writers);
        let mut progress = Progress::new(progress, run.total_steps)?;
        let mut profiles =
            profiles.map(|all| Runner::new(all, run, writers.clone())).transpose()?;
        let sections = barrier.map(Sections::with_barrier).transpose()?.unwrap_or_default();
        let step = run.first_step.unwrap_or(0);
        writers.write(step, Record::Start(run))?;

        let clock = Clock::starting_at(state.as_ref().map_or(Duration::ZERO, MonitorState::time));
        if let Some(state) = &state {
            progress.restore(state);
        } else if run.first_step.is_some() {
            progress.step(step, clock.now())?;
        }
        if let Some(profiles) = &mut profiles {
            profiles.begin(state.as_ref(), step, clock.now())?;
        }
        let next_redraw = clock.now().exact().saturating_add(REDRAW_EVERY);
        Ok(Monitor {
            clock,
            progress,
            sections,
            profiles,
            writers,
            input: None,
            next_redraw,
            step,
            closed: false,
        })
    }
}
