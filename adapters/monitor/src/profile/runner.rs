//! Starts and stops the profilers of one rank.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use feedline_core::periodic::{
    AllHostsTrigger, MonitorState, ProfileAction, ProfilePlan, ProfileTrigger, Time,
};
use feedline_core::{Error, Result};
use feedline_storage::file::create_folder;

use super::request::{Inbox, Request};
use super::{Capture, Profiler, Profiles, Starter};
use crate::callback::Job;
use crate::trace::{ChromeTrace, MERGED, trace_of};
use crate::{RunInfo, Writers, merge_traces};

enum Trigger {
    Own(ProfileTrigger),
    AllHosts(AllHostsTrigger),
    None,
}

struct Running {
    capture: Capture,
    step: u64,
    /// When a requested profile ends. A planned profile is ended by its trigger instead.
    until: Option<Duration>,
    ranks: Vec<usize>,
    /// For each profiler, whether it started.
    started: Vec<bool>,
}

pub(crate) struct Runner {
    folder: PathBuf,
    run: RunInfo,
    chosen: Vec<usize>,
    plan: ProfilePlan,
    trigger: Trigger,
    profilers: Vec<Box<dyn Profiler>>,
    writers: Writers,
    inbox: Inbox,
    poll_every: Duration,
    /// When to look for a request next, or to end a requested profile.
    next_poll: Duration,
    running: Option<Running>,
    merge: Option<Job<()>>,
    /// The plan's first step, until a profile is tried.
    first_planned: Option<u64>,
}

impl Runner {
    pub(crate) fn new(profiles: Profiles, run: RunInfo, writers: Writers) -> Result<Self> {
        let Profiles { folder, starter, ranks, mut profilers, poll_every } = profiles;
        let chosen = ranks.unwrap_or_else(|| (0..run.ranks).collect());
        check_ranks(&chosen, run)?;
        let (trigger, plan) = match starter {
            Starter::EachRank(plan) => {
                let trigger = Trigger::Own(ProfileTrigger::new(&plan)?);
                (if chosen.contains(&run.rank) { trigger } else { Trigger::None }, plan)
            }
            Starter::RankZero(plan) => {
                let trigger = Trigger::AllHosts(AllHostsTrigger::new(&plan)?);
                (if run.rank == 0 { trigger } else { Trigger::None }, plan)
            }
            Starter::Nobody => (Trigger::None, ProfilePlan::new()),
        };
        profilers.insert(0, Box::new(ChromeTrace::new()));
        Ok(Self {
            first_planned: if let Trigger::Own(own) = &trigger {
                Some(own.first_step())
            } else {
                None
            },
            inbox: Inbox::new(&folder),
            next_poll: Duration::ZERO,
            running: None,
            merge: None,
            folder,
            run,
            chosen,
            plan,
            trigger,
            profilers,
            writers,
            poll_every,
        })
    }

    /// Restores a saved state, or else starts a profile planned for this process's first step.
    pub(crate) fn begin(
        &mut self,
        state: Option<&MonitorState>,
        step: u64,
        now: impl Time,
    ) -> Result<()> {
        let Some(state) = state else {
            return if self.first_planned == Some(step) { self.step(step, now) } else { Ok(()) };
        };
        self.first_planned = None;
        match &mut self.trigger {
            Trigger::Own(trigger) => trigger.restore(state),
            Trigger::AllHosts(trigger) => trigger.restore(state),
            Trigger::None => {}
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn step(&mut self, step: u64, now: impl Time) -> Result<()> {
        match &mut self.trigger {
            Trigger::Own(trigger) => {
                if let Some(action) = trigger.step(step, now)? {
                    self.act(action, step)?;
                }
            }
            Trigger::AllHosts(trigger) => {
                if let Some(duration) = trigger.step(step, now)? {
                    self.request_from_all(duration, step, now.exact())?;
                }
            }
            Trigger::None => {}
        }
        if now.is_past(self.next_poll) { self.serve_requests(step, now.exact()) } else { Ok(()) }
    }

    fn act(&mut self, action: ProfileAction, step: u64) -> Result<()> {
        let requested = self.running.as_ref().is_some_and(|running| running.until.is_some());
        match (action, requested) {
            (ProfileAction::Start, false) => {
                self.start(&format!("step-{step:06}"), step, None, self.chosen.clone())
            }
            (ProfileAction::Start, true) => {
                self.writers.warn(step, "a planned profile is skipped: a requested one is running")
            }
            (ProfileAction::Stop { .. }, false) => self.stop(),
            _ => Ok(()),
        }
    }

    fn request_from_all(&mut self, duration: Duration, step: u64, now: Duration) -> Result<()> {
        match Request::new().duration(duration).send(&self.folder) {
            Ok(()) => self.serve_requests(step, now),
            Err(error) => self.warn_of_start(step, error),
        }
    }

    /// Ends a requested profile whose time is up, or looks for a new request.
    fn serve_requests(&mut self, step: u64, now: Duration) -> Result<()> {
        self.next_poll = now.saturating_add(self.poll_every);
        match self.running.as_ref().map(|running| running.until) {
            Some(Some(until)) if now >= until => return self.stop(),
            Some(until) => {
                self.next_poll = until.unwrap_or(self.next_poll);
                return Ok(());
            }
            None => {}
        }
        let (name, request) = match self.inbox.poll() {
            Some(Ok(request)) => request,
            Some(Err(error)) => return self.warn_of_start(step, error),
            None => return Ok(()),
        };
        let ranks = request.ranks.unwrap_or_else(|| self.chosen.clone());
        if let Err(error) = check_ranks(&ranks, self.run) {
            return self.warn_of_start(step, error);
        }
        if !ranks.contains(&self.run.rank) {
            return Ok(());
        }
        let until = now.saturating_add(request.duration);
        self.next_poll = self.next_poll.min(until);
        self.start(&name, step, Some(until), ranks)
    }

    fn start(
        &mut self,
        name: &str,
        step: u64,
        until: Option<Duration>,
        ranks: Vec<usize>,
    ) -> Result<()> {
        self.first_planned = None;
        let capture = Capture::new(self.folder.join(name), self.run.rank);
        if let Err(error) = create_folder(capture.folder()) {
            return self.warn_of_start(step, error);
        }
        // An earlier run's trace of this step must not be merged with this run's.
        for stale in [trace_of(capture.folder(), self.run.rank), capture.folder().join(MERGED)] {
            let _ = fs::remove_file(stale);
        }
        let outcomes: Vec<_> = self.profilers.iter_mut().map(|one| one.start(&capture)).collect();
        let started = outcomes.iter().map(Result::is_ok).collect();
        self.running = Some(Running { capture, step, until, ranks, started });
        let mut errors = outcomes.into_iter().filter_map(Result::err);
        errors.try_for_each(|error| self.warn_of_start(step, error))
    }

    fn warn_of_start(&self, step: u64, error: Error) -> Result<()> {
        self.writers.warn(step, error.context("a profile did not start"))
    }

    fn stop(&mut self) -> Result<()> {
        let Some(Running { capture, step, ranks, started, .. }) = self.running.take() else {
            return Ok(());
        };
        let running = self.profilers.iter_mut().zip(started).filter(|(_, started)| *started);
        let outcomes: Vec<_> = running.map(|(profiler, _)| profiler.stop(&capture)).collect();
        let name = self.plan.name_at(step);
        for outcome in outcomes {
            report(&self.writers, step, &name, outcome)?;
        }
        if ranks.len() < 2 {
            return Ok(());
        }
        self.await_merge()?;
        // Merging hundreds of traces takes long enough to stall every rank behind this one.
        let writers = self.writers.clone();
        self.merge = Some(Job::spawn("merge", move || {
            if !ranks.iter().all(|&rank| trace_of(capture.folder(), rank).exists()) {
                return Ok(());
            }
            report(&writers, step, &format!("{name}, merged"), merge_traces(capture.folder()))
        })?);
        Ok(())
    }

    fn await_merge(&mut self) -> Result<()> {
        self.merge.take().map_or(Ok(()), Job::join)
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.stop()?;
        self.await_merge()
    }

    pub(crate) fn warn_if_missed(&mut self, step: u64) -> Result<()> {
        let Some(first_planned) = self.first_planned.take() else { return Ok(()) };
        let text =
            format!("no profile was taken: step {first_planned} was not among this run's steps");
        self.writers.warn(step, text)
    }

    pub(crate) fn save(&self, state: &mut MonitorState) {
        match &self.trigger {
            Trigger::Own(trigger) => trigger.save(state),
            Trigger::AllHosts(trigger) => trigger.save(state),
            Trigger::None => {}
        }
    }
}

fn report(writers: &Writers, step: u64, name: &str, written: Result<PathBuf>) -> Result<()> {
    match written {
        Ok(path) => writers.artifact(step, name, path.display()),
        Err(error) => writers.warn(step, error.context("a profile was not written")),
    }
}

fn check_ranks(ranks: &[usize], run: RunInfo) -> Result<()> {
    match ranks.iter().find(|&&rank| rank >= run.ranks) {
        Some(rank) => {
            Err(Error::new(format_args!("there is no rank {rank} of {} to profile", run.ranks)))
        }
        None => Ok(()),
    }
}
